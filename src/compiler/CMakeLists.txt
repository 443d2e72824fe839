target_sources(nybble_tensor PRIVATE
  arena.cpp
  attention_pattern.cpp
  chain.cpp
  graph.cpp
  guards.cpp
  mixture_pattern.cpp
  plan.cpp
  projection_patterns.cpp
  row_patterns.cpp
  schedule.cpp)
