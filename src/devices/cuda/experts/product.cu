// An ExpertProduct that is not part of a Mixture.
#include "devices/cuda/elements.cuh"
#include "devices/cuda/experts/groups.h"
#include "devices/cuda/experts/ids.cuh"
#include "devices/cuda/lower.h"
#include "graph/ops/expert_product.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;

struct Unpacked {
  Operand x;
  Operand weights;
  Operand ids;
  Operand result;
  Fault* fault;
};

// For weights in the layout of files: a warp makes one output.
__global__ void __launch_bounds__(kThreads) multiply_unpacked(const __grid_constant__ Unpacked job) {
  begin_kernel();
  const Operand& weights = job.weights;
  const int64_t output = thread_number() / kWarp;
  const int64_t choice = output / weights.sizes[2];
  if (choice >= job.result.rows()) return;
  const int expert = expert_of(job.ids, choice, weights.sizes[1], job.fault);
  if (expert < 0) return;
  const auto* x = reinterpret_cast<const float*>(job.x.row(0, choice / job.ids.sizes[3], choice % job.x.sizes[2]));
  const std::byte* row = weights.row(0, expert, output % weights.sizes[2]);
  float sum = 0;
#pragma unroll 1
  for (int64_t k = threadIdx.x % kWarp; k < weights.sizes[3]; k += kWarp) {
    sum += x[k] * (is_float(weights.type) ? load_number(weights.type, row + k * weights.strides[3])
                                          : load_weight(weights.type, row, k));
  }
  job.result.as<float>()[output] = across_lanes(sum, Sum{});
}

Kernel lower_packed(Context& context, const ExpertProduct& op, const Tensor& result) {
  const auto bind = [op, result](const Addresses& at) {
    Epilogue epilogue{.outputs = result.shape()[-1]};
    epilogue.end_in(at[result].data);
    return BoundProjection{Prologue::of(op.x, {}, op.x.shape()[-1], at), {{{{at.matrix(op.weights)}, epilogue}}}, 1};
  };
  const auto group = [op, &context](const BoundProjection& product, Scratch& scratch) {
    return Groups(context, op.experts(), op.ids.shape().elements(), {&product, 1}, scratch);
  };
  Scratch counted;
  group(bind({}), counted);
  const auto launch = [=](const Memory& memory, std::byte* start) {
    Scratch scratch(start);
    const BoundProjection product = bind({&memory});
    const Groups groups = group(product, scratch);
    groups.sort(memory[op.ids]);
    groups.multiply(product);
  };
  return {launch, counted.bytes()};
}

}  // namespace

Lowered lower(Context& context, const ExpertProduct& op, const Tensor& result) {
  if (op.weights.node().layout == Layout::kPacked) return lower_packed(context, op, result);
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    context.launch(multiply_unpacked, {grid_size(ceil_div(result.shape().elements() * kWarp, kThreads)), kThreads},
                   {memory[op.x], memory[op.weights], memory[op.ids], memory[result], context.fault()});
  }};
}

}  // namespace nybble::cuda
