#include "check/trial.h"

#include <fmt/format.h>

namespace nybble::check {
namespace {

bool is_usable(const Device& device) {
  try {
    const Tensor doubled = device.array({1}, std::array{21.0F}) * 2;
    Plan plan = compile(device, {doubled});
    plan.run();
    return plan.result(doubled)[0] == 42;
  } catch (const Unsupported&) {
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Trial::Trial(const Case& test, const Device& device, uint64_t seed, Builder::Purpose purpose)
    : builder_(device, seed, test.operation + test.name, purpose), outputs_(test.build(builder_)) {}

void Trial::start(Plan& plan) const {
  std::vector<Feed> feeds;
  for (const auto& [tensor, bytes] : record().inputs) feeds.emplace_back(tensor, std::span(bytes));
  plan.run(feeds);
}

Outcome Trial::run(Plan& plan) const {
  const Device& device = builder_.device();
  for (const auto& [tensor, bytes] : record().arrays) device.write(tensor, bytes);
  start(plan);
  plan.wait();
  Outcome outcome;
  for (const Tensor& output : outputs_) {
    const auto bytes = is_effect(output) ? std::span<const std::byte>() : plan.result_bytes(output, output.type());
    outcome.outputs.emplace_back(bytes.begin(), bytes.end());
  }
  for (const Record::Filled& array : record().arrays) outcome.arrays.push_back(device.read(array.tensor));
  return outcome;
}

std::string Trial::describe() const {
  std::vector<std::string> parts;
  for (const Tensor& tensor : record().made) {
    std::string& text = parts.emplace_back(to_string(tensor));
    if (tensor.node().layout == Layout::kPacked) text += " packed";
    if (!tensor.is_contiguous()) text += fmt::format(" strides ({})", fmt::join(tensor.strides(), " "));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

bool is_effect(const Tensor& output) { return output.node().writes_in_place() && output.node().owner->is_stored(); }

Tally run_cases(const Device& device, const Cases& all, const Options& options, const Log& report,
                const std::function<void(const Case&)>& attempt) {
  const std::vector<Case> cases = all.select(options.operations);
  Tally tally;
  for (size_t i = options.skip; i < cases.size(); ++i) {
    const Case& test = cases[i];
    try {
      attempt(test);
      ++tally.passed;
    } catch (const Unsupported& error) {
      report(fmt::format("UNSUPPORTED {}: {}: {}", test.operation, test.name, error.what()));
      ++tally.unsupported;
    } catch (const Error& error) {
      report(fmt::format("FAILED {}: {}: {}", test.operation, test.name, error.what()));
      ++tally.failed;
      if (is_usable(device)) continue;
      report(fmt::format("That case left the device unusable, so {} more were not run. To go on, add --skip {}",
                         cases.size() - i - 1, i + 1));
      break;
    }
  }
  return tally;
}

}  // namespace nybble::check
