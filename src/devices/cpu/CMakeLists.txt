target_sources(nybble_tensor PRIVATE
  cpu.cpp
  indexed_rows.cpp
  isa.cpp
  machine.cpp
  map.cpp
  norm.cpp
  rope.cpp
)
target_link_libraries(nybble_tensor PRIVATE nybble::highway)
add_subdirectory(vector)
