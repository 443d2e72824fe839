// Chooses how a Projection runs.
#include <algorithm>

#include "devices/cuda/heads.h"
#include "devices/cuda/lower.h"

namespace nybble::cuda {
namespace {

bool is_supported(const Projection::Branch& branch) {
  const auto is_packed = [](const Tensor& weight) { return !weight || weight.node().layout == Layout::kPacked; };
  return is_packed(branch.linear.weight) && is_packed(branch.multiplier.weight) &&
         (!needs_heads(branch) || can_finish_heads(branch));
}

/// The branches that leave some stages to `finish_heads` end in `products`.
struct Binding {
  BoundProjection projection;
  std::array<float*, Projection::kMaxBranches> products{};
};

Binding bind(const Context& context, const Projection& op, const Addresses& at, Scratch& scratch) {
  Binding bound{{.prologue = Prologue::of(op.x, op.norm, op.width(), at)}};
  for (const Projection::Branch& branch : op.branches) {
    const int index = bound.projection.branch_count++;
    Epilogue epilogue{.outputs = branch.outputs(),
                      .bias = at.floats(branch.linear.bias),
                      .multiplier_bias = at.floats(branch.multiplier.bias),
                      .activation = branch.activation.value_or(Scalar{}),
                      .is_activated = branch.activation.has_value(),
                      .is_gated = static_cast<bool>(branch.multiplier.weight),
                      .residual = at.floats(branch.residual),
                      .fault = context.fault()};
    if (needs_heads(branch)) {
      epilogue.end_in(bound.products[index] = scratch.take<float>(op.tokens() * branch.outputs()));
    } else {
      epilogue.end_in(at[branch.result].data);
      epilogue.rows = at[branch.rows];
      epilogue.result_type = branch.result.type();
      epilogue.result_rows = branch.result.shape().rows();
    }
    if (branch.rope && !needs_heads(branch)) {
      epilogue.cos = at.floats(branch.rope->rotation.cos);
      epilogue.sin = at.floats(branch.rope->rotation.sin);
      epilogue.pairs = static_cast<int>(branch.rope->pairs());
      epilogue.head_size = static_cast<int>(branch.rope->head_size());
    }
    bound.projection.branches[index] = {{at.matrix(branch.linear.weight), at.matrix(branch.multiplier.weight)},
                                        epilogue};
  }
  return bound;
}

}  // namespace

Prologue Prologue::of(const Tensor& x, const std::optional<Norm>& norm, int64_t width, const Addresses& at) {
  const Norm given = norm.value_or(Norm{});
  return {at.floats(x),
          at.floats(given.gain),
          at.floats(given.bias),
          x.shape().elements() / width,
          static_cast<int>(width),
          given.epsilon,
          norm.has_value(),
          given.centered};
}

Lowered lower(Context& context, const Projection& op, const Tensor& /*first_result*/) {
  if (op.width() > kMostWidth || !std::ranges::all_of(op.branches, is_supported)) return std::nullopt;
  Scratch counted;
  const BoundProjection shapes = bind(context, op, {}, counted).projection;
  std::optional<Method> method = is_streamable(op.x, op.norm) ? plan_streaming(context, shapes) : std::nullopt;
  if (!method) method = plan_batch(context, shapes);
  const auto launch = [&context, op, run = method->run](const Memory& memory, std::byte* start) {
    Scratch scratch(start);
    const Binding bound = bind(context, op, {&memory}, scratch);
    run(bound.projection, scratch);
    finish_heads(context, op, memory, bound.products);
  };
  return Kernel{launch, counted.bytes() + method->scratch_bytes};
}

}  // namespace nybble::cuda
