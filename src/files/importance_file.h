#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace nybble {

/// An importance matrix, as llama-imatrix writes one: for each column of each weight matrix, how large the activations
/// that it multiplies are. Only ratios within a row matter to a quantizer, so the sums are kept as they are.
struct ImportanceFile {
  std::filesystem::path path;
  /// By tensor name: the summed squares of a row of activations, or of one row for each expert.
  std::map<std::string, std::vector<float>, std::less<>> sums;
  std::string dataset;
  uint32_t chunks = 0;
};

/// Reads the GGUF form or the older .dat form, whatever the file is called.
ImportanceFile read_importance_file(const std::filesystem::path& path);

}  // namespace nybble
