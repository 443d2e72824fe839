// Prints this machine's ceilings, of which the CPU device's speeds are given as shares: cpu_limits [THREADS].
#include <fmt/core.h>

#include <cstdlib>

#include "backend/backend.h"
#include "devices/cpu/limits.h"

int main(int count, char** arguments) try {
  constexpr int64_t kBytes = int64_t{1} << 30;
  nybble::cpu::Machine machine(nybble::cpu::chosen_isa(), count > 1 ? std::atoi(arguments[1]) : 0);
  const nybble::Buffer memory =
      nybble::Device("cpu", {.threads = 1}).backend()->allocate(kBytes, nybble::Use::kWeights);
  const double read_rate = measure_read_rate(machine, {memory.get(), kBytes});
  const auto [floats, halves, bytes] = measure_arithmetic(machine);
  fmt::print("{}, {} threads\nread: {:.1f} GB/s\nf32: {:.0f} G operations/s\nint8: {:.0f} G operations/s\n",
             name(machine.isa), machine.threads(), read_rate / 1e9, floats / 1e9, bytes / 1e9);
  return 0;
} catch (const nybble::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
