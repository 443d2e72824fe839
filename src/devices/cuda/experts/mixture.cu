// A Mixture. A few tokens stream each chosen expert by itself, in three kernels. More are sorted into groups.
#include <algorithm>

#include "devices/cuda/experts/groups.h"
#include "devices/cuda/lower.h"
#include "devices/cuda/stages.cuh"
#include "graph/ops/mixture.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 128;

struct Mixing {
  const float* each;  ///< [tokens, used, outputs]
  const Choice* choices;
  int used;
  unsigned blocks_a_token;
  Epilogue epilogue;
};

// A thread adds up four outputs of one token's experts. Packed stacks have whole strips, so the rows are aligned.
__global__ void __launch_bounds__(kThreads) mix(const __grid_constant__ Mixing job) {
  const int token = static_cast<int>(blockIdx.x / job.blocks_a_token);
  const int64_t first = (int64_t{blockIdx.x % job.blocks_a_token} * kThreads + threadIdx.x) * 4;
  Finisher<1> finisher(job.epilogue, first);
  begin_kernel();
  if (first >= job.epilogue.outputs) return;
  finisher.prepare(job.epilogue, {token});
  Quad y{};
#pragma unroll 8
  for (int slot = 0; slot < job.used; ++slot) {
    const int64_t choice = int64_t{token} * job.used + slot;
    const float4 part = *reinterpret_cast<const float4*>(job.each + choice * job.epilogue.outputs + first);
    const float share = job.choices[choice].share;
    y = {y[0] + share * part.x, y[1] + share * part.y, y[2] + share * part.z, y[3] + share * part.w};
  }
  finisher.finish(job.epilogue, {y}, [] { return std::array<Quad, 1>{}; });
}

/// A Mixture with its addresses.
struct Binding {
  float* own_scores;
  BoundMixture mixture;

  Binding(const Mixture& op, const Tensor& result, const Addresses& at, Scratch& scratch)
      : own_scores(scratch.take<float>(op.router ? op.tokens() * op.experts() : 0)) {
    const int64_t choices = op.tokens() * op.used;
    float* hidden = scratch.take<float>(choices * op.inner());
    Epilogue gating{.outputs = op.inner(), .activation = op.activation, .is_activated = true, .is_gated = true};
    Epilogue ending{.outputs = op.width(), .residual = at.floats(op.residual)};
    gating.end_in(hidden);
    ending.end_in(at[result].data);
    mixture = {
        .router = {op.router ? own_scores : at.floats(op.scores), static_cast<int>(op.experts()),
                   static_cast<int>(op.used), op.normalizes},
        .choices = scratch.take<Choice>(choices),
        .into = {Prologue::of(op.x, op.norm, op.width(), at), {{{{at.matrix(op.gate), at.matrix(op.up)}, gating}}}, 1},
        .out_of = {{.x = hidden, .tokens = choices, .width = static_cast<int>(op.inner())},
                   {{{{at.matrix(op.down)}, ending}}},
                   1}};
  }
};

/// The way for any number of tokens.
class Grouped {
 public:
  Grouped(const Context& context, const BoundMixture& mixture, Scratch& scratch)
      : context_(context),
        mixture_(mixture),
        each_(scratch.take<float>(mixture.out_of.prologue.tokens * mixture.into.prologue.width)),
        groups_(context, mixture.router.experts, mixture.out_of.prologue.tokens,
                std::array{mixture.into, mixture.out_of}, scratch) {}

  void run() const {
    const int64_t tokens = mixture_.into.prologue.tokens;
    const int used = mixture_.router.used;
    BoundProjection out_of = mixture_.out_of;
    Epilogue& ending = out_of.branches[0].epilogue;
    const Mixing mixing{each_, mixture_.choices, used, grid_size(ceil_div(ending.outputs, 4 * kThreads)), ending};
    ending.residual = nullptr;
    ending.end_in(each_);

    choose_experts(context_, mixture_.router, tokens, mixture_.choices);
    constexpr int64_t kBytes = sizeof(Choice);
    groups_.sort({reinterpret_cast<std::byte*>(mixture_.choices),
                  {1, 1, tokens, used},
                  {0, 0, used * kBytes, kBytes},
                  Type::I32});
    groups_.multiply(mixture_.into);
    groups_.multiply(out_of);
    context_.launch(mix, {grid_size(tokens * mixing.blocks_a_token), kThreads}, mixing);
  }

 private:
  const Context& context_;
  const BoundMixture& mixture_;
  float* each_;
  Groups groups_;
};

bool is_supported(const Mixture& op) {
  const auto is_packed = [](const Tensor& weights) { return weights.node().layout == Layout::kPacked; };
  const bool can_score = op.tokens() <= kMostScoredTokens && (!op.norm || (!op.norm->centered && !op.norm->bias));
  return std::ranges::all_of(std::array{op.gate, op.up, op.down}, is_packed) && (!op.router || can_score) &&
         op.experts() <= Router::kMostExperts && op.used <= Router::kMostUsed &&
         std::max(op.width(), op.inner()) <= kMostWidth;
}

}  // namespace

Lowered lower(Context& context, const Mixture& op, const Tensor& result) {
  if (!is_supported(op)) return std::nullopt;
  Scratch counted;
  const Binding shapes(op, result, {}, counted);
  const bool streams = is_streamable(op.x, op.norm) && can_stream_experts(context, shapes.mixture);
  if (!streams) std::ignore = Grouped(context, shapes.mixture, counted);
  const auto launch = [=, &context, held = Operation(op)](const Memory& memory, std::byte* start) {
    const Mixture& op = *held.as<Mixture>();
    Scratch scratch(start);
    const auto [own_scores, mixture] = Binding(op, result, {&memory}, scratch);
    if (op.router)
      score_experts(context, mixture.into.prologue, memory[op.router].as<float>(), mixture.router.experts, own_scores);
    streams ? stream_experts(context, mixture) : Grouped(context, mixture, scratch).run();
  };
  return Kernel{launch, counted.bytes()};
}

}  // namespace nybble::cuda
