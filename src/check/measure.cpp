#include <algorithm>

#include "base/stopwatch.h"
#include "check/tolerance.h"
#include "check/trial.h"
#include "compiler/graph.h"

namespace nybble::check {
namespace {

/// Long enough to hide the cost of starting and of waiting.
constexpr double kRoundSeconds = 0.004;

/// What a tensor takes in memory, which a broadcast does not add to.
double moved_bytes(const Trial& trial) {
  int64_t bytes = 0;
  for (const Tensor& tensor : trial.record().made) bytes += tensor.node().bytes();
  for (const Tensor& output : trial.outputs()) bytes += is_effect(output) ? 0 : output.node().bytes();
  return trial.record().bytes.value_or(static_cast<double>(bytes));
}

Arithmetic coarsest_arithmetic(const Tensors& outputs) {
  Arithmetic coarsest = Arithmetic::kF32;
  const Graph graph(outputs);
  for (const Tensor& tensor : graph.tensors()) {
    if (tensor.node().operation) coarsest = std::max(coarsest, arithmetic_of(tensor.node()));
  }
  return coarsest;
}

double seconds_a_run(Plan& plan) {
  const double once = least_seconds(1, [&] { plan.repeat(1); });
  const int runs = static_cast<int>(std::clamp(kRoundSeconds / once, 1.0, 100.0));
  return least_seconds(3, [&] { plan.repeat(runs); }) / runs;
}

/// The speed, against whichever limit it is nearer to.
std::string speed_text(const Trial& trial, double seconds, const Limits& limits) {
  const double bandwidth = moved_bytes(trial) / seconds;
  const double operations = 2 * trial.record().multiplications / seconds;
  const double most = limits.operations[static_cast<size_t>(coarsest_arithmetic(trial.outputs()))];
  if (operations > 0 && most == 0) return fmt::format("{:9.1f} GB/s {:9.1f} Gop/s", bandwidth / 1e9, operations / 1e9);
  if (operations > 0 && operations / most > bandwidth / limits.bandwidth)
    return fmt::format("{:9.0f} Gop/s {:4.0f}% of arithmetic", operations / 1e9, 100 * operations / most);
  return fmt::format("{:9.1f} GB/s  {:4.0f}% of bandwidth", bandwidth / 1e9, 100 * bandwidth / limits.bandwidth);
}

std::string limits_text(const Limits& limits) {
  std::string text = fmt::format("limits: memory {:.1f} GB/s", limits.bandwidth / 1e9);
  constexpr std::array kNames = {"F32", "16-bit floats", "block formats"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    if (limits.operations[i] > 0) text += fmt::format(", {} {:.0f} Gop/s", kNames[i], limits.operations[i] / 1e9);
  }
  return text;
}

}  // namespace

std::vector<std::string> measured_operations() { return timed_cases().operations(); }

Tally measure_device(const Device& device, const Options& options, const Log& report) {
  const Limits limits = device.backend()->measure_limits();
  report(limits_text(limits));
  const std::shared_ptr<Workspace> workspace = make_workspace(device);
  return run_cases(device, timed_cases(), options, report, [&](const Case& test) {
    const Trial trial(test, device, options.seed, Builder::Purpose::kTiming);
    Plan plan = trial.compile({.workspace = workspace});
    trial.start(plan);
    plan.wait();
    const double seconds = seconds_a_run(plan);
    report(fmt::format("{:22} {:38} {:10.1f} us {}", test.operation, test.name, seconds * 1e6,
                       speed_text(trial, seconds, limits)));
  });
}

}  // namespace nybble::check
