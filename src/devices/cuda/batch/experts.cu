// ExpertProduct. The tokens are sorted by expert on the device, so that each expert's weights are read once a group.
#include "devices/cuda/batch/batch.h"
#include "devices/cuda/elements.cuh"
#include "devices/cuda/lower.h"
#include "graph/ops/expert_product.h"

namespace nybble::cuda {
namespace {

constexpr int kRouteThreads = 1024;
constexpr int kThreads = 256;

struct Routing {
  Operand ids;
  int experts;
  int choices;  ///< One for each slot of each token.
  int group_size;
  int group_count;
  Group* groups;
  int* order;    ///< The choice at each place of each group.
  int* places;   ///< The reverse.
  int* cursors;  ///< One for each expert.
  Fault* fault;
};

/// Negative if it names no expert.
__device__ int expert_of(const Operand& ids, int64_t choice, int64_t experts, Fault* fault) {
  const int id =
      *reinterpret_cast<const int*>(ids.row(0, 0, choice / ids.sizes[3]) + choice % ids.sizes[3] * ids.strides[3]);
  return check_index(fault, "expert_linear", id, experts) ? id : -1;
}

// One block counts each expert's choices, cuts them into groups, and lists them. The order within an expert varies from
// run to run, which is harmless: no token's sums depend on its neighbours.
__global__ void __launch_bounds__(kRouteThreads) route(const __grid_constant__ Routing job) {
  begin_kernel();
  const int thread = static_cast<int>(threadIdx.x);
  for (int i = thread; i < job.experts; i += kRouteThreads) job.cursors[i] = 0;
  for (int i = thread; i < job.group_count; i += kRouteThreads) job.groups[i] = {};
  __syncthreads();
  for (int i = thread; i < job.choices; i += kRouteThreads) {
    if (const int expert = expert_of(job.ids, i, job.experts, job.fault); expert >= 0)
      atomicAdd(&job.cursors[expert], 1);
  }
  __syncthreads();
  int before = 0;  // The groups of earlier experts.
  for (int expert = thread; thread < kWarp && expert - thread < job.experts; expert += kWarp) {
    const int count = expert < job.experts ? static_cast<volatile int*>(job.cursors)[expert] : 0;
    const int groups = ceil_div(count, job.group_size);
    int through = groups;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int lower = __shfl_up_sync(kAllLanes, through, distance);
      if (thread >= distance) through += lower;
    }
    const int first = before + through - groups;
    if (expert < job.experts) job.cursors[expert] = first * job.group_size;
    for (int i = 0; i < groups; ++i) job.groups[first + i] = {expert, min(job.group_size, count - i * job.group_size)};
    before += __shfl_sync(kAllLanes, through, kWarp - 1);
  }
  __syncthreads();
  for (int i = thread; i < job.choices; i += kRouteThreads) {
    const int expert = expert_of(job.ids, i, job.experts, job.fault);
    const int place = expert < 0 ? -1 : atomicAdd(&job.cursors[expert], 1);
    job.places[i] = place;
    if (place >= 0) job.order[place] = i;
  }
}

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
  const int64_t choices = op.ids.shape().elements();
  const int64_t outputs = result.shape()[-1];
  const Prologue prologue{.tokens = op.x.shape().rows(), .width = static_cast<int>(op.x.shape()[-1])};
  const Matrix stack(op.weights.type(), op.weights.shape().rows(), prologue.width);
  Batch batch({prologue, {{{{stack}, {.outputs = outputs, .is_in_quads = outputs % 4 == 0}}}}, 1});
  // The smallest groups that hold half as much again as the mean, as routing is uneven.
  int size = Batch::kGroupSizes[0];
  for (const int larger : Batch::kGroupSizes) {
    if (2 * size * op.experts() < 3 * choices && batch.set_group_size(context, larger)) size = larger;
  }
  require(batch.set_group_size(context, size), "the GPU has too little shared memory for a product");
  batch.x.groups = static_cast<int>(std::min(choices, op.experts() + choices / size));

  const int64_t places = grid_size(int64_t{batch.x.groups} * size);
  const int64_t groups_at = batch.x.bytes();
  const int64_t order_at = groups_at + batch.x.groups * int64_t{sizeof(Group)};
  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    auto* order = reinterpret_cast<int*>(scratch + order_at);
    const Routing routing{.ids = memory[op.ids],
                          .experts = static_cast<int>(op.experts()),
                          .choices = static_cast<int>(choices),
                          .group_size = size,
                          .group_count = batch.x.groups,
                          .groups = reinterpret_cast<Group*>(scratch + groups_at),
                          .order = order,
                          .places = order + places,
                          .cursors = order + places + choices,
                          .fault = context.fault()};
    Prologue in = prologue;
    in.x = memory[op.x].as<const float>();
    Batch bound = batch;
    bound.x.place_at(scratch);
    bound.branches[0].matrices[0].tiles = memory[op.weights].data;
    bound.branches[0].epilogue.result = memory[result].data;
    bound.groups = routing.groups;
    bound.order = order;
    context.launch(route, {1, kRouteThreads}, routing);
    run_prologue(context, in, bound.x, {routing.places, static_cast<int>(choices / in.tokens)});
    run_batch(context, bound);
  };
  return {launch, order_at + (places + choices + op.experts()) * int64_t{sizeof(int)}};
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
