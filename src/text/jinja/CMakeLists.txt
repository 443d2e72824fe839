add_library(nybble_jinja OBJECT
  access.cpp builtins.cpp context.cpp evaluator.cpp expression_parser.cpp formatting.cpp lexer.cpp list_filters.cpp
  operators.cpp parser.cpp predicates.cpp printing.cpp scalar_filters.cpp string_methods.cpp template.cpp text.cpp
  value.cpp)
target_link_libraries(nybble_jinja PRIVATE nybble::tensor PkgConfig::UTF8PROC)

# A template runs once a prompt, so a short build is worth more here than the last bit of speed.
target_compile_options(nybble_jinja PRIVATE $<$<CONFIG:Release>:-O1>)
