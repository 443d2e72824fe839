find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

add_library(nybble_hub STATIC blob.cpp cache.cpp client.cpp hub.cpp names.cpp settings.cpp)
target_link_libraries(nybble_hub PUBLIC nybble_files PRIVATE CURL::libcurl OpenSSL::Crypto)
target_compile_definitions(nybble_hub PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")
# This code waits for the network, so compiling it quickly is worth more than optimizing it.
target_compile_options(nybble_hub PRIVATE -O1)
