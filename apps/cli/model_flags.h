#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "nybble/model.h"

namespace nybble::cli {

/// Reads the name of a mix or format.
FlagParser mix_parser(std::string* mix);
Flag threads_flag(int* threads);

/// Which model to load and how, for every command that computes with one.
struct ModelFlags {
  std::optional<std::string> model;
  std::optional<std::string> synthetic;
  std::optional<std::string> save;
  ModelOptions options;

  /// These flags, which point into this object, followed by `more`.
  std::vector<Flag> flags(std::vector<Flag> more);
  /// Shows notes and progress on standard error, as the two below do. Refuses an encoder.
  Model load() const;
  /// The two halves of that, for any model.
  Checkpoint open() const;
  Model load(const Checkpoint& checkpoint) const;
  /// The second half, which refuses an encoder.
  Model load_decoder(const Checkpoint& checkpoint) const;
  /// The options for loading what `open` gave.
  ModelOptions loading_options(Progress progress) const;
};

}  // namespace nybble::cli
