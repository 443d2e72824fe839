#pragma once

#include <vector>

#include "cli/command.h"

namespace nybble::cli {

Command bench_command();
Command check_command();
Command devices_command();
Command embed_command();
Command fetch_command();
Command inspect_command();
Command logits_command();
Command perplexity_command();
Command quantize_command();
Command run_command();
Command tokenize_command();
Command transcribe_command();

/// In the order of the help.
inline std::vector<Command> all_commands() {
  std::vector<Command> commands;
  commands.push_back(run_command());
  commands.push_back(embed_command());
  commands.push_back(transcribe_command());
  commands.push_back(bench_command());
  commands.push_back(logits_command());
  commands.push_back(quantize_command());
  commands.push_back(perplexity_command());
  commands.push_back(tokenize_command());
  commands.push_back(inspect_command());
  commands.push_back(fetch_command());
  commands.push_back(devices_command());
  commands.push_back(check_command());
  return commands;
}

}  // namespace nybble::cli
