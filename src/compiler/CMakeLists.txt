target_sources(nybble_tensor PRIVATE
  arena.cpp
  chain.cpp
  graph.cpp
  plan.cpp
  projection_patterns.cpp
  row_patterns.cpp
  schedule.cpp)
