target_sources(nybble_tensor PRIVATE
  attender.cpp
  attention.cpp
  cpu.cpp
  indexed_rows.cpp
  isa.cpp
  limits.cpp
  machine.cpp
  map.cpp
  multiplier.cpp
  norm.cpp
  packing.cpp
  products.cpp
  projection.cpp
  rope.cpp
)
target_link_libraries(nybble_tensor PRIVATE nybble::highway)
add_subdirectory(vector)
