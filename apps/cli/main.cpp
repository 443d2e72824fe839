#include <csignal>
#include <new>

#include "cli/commands.h"
#include "cli/console.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
// What a shell reports for any program whose reader left.
constexpr int kOutputClosed = 128 + SIGPIPE;

int report(std::string_view message, int status) {
  nybble::cli::note("nybble: {}", message);
  return status;
}

}  // namespace

int main(int count, char** arguments) {
  using namespace nybble::cli;
  // A closed pipe or socket, or a file size limit, then fails the write instead of killing us.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const std::vector<Command> commands = all_commands();
    if (const Command* command = parse_command_line(commands, {arguments + 1, arguments + count})) command->run();
    return 0;
  } catch (const OutputClosed&) {
    return kOutputClosed;
  } catch (const AlreadyReported&) {
    return kFailure;
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const std::bad_alloc&) {
    return report("out of memory; try a smaller model or context", kFailure);
  } catch (const std::exception& error) {
    return report(error.what(), kFailure);
  }
}
