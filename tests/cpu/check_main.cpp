// `nybble check --device cpu` without the rest of the program, for builds that have only the tensor library.
#include <fmt/core.h>

#include "check/check.h"

int main(int count, char** arguments) try {
  const nybble::Log report = [](std::string_view line) { fmt::print("{}\n", line); };
  const auto tally = nybble::check::check_device(nybble::Device("cpu"), {{arguments + 1, arguments + count}}, report);
  report(to_string(tally));
  return tally.passed > 0 && tally.failed == 0 && tally.unsupported == 0 ? 0 : 1;
} catch (const nybble::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
