#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "nybble/error.h"

namespace nybble::cli {

/// The command line itself is wrong. The program exits with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// The command has failed, and its output already says how. The program exits with 1.
class AlreadyReported : public std::exception {};

/// Takes a flag's text. What it throws is reported as a usage error that names the flag.
using FlagParser = std::function<void(const std::string& text)>;

/// Where a flag's value goes. What is there beforehand is the default. A bool takes no value, a list of numbers is
/// separated by commas, and a list of strings takes the flag once for each.
using FlagTarget = std::variant<bool*, int*, int64_t*, float*, std::string*, std::optional<int>*,
                                std::optional<int64_t>*, std::optional<float>*, std::optional<std::string>*,
                                std::vector<int>*, std::vector<std::string>*, FlagParser>;

/// Flags are plain data, so that only parse.cpp pays for compiling CLI11.
struct Flag {
  /// "-m,--model", or a positional's "FILE". llama.cpp's long names with one dash, as "-ub", may come before ours.
  std::string names;
  FlagTarget target;
  std::string help;
  bool required = false;
  /// The range of a number, or of each in a list.
  double least = std::numeric_limits<double>::lowest();
  double most = std::numeric_limits<double>::max();
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  /// Throws on failure. It owns the options that the flags point to.
  std::function<void()> run;
};

/// Fills the targets of the command that `arguments` name, and returns it; or prints the help or the version, and
/// returns null.
const Command* parse_command_line(std::span<const Command> commands, std::vector<std::string> arguments);

/// Reads "12M", "1.5G" or "4096" as bytes, in powers of 1024.
FlagParser size_parser(int64_t* bytes);

}  // namespace nybble::cli
