target_sources(nybble_tensor PRIVATE
  arena.cpp
  chain.cpp
  graph.cpp
  guards.cpp
  plan.cpp
  projection_patterns.cpp
  row_patterns.cpp
  schedule.cpp)
