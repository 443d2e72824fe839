find_package(PkgConfig REQUIRED)
pkg_check_modules(SNDFILE REQUIRED IMPORTED_TARGET GLOBAL sndfile>=1.1)
pkg_check_modules(SOXR REQUIRED IMPORTED_TARGET GLOBAL soxr)

add_library(nybble_audio STATIC audio_file.cpp ffmpeg.cpp mel.cpp pauses.cpp)
target_link_libraries(nybble_audio PUBLIC nybble::tensor PRIVATE PkgConfig::SNDFILE PkgConfig::SOXR)
