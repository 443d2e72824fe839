target_sources(nybble_tensor PRIVATE
  float64.cpp
  node.cpp
  tensor.cpp
  ops/attention.cpp
  ops/expert_product.cpp
  ops/map.cpp
  ops/norm.cpp
  ops/product.cpp
  ops/projection.cpp
  ops/rope.cpp
  ops/rows.cpp)
