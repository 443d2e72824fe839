#pragma once

#include <vector>

#include "cli/command.h"

namespace nybble::cli {

Command check_command();
Command fetch_command();
Command inspect_command();

/// In the order of the help.
inline std::vector<Command> all_commands() {
  std::vector<Command> commands;
  commands.push_back(inspect_command());
  commands.push_back(fetch_command());
  commands.push_back(check_command());
  return commands;
}

}  // namespace nybble::cli
