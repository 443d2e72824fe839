#include "check/check.h"

#include <algorithm>

#include "base/context.h"
#include "check/compare.h"
#include "check/tolerance.h"
#include "check/trial.h"

namespace nybble::check {
namespace {

/// The reference's outcome, which has to agree with whatever the case worked out on paper.
Outcome reference_outcome(const Trial& trial) {
  Plan plan = trial.compile({.fuse = false});
  Outcome outcome = trial.run(plan);
  for (const Record::Expected& paper : trial.record().expected) {
    const Tensor& output = paper.output;
    compare(output.shape(), to_doubles(output.type(), plan.result_bytes(output, output.type())), paper.values,
            paper.tolerance);
  }
  return outcome;
}

/// Gives the largest error as a share of its tolerance.
double compare_outcomes(const Trial& trial, const DeviceInfo& device, const Outcome& got, const Outcome& wanted) {
  const Tensors& outputs = trial.outputs();
  const Record& record = trial.record();
  const std::vector<double> allowed = tolerances(outputs, device);
  std::vector<bool> is_written(record.arrays.size());
  double worst = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const double tolerance = allowed[i] * record.condition;
    const double error = with_context(fmt::format("output {}, {}", i, output), [&] {
      if (!is_effect(output)) {
        return compare(output.shape(), to_doubles(output.type(), got.outputs[i]),
                       to_doubles(output.type(), wanted.outputs[i]), tolerance);
      }
      const size_t array = std::ranges::find(record.arrays, output.node().owner,
                                             [](const Record::Filled& filled) { return &filled.tensor.node(); }) -
                           record.arrays.begin();
      is_written.at(array) = true;
      return with_context(fmt::format("which starts at byte {} of its array", output.node().offset), [&] {
        return compare_written(record.arrays[array], got.arrays[array], wanted.arrays[array], tolerance);
      });
    });
    if (error > 0) worst = std::max(worst, error / tolerance);
  }
  for (size_t i = 0; i < record.arrays.size(); ++i) {
    const Bytes& before = record.arrays[i].bytes;
    require(is_written[i] || wanted.arrays[i] != before || got.arrays[i] == before,
            "array {} was only to be read, but has changed", i);
  }
  return worst;
}

void require_failure(const Trial& trial, Plan& plan) {
  try {
    trial.run(plan);
  } catch (const Error&) {
    return;
  }
  fail("the run should have failed");
}

/// Puts the case's tensors and the plan's steps after the message of what `work` throws.
template <class Work>
void with_details(const Trial& trial, const Plan& plan, std::string_view mode, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    std::string steps = "\n" + plan.describe();
    steps.pop_back();
    for (size_t at = 0; (at = steps.find('\n', at)) != std::string::npos;) steps.insert(++at, "    step ");
    fail("{}: {}\n    tensors: {}{}", mode, error.what(), trial.describe(), steps);
  }
}

class Checker {
 public:
  Checker(Device device, uint64_t seed)
      : device_(std::move(device)), seed_(seed), workspace_(make_workspace(device_)) {}

  /// Throws unless the case passes. Gives its largest error as a share of the tolerance.
  double check(const Case& test) const {
    const Trial trial(test, device_, seed_);
    const Trial oracle(test, reference_, seed_);
    Plan fused = trial.compile({.guard = true, .workspace = workspace_});
    Plan apart = trial.compile({.fuse = false, .guard = true, .workspace = workspace_});
    if (trial.record().must_fail) {
      with_details(trial, fused, "fused", [&] { require_failure(trial, fused); });
      with_details(trial, apart, "unfused", [&] { require_failure(trial, apart); });
      // The failure is reported once, and then forgotten.
      fused.wait();
      return 0;
    }

    const Outcome wanted = with_context("on the reference", [&] { return reference_outcome(oracle); });
    double worst = 0;
    const auto compared = [&](Plan& plan) {
      Outcome got = trial.run(plan);
      worst = std::max(worst, compare_outcomes(trial, device_.info(), got, wanted));
      return got;
    };
    Outcome first;
    with_details(trial, fused, "fused", [&] { first = compared(fused); });
    if (apart.describe() != fused.describe()) with_details(trial, apart, "unfused", [&] { compared(apart); });

    // As users run it: values share memory, and the second run is a replay.
    Plan plain = trial.compile({.workspace = workspace_});
    with_details(trial, plain, "without guards", [&] {
      for (int run = 1; run <= 2; ++run) {
        const Outcome again = trial.run(plain);
        if (again == first) continue;
        compare_outcomes(trial, device_.info(), again, wanted);
        fail("run {} is close enough, but its bits differ from the guarded run's", run);
      }
    });
    return worst;
  }

 private:
  Device device_;
  Device reference_{"reference"};
  uint64_t seed_;
  std::shared_ptr<Workspace> workspace_;
};

}  // namespace

std::string to_string(const Tally& tally) {
  return fmt::format("{} passed, {} failed, {} unsupported", tally.passed, tally.failed, tally.unsupported);
}

std::vector<std::string> checked_operations() { return conformance_cases().operations(); }

Tally check_device(const Device& device, const Options& options, const Log& report) {
  const Checker checker(device, options.seed);
  return run_cases(device, conformance_cases(), options, report, [&](const Case& test) {
    const double share = checker.check(test);
    if (options.verbose)
      report(fmt::format("passed {}: {}: {:.0f}% of the tolerance", test.operation, test.name, 100 * share));
  });
}

}  // namespace nybble::check
