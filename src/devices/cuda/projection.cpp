// Chooses how a Projection runs.
#include <algorithm>

#include "devices/cuda/lower.h"
#include "devices/cuda/stages.h"

namespace nybble::cuda {
namespace {

// Kernels count the bytes of a group of 128 tokens in 32 bits.
constexpr int64_t kMostWidth = 1 << 22;

bool is_supported(const Projection::Branch& branch) {
  const auto is_packed = [](const Tensor& weight) { return !weight || weight.node().layout == Layout::kPacked; };
  const bool turns_neighbours =
      !branch.rope || (branch.rope->pairing == Pairing::kAdjacent && branch.rope->head_size() % 2 == 0);
  return is_packed(branch.linear.weight) && is_packed(branch.multiplier.weight) && turns_neighbours;
}

}  // namespace

BoundProjection bind(const Context& context, const Projection& op, const Memory* memory) {
  const auto at = [&](const Tensor& tensor) { return memory != nullptr ? (*memory)[tensor] : Operand{}; };
  const auto floats = [&](const Tensor& tensor) { return at(tensor).as<const float>(); };
  const auto matrix = [&](const Tensor& weight) {
    return weight ? Matrix(weight.type(), weight.shape().rows(), op.width(), at(weight).data) : Matrix();
  };
  const Norm norm = op.norm.value_or(Norm{});
  BoundProjection bound{.prologue = {floats(op.x), floats(norm.gain), floats(norm.bias), op.tokens(),
                                     static_cast<int>(op.width()), norm.epsilon, op.norm.has_value(), norm.centered}};
  for (const Projection::Branch& branch : op.branches) {
    Epilogue epilogue{.outputs = branch.outputs(),
                      .bias = floats(branch.linear.bias),
                      .multiplier_bias = floats(branch.multiplier.bias),
                      .activation = branch.activation.value_or(Scalar{}),
                      .is_activated = branch.activation.has_value(),
                      .is_gated = static_cast<bool>(branch.multiplier.weight),
                      .residual = floats(branch.residual),
                      .rows = at(branch.rows),
                      .result = at(branch.result).data,
                      .result_type = branch.result.type(),
                      .result_rows = branch.result.shape().rows(),
                      .fault = context.fault()};
    epilogue.is_in_quads =
        epilogue.outputs % 4 == 0 &&
        (reinterpret_cast<uintptr_t>(epilogue.result) | reinterpret_cast<uintptr_t>(epilogue.residual)) % 16 == 0;
    if (branch.rope) {
      epilogue.cos = floats(branch.rope->rotation.cos);
      epilogue.sin = floats(branch.rope->rotation.sin);
      epilogue.pairs = static_cast<int>(branch.rope->pairs());
      epilogue.head_size = static_cast<int>(branch.rope->head_size());
    }
    bound.branches[bound.branch_count++] = {{matrix(branch.linear.weight), matrix(branch.multiplier.weight)}, epilogue};
  }
  return bound;
}

Lowered lower(Context& context, const Projection& op, const Tensor& /*first_result*/) {
  if (op.width() > kMostWidth || !std::ranges::all_of(op.branches, is_supported)) return std::nullopt;
  if (Lowered kernel = lower_few_tokens(context, op)) return kernel;
  return lower_batch(context, op);
}

}  // namespace nybble::cuda
