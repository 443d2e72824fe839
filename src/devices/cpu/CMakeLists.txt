target_sources(nybble_tensor PRIVATE
  attender.cpp
  attention.cpp
  cpu.cpp
  groups.cpp
  indexed_rows.cpp
  isa.cpp
  limits.cpp
  machine.cpp
  map.cpp
  mixture.cpp
  multiplier.cpp
  norm.cpp
  packing.cpp
  products.cpp
  projection.cpp
  repacker.cpp
  rope.cpp
)
# Shaping, reductions, windows and recurrent layers.
target_sources(nybble_tensor PRIVATE
  generate.cpp
  interpolate.cpp
  rearrange.cpp
  recurrence.cpp
  reduce.cpp
  softmax.cpp
  solve_triangular.cpp
  sort.cpp
  stencil.cpp
)
target_link_libraries(nybble_tensor PRIVATE nybble::highway)
add_subdirectory(vector)
