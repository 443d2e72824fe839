#include "devices/cpu/limits.h"

#include "base/stopwatch.h"
#include "devices/cpu/vector/limits.h"

namespace nybble::cpu {
namespace {

constexpr int kTrials = 5;

double operations_a_second(Machine& machine, int64_t (*multiply)(int64_t rounds)) {
  constexpr int64_t kRounds = 1 << 18;  // About a millisecond.
  const int64_t tasks = int64_t{8} * machine.threads();
  const double seconds = least_seconds(
      kTrials, [&] { machine.pool.for_each(tasks, [&](int64_t /*task*/, int /*thread*/) { multiply(kRounds); }); });
  return static_cast<double>(multiply(1) * kRounds * tasks) / seconds;
}

}  // namespace

double measure_read_rate(Machine& machine, std::span<std::byte> memory) {
  constexpr int64_t kPiece = 2 << 20;
  const int64_t pieces = std::ssize(memory) / kPiece;
  const auto for_each_piece = [&](const auto& action) {
    machine.pool.for_each(pieces, [&](int64_t index, int /*thread*/) { action(&memory[index * kPiece]); });
  };
  // Until they are written, all pages are the same one.
  for_each_piece([](std::byte* data) { std::fill_n(data, kPiece, std::byte{1}); });
  double rate = 0;
  for (const int streams : {1, 2, 4}) {
    const auto read = [&](const std::byte* data) { kernels<LimitKernels>(machine.isa).read(data, kPiece, streams); };
    rate = std::max(rate, static_cast<double>(pieces * kPiece) / least_seconds(kTrials, [&] { for_each_piece(read); }));
  }
  return rate;
}

std::array<double, 3> measure_arithmetic(Machine& machine) {
  const auto& loops = kernels<LimitKernels>(machine.isa);
  const double floats = operations_a_second(machine, loops.multiply_floats);
  return {floats, floats, operations_a_second(machine, loops.multiply_bytes)};
}

}  // namespace nybble::cpu
