#pragma once

#include <vector>

#include "cli/command.h"

namespace nybble::cli {

Command inspect_command();

/// In the order of the help.
inline std::vector<Command> all_commands() {
  std::vector<Command> commands;
  commands.push_back(inspect_command());
  return commands;
}

}  // namespace nybble::cli
