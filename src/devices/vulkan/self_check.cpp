#include "devices/vulkan/self_check.h"

#include <cmath>

#include "base/fail.h"
#include "devices/vulkan/driver/cache_file.h"
#include "devices/vulkan/driver/shaders.h"
#include "nybble/operations.h"
#include "nybble/plan.h"

namespace nybble::vulkan {
namespace {

// Several times the error of F16 operands. A broken kernel is off by far more.
constexpr double kTolerance = 1e-2;
constexpr int64_t kWidth = 256;
constexpr int64_t kHeadSize = 64;

/// Makes the same tensors on any device.
class Samples {
 public:
  explicit Samples(const Device& device) : device_(device) {}

  Tensor array(const Shape& shape) { return device_.array(shape, values(shape)); }
  Tensor weight(Type type) {
    const Shape shape{48, kWidth};
    return device_.weight(shape, type, values(shape));
  }
  Tensor counting(int64_t count) const { return arange(0, static_cast<double>(count), 1, Type::I32); }

 private:
  std::vector<float> values(const Shape& shape) {
    std::vector<float> all(shape.elements());
    for (float& value : all)
      value = static_cast<float>(static_cast<int32_t>(state_ = state_ * 1664525 + 1013904223)) * 0x1p-31F;
    return all;
  }

  const Device& device_;
  uint32_t state_ = 1;
};

Tensor gated(Samples& samples, int64_t tokens) {
  const Tensor x = rms_norm(samples.array({tokens, kWidth}), samples.array({kWidth}));
  const Tensor gate = silu(linear(x, samples.weight(Type::Q4_K)));
  return gate * linear(x, samples.weight(Type::Q4_K));
}

Tensor attended(Samples& samples, int64_t tokens, int64_t keys) {
  const Tensor cache = cast(samples.array({keys, 1, kHeadSize}), Type::F16);
  return attention(samples.array({tokens, 4, kHeadSize}) * 4, cache, cache,
                   {.positions = tokens > 1 ? samples.counting(tokens) : Tensor()});
}

struct Trial {
  std::string_view operation;
  Tensor (*build)(Samples&);
};

constexpr auto kTrials = std::to_array<Trial>({
    {"cos", [](Samples& s) { return cos(s.array({kWidth}) * 1000); }},
    {"layer_norm", [](Samples& s) { return layer_norm(s.array({3, 1000})); }},
    {"get_rows", [](Samples& s) { return get_rows(s.weight(Type::Q6_K), s.counting(20)); }},
    {"linear of one token", [](Samples& s) { return gated(s, 1); }},
    {"linear of a few tokens", [](Samples& s) { return gated(s, 3); }},
    {"linear of many tokens", [](Samples& s) { return gated(s, 40); }},
    {"attention of one token", [](Samples& s) { return attended(s, 1, 600); }},
    {"attention of many tokens", [](Samples& s) { return attended(s, 40, 40); }},
});

/// All in one plan, so that the pipelines compile in parallel.
std::vector<std::vector<float>> results_on(const Device& device) {
  Samples samples(device);
  std::vector<Tensor> outputs;
  outputs.reserve(kTrials.size());
  for (const Trial& trial : kTrials) outputs.push_back(trial.build(samples));
  Plan plan = compile(device, outputs);
  plan.run();
  std::vector<std::vector<float>> results;
  results.reserve(outputs.size());
  for (const Tensor& output : outputs) results.emplace_back(plan.result(output).begin(), plan.result(output).end());
  return results;
}

bool agree(std::span<const float> got, std::span<const float> wanted) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    errors += std::pow(got[i] - wanted[i], 2);
    squares += std::pow(wanted[i], 2);
  }
  return errors <= kTolerance * kTolerance * squares;
}

std::filesystem::path verdict_file(const Adapter& adapter) {
  const Capabilities& can = adapter.capabilities;
  return adapter.cache_file(fmt::format("-{}-{}-{:d}.check", can.subgroup_size, can.matrix_size, can.integer_dot));
}

}  // namespace

std::optional<std::string> remembered_problem(const Adapter& adapter) {
  const std::optional<std::string> verdict = read_cache_file(verdict_file(adapter));
  if (!verdict || !verdict->starts_with(shaders_digest())) return std::nullopt;
  return verdict->substr(shaders_digest().size());
}

std::string run_self_check(const Adapter& adapter) {
  const auto got = results_on(Device(adapter.info.name));
  const auto wanted = results_on(Device("reference"));
  std::string problem;
  for (size_t i = 0; i < kTrials.size() && problem.empty(); ++i) {
    if (agree(got[i], wanted[i])) continue;
    problem = fmt::format("its self-check got a wrong {}; update its driver, or try NYBBLE_VULKAN_DISABLE=matrices,dot",
                          kTrials[i].operation);
  }
  write_cache_file(verdict_file(adapter), std::string(shaders_digest()).append(problem));
  return problem;
}

}  // namespace nybble::vulkan
