#pragma once

#include "engine/checkpoint/checkpoint.h"

namespace nybble {

/// Presents a folder with config.json and safetensors as the GGUF file that llama.cpp's converter would make of it.
Checkpoint open_hugging_face_folder(const std::filesystem::path& folder);

}  // namespace nybble
