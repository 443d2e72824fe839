# Compiles each folder as one file. Most of a small file's time goes into the standard library's headers and templates,
# so this more than halves a clean build, and lint. Kernels stay apart: their time is their own.
# The price is that two files of a folder cannot give the same name to different private things.
set(targets
  nybble nybble_audio nybble_check nybble_check_cases nybble_checkpoint nybble_engine nybble_files nybble_hub nybble_jinja
  nybble_models nybble_text nybble_vulkan engine_test files_test tensor_test text_test)
foreach(target ${targets})
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endforeach()

set_target_properties(nybble_tensor PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder backend base compiler graph)
  file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  set_source_files_properties(${sources} TARGET_DIRECTORY nybble_tensor PROPERTIES UNITY_GROUP ${folder})
endforeach()
