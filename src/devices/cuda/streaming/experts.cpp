// Each product is laid out as that of one matrix, and the grid repeats it. See sources.cuh.
#include "devices/cuda/streaming/experts.h"

#include <algorithm>
#include <cmath>

#include "devices/cuda/streaming/job.h"

namespace nybble::cuda {
namespace streaming {
namespace {

static_assert(SortedChoices::kStreamedSize == kMostTokens);

// How many groups there will be is not known, so their blocks come in several waves,
constexpr int kWaves = 3;
// but this many tiles make starting one worthwhile.
constexpr int kWorthwhileTiles = 20 * kWorkers;
constexpr int kMostGroups = 65535;

/// Turns the stacks into their first matrices, and gives the bytes of one's tiles.
int64_t keep_one_expert(Branch& branch, int experts) {
  for (Matrix& matrix : branch.matrices) matrix.rows /= experts;
  return branch.matrices[0].strips() * branch.matrices[0].strip_bytes();
}

std::optional<Launch> plan_product(const Context& context, const BoundMixture& mixture, Role role) {
  const int used = mixture.router.used;
  BoundProjection product = role == Role::kInto ? mixture.into : mixture.out_of;
  Matrix& matrix = product.branches[0].matrices[0];
  const Experts experts{.role = role,
                        .bytes = keep_one_expert(product.branches[0], mixture.router.experts),
                        .used = SmallDivisor(used),
                        .router = mixture.router,
                        .choices = mixture.choices,
                        .inner = product.prologue.width,
                        .across = SmallDivisor(matrix.across),
                        .pitch = SmallDivisor(matrix.across * matrix.slices * kSlice)};
  const dim3 repeats(1, role == Role::kInto ? used : 1, static_cast<unsigned>(mixture.into.prologue.tokens));
  product.prologue.tokens = 1;
  if (role == Role::kOutOf) {
    matrix.across *= used;
    product.prologue.width = static_cast<int>(experts.pitch.value) * used;
  }
  std::optional<Launch> launch =
      plan(context, product, context.multiprocessors() / static_cast<int>(repeats.y * repeats.z), experts);
  if (!launch || !launch->has_integers) return std::nullopt;
  launch->grid.blocks = {launch->grid.blocks.x, repeats.y, repeats.z};
  return launch;
}

int blocks_a_group(const Context& context, const Branch& branch, const SortedChoices& sorted) {
  const int64_t tiles = branch.matrices[0].strips() * branch.matrices[0].across * branch.products();
  const auto experts = static_cast<double>(sorted.experts);
  const auto likely = static_cast<int64_t>(std::ceil(experts - experts * std::pow(1 - 1 / experts, sorted.choices)));
  const int64_t in_one_wave = std::max<int64_t>(context.multiprocessors() / likely, 1);
  const int64_t in_several = std::min(ceil_div(tiles, kWorthwhileTiles), kWaves * context.multiprocessors() / likely);
  return static_cast<int>(std::max(in_one_wave, in_several));
}

}  // namespace
}  // namespace streaming

bool can_stream_experts(const Context& context, const BoundMixture& mixture) {
  using namespace streaming;
  // With more choices, too many are of the same expert, or too few multiprocessors are kept busy.
  const int64_t choices = mixture.out_of.prologue.tokens;
  return choices <= mixture.router.experts && choices <= context.multiprocessors() / 2 &&
         plan_product(context, mixture, Role::kInto) && plan_product(context, mixture, Role::kOutOf);
}

void stream_experts(const Context& context, const BoundMixture& mixture) {
  using namespace streaming;
  for (const Role role : {Role::kInto, Role::kOutOf}) {
    const Launch launch = plan_product(context, mixture, role).value();
    launch_integers(context, launch.grid, launch.job);
  }
}

bool stream_groups(const Context& context, const BoundProjection& product, const SortedChoices& sorted) {
  using namespace streaming;
  const Prologue& in = product.prologue;
  const bool is_aligned =
      in.width % 4 == 0 && (reinterpret_cast<uintptr_t>(in.x) | reinterpret_cast<uintptr_t>(in.gain)) % 16 == 0;
  if (sorted.group_size != kMostTokens || sorted.group_count > kMostGroups || !is_aligned) return false;
  BoundProjection one = product;
  one.prologue.tokens = kMostTokens;
  const Experts experts{.role = Role::kGrouped,
                        .bytes = keep_one_expert(one.branches[0], sorted.experts),
                        .used = SmallDivisor(static_cast<int>(sorted.choices / in.tokens)),
                        .groups = sorted.groups,
                        .order = sorted.order,
                        .count = sorted.experts};
  std::optional<Launch> launch = plan(context, one, blocks_a_group(context, one.branches[0], sorted), experts);
  if (!launch) return false;
  launch->grid.blocks.y = sorted.group_count;
  launch_halves(context, launch->grid, launch->job);
  return true;
}

}  // namespace nybble::cuda
