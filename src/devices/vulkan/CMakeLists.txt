# The Vulkan device: a module that the registry loads at run time. It needs Vulkan's headers and glslc to build, and
# looks for a loader only when it runs.
find_path(NYBBLE_VULKAN_HEADER vulkan_core.h HINTS ${NYBBLE_PREFIX}/include PATH_SUFFIXES vulkan include/vulkan)
find_program(NYBBLE_GLSLC glslc HINTS ${NYBBLE_PREFIX}/bin)
if(NYBBLE_VULKAN_HEADER AND NYBBLE_GLSLC)
  file(STRINGS ${NYBBLE_VULKAN_HEADER}/vulkan_core.h has_matrices REGEX "define VK_KHR_cooperative_matrix ")
  execute_process(COMMAND ${NYBBLE_GLSLC} -E -fshader-stage=comp ${CMAKE_CURRENT_SOURCE_DIR}/shaders/probe.glsl
    RESULT_VARIABLE lacks_extensions OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT has_matrices OR lacks_extensions)
  message(STATUS "No Vulkan headers and glslc of 2024 or later: building without the Vulkan device")
  unset(NYBBLE_VULKAN_HEADER CACHE)
  unset(NYBBLE_GLSLC CACHE)
  return()
endif()

include(shaders.cmake)
glsl_enum(Type include/nybble/type.h Type)
glsl_enum(Edge include/nybble/operations/shaping.h Edge)
glsl_enum(Filter include/nybble/operations/shaping.h Filter)
glsl_enum(Family src/formats/format.h Family)
glsl_enum(Field src/formats/format.h Field)
glsl_enum(Function src/graph/ops/scalar.h Function)
glsl_enum(Reduce src/graph/ops/reduce.h Kind)
glsl_enum(Rule src/graph/ops/recurrence.h Rule)
glsl_enum(Stencil src/graph/ops/stencil.h Kind)

foreach(name attention choose few_tokens finish generate halves heads interpolate many_tokens map mix move norm pack
    product rearrange recurrence reduce rope route router scan softmax solve sort stencil)
  shader(${name} ${name})
endforeach()
# These need optional features.
shader(few_tokens_dot few_tokens -DINTEGER_DOT)
shader(many_tokens_matrices many_tokens -DMATRICES)
shader(attention_matrices attention_matrices)
embed_shaders(embedded)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(nybble_vulkan MODULE ${sources} ${embedded})
set_target_properties(nybble_vulkan PROPERTIES OUTPUT_NAME nybble-vulkan)
# Only this folder is taken: the rest of a conda prefix's headers would hide the system's.
file(CREATE_LINK ${NYBBLE_VULKAN_HEADER} ${generated}/vulkan SYMBOLIC)
file(CREATE_LINK ${NYBBLE_VULKAN_HEADER}/../vk_video ${generated}/vk_video SYMBOLIC)
target_include_directories(nybble_vulkan SYSTEM PRIVATE ${generated})
# The host's part is little of a run's time.
target_compile_options(nybble_vulkan PRIVATE -O1)
target_link_libraries(nybble_vulkan PRIVATE nybble::tensor ${CMAKE_DL_LIBS})
