# Compiles shaders, and embeds them.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Gives shaders a C++ enum, as constants named PREFIX_enumerator.
function(glsl_enum prefix header name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REGEX MATCH "enum class ${name} : uint8_t {([^}]*)}" text "${text}")
  string(REGEX MATCHALL "[A-Za-z0-9_]+( = [0-9]+)?" enumerators "${CMAKE_MATCH_1}")
  set(value 0)
  foreach(enumerator ${enumerators})
    if(enumerator MATCHES "(.+) = (.+)")
      set(enumerator ${CMAKE_MATCH_1})
      set(value ${CMAKE_MATCH_2})
    endif()
    string(APPEND enums "const uint ${prefix}_${enumerator} = ${value};\n")
    math(EXPR value "${value} + 1")
  endforeach()
  set(enums "${enums}" PARENT_SCOPE)
endfunction()

# Compiles shaders/SOURCE.comp, with any more options, as NAME.
function(shader name source)
  set(output ${generated}/${name}.inc)
  add_custom_command(OUTPUT ${output} DEPFILE ${output}.d DEPENDS shaders/${source}.comp VERBATIM
    COMMAND ${NYBBLE_GLSLC} --target-env=vulkan1.2 -Werror -mfmt=num -I ${generated} -MD -MF ${output}.d ${ARGN}
      -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${source}.comp)
  set(shader_names ${shader_names} ${name} PARENT_SCOPE)
endfunction()

# Sets `sources` to the compiled shaders, which shaders.inc lists.
function(embed_shaders sources)
  foreach(name ${shader_names})
    list(APPEND files ${generated}/${name}.inc)
    string(APPEND arrays "static const uint32_t ${name}_code[] = {\n#include \"${name}.inc\"\n};\n")
    string(APPEND entries "{\"${name}\", ${name}_code},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${generated}/enums.glsl CONTENT "${enums}")
  file(CONFIGURE OUTPUT ${generated}/shaders.inc CONTENT "${arrays}static const Shader kShaders[] = {\n${entries}};\n")
  set(${sources} ${files} PARENT_SCOPE)
endfunction()
