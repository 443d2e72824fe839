#pragma once

#include <filesystem>
#include <string>

namespace nybble::cli {

/// The local file or folder for what `-m` names, with notes and a progress bar if it has to be downloaded.
std::filesystem::path fetch_model(const std::string& model, bool tokenizer_only = false);

}  // namespace nybble::cli
