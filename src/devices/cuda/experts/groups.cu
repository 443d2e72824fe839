#include <algorithm>

#include "devices/cuda/experts/groups.h"
#include "devices/cuda/experts/ids.cuh"

namespace nybble::cuda {
namespace {

constexpr int kSortThreads = 1024;
// Up to this mean of tokens for each expert, few have more than the streaming kernel takes.
constexpr int kMostStreamedMean = 4;

struct Sorting : SortedChoices {
  Operand ids;
  int* places;  ///< The reverse of the order.
  Fault* fault;
};

struct Tally {
  int choices;
  int first_group;
  int groups;
};

// One block counts each expert's choices, and deals them out to as few groups as hold them. The order within an expert
// varies from run to run, which is harmless: no token's sums depend on its neighbours.
__global__ void __launch_bounds__(kSortThreads) sort_choices(const __grid_constant__ Sorting job) {
  auto* tallies = reinterpret_cast<Tally*>(shared_memory());
  const int thread = static_cast<int>(threadIdx.x);
  for (int i = thread; i < job.experts; i += kSortThreads) tallies[i].choices = 0;
  begin_kernel();
  for (int i = thread; i < job.group_count; i += kSortThreads) job.groups[i] = {};
  __syncthreads();
  for (int i = thread; i < job.choices; i += kSortThreads) {
    if (const int expert = expert_of(job.ids, i, job.experts, job.fault); expert >= 0)
      atomicAdd(&tallies[expert].choices, 1);
  }
  __syncthreads();
  int before = 0;  // The groups of earlier experts.
  for (int expert = thread; thread < kWarp && expert - thread < job.experts; expert += kWarp) {
    const int count = expert < job.experts ? tallies[expert].choices : 0;
    const int groups = ceil_div(count, job.group_size);
    int through = groups;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int lower = __shfl_up_sync(kAllLanes, through, distance);
      if (thread >= distance) through += lower;
    }
    const int first = before + through - groups;
    if (expert < job.experts) tallies[expert] = {0, first, groups};
#pragma unroll 1
    for (int i = 0; i < groups; ++i) job.groups[first + i] = {expert, ceil_div(count - i, groups)};
    before += __shfl_sync(kAllLanes, through, kWarp - 1);
  }
  __syncthreads();
  for (int i = thread; i < job.choices; i += kSortThreads) {
    int place = -1;
    if (const int expert = expert_of(job.ids, i, job.experts, job.fault); expert >= 0) {
      Tally& tally = tallies[expert];
      const int number = atomicAdd(&tally.choices, 1);
      place = (tally.first_group + number % tally.groups) * job.group_size + number / tally.groups;
      job.order[place] = i;
    }
    job.places[i] = place;
  }
}

}  // namespace

Groups::Groups(const Context& context, int64_t experts, int64_t choices, std::span<const BoundProjection> products,
               Scratch& scratch)
    : context_(context), sorted_{static_cast<int>(grid_size(experts)), static_cast<int>(grid_size(choices))} {
  require(experts * int64_t{sizeof(Tally)} <= context.shared_limit(), "expert_linear: {} experts are too many for CUDA",
          experts);
  int& size = sorted_.group_size;
  const auto fits = [&](const BoundProjection& product) { return Batch(product).set_group_size(context, size); };
  // Routing is uneven, so a group has room for several times the mean.
  size = static_cast<int>(std::min<int64_t>(round_up(ceil_div(3 * choices, experts), 8), Batch::kMostTokens));
  if (choices <= kMostStreamedMean * experts) size = SortedChoices::kStreamedSize;
  while (!std::ranges::all_of(products, fits))
    require((size -= 8) > 0, "the GPU has too little shared memory for a product");
  sorted_.group_count = static_cast<int>(std::min(choices, experts + choices / size));
  sorted_.groups = scratch.take<Group>(sorted_.group_count);
  sorted_.order = scratch.take<int>(grid_size(int64_t{sorted_.group_count} * size));
  places_ = scratch.take<int>(choices);
  inputs_ = {.group_size = size, .groups = sorted_.group_count};
  for (const BoundProjection& product : products) inputs_.slices = std::max(inputs_.slices, Batch(product).x.slices);
  inputs_.place_in(scratch);
}

void Groups::sort(const Operand& ids) const {
  context_.launch(sort_choices, {1, kSortThreads, sorted_.experts * int64_t{sizeof(Tally)}},
                  {sorted_, ids, places_, context_.fault()});
}

void Groups::multiply(const BoundProjection& product) const {
  if (stream_groups(context_, product, sorted_)) return;
  Batch batch(product);
  batch.set_group_size(context_, sorted_.group_size);
  batch.x = {inputs_.panels, inputs_.scales, batch.x.slices, sorted_.group_size, sorted_.group_count};
  batch.groups = sorted_.groups;
  batch.order = sorted_.order;
  batch.reads_weights_once = sorted_.choices <= int64_t{sorted_.experts} * sorted_.group_size / 2;
  run_prologue(context_, product.prologue, batch.x,
               {places_, static_cast<int>(sorted_.choices / product.prologue.tokens)});
  run_batch(context_, batch);
}

}  // namespace nybble::cuda
