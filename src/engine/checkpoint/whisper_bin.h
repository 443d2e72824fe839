#pragma once

#include "engine/checkpoint/checkpoint.h"

namespace nybble {

/// Whether a file starts as one of whisper.cpp's does. Old language models have the same first four bytes.
bool is_whisper_bin(const std::filesystem::path& path);

Checkpoint open_whisper_bin(const std::filesystem::path& path);

}  // namespace nybble
