add_library(nybble_checkpoint STATIC
  checkpoint/checkpoint.cpp checkpoint/hugging_face.cpp checkpoint/hugging_face_config.cpp checkpoint/quantized.cpp
  checkpoint/synthetic.cpp checkpoint/synthetic_shapes.cpp checkpoint/tensor_reader.cpp)
target_link_libraries(nybble_checkpoint PUBLIC nybble_hub nybble_models nybble_text)

add_library(nybble_engine STATIC
  capacity.cpp engine.cpp generate.cpp model.cpp model_text.cpp page_pool.cpp step_plans.cpp weight_loader.cpp)
add_library(nybble::engine ALIAS nybble_engine)
target_link_libraries(nybble_engine PUBLIC nybble_checkpoint)
