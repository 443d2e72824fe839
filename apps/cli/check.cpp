#include "check/check.h"

#include <memory>

#include "cli/commands.h"
#include "cli/console.h"

namespace nybble::cli {
namespace {

struct CheckFlags {
  std::string device = "auto";
  DeviceOptions device_options;
  check::Options cases;
  int64_t seed = 1;
  bool perf = false;
  bool list = false;
};

void run_check(CheckFlags options) {
  const Log report = [](std::string_view line) { print("{}\n", line); };
  if (options.list) {
    for (const std::string& name : options.perf ? check::measured_operations() : check::checked_operations())
      report(name);
    return;
  }
  options.cases.seed = options.seed;
  const Device device(options.device, options.device_options);
  print("{}: {}; seed {}\n", device.info().name, device.info().description, options.seed);
  const check::Tally tally =
      (options.perf ? check::measure_device : check::check_device)(device, options.cases, report);
  report(to_string(tally));
  if (tally.failed > 0 || tally.passed == 0) throw AlreadyReported();
}

}  // namespace

Command check_command() {
  const auto options = std::make_shared<CheckFlags>();
  return {
      .name = "check",
      .summary = "Check every operation of a device against the reference, or measure its speed",
      .flags = {{"--device", &options->device, "auto, cpu, cuda[:N], vulkan[:N] or reference"},
                {"-t,--threads", &options->device_options.threads, "CPU threads; 0 is one for each core", false, 0},
                {"--gpu-memory", size_parser(&options->device_options.memory_limit), "The most to use, such as 8G"},
                {"--op", &options->cases.operations, "Only this operation's cases; may be repeated"},
                {"--seed", &options->seed, "Chooses the values and the random shapes", false, 0},
                {"--skip", &options->cases.skip, "Leave out this many cases, from the first", false, 0},
                {"--perf", &options->perf, "Time large cases against the device's limits instead"},
                {"--list", &options->list, "Print the names that --op takes"},
                {"-v,--verbose", &options->cases.verbose, "Print the cases that pass too"}},
      .run = [options] { run_check(*options); },
  };
}

}  // namespace nybble::cli
