// Each product is laid out as that of one token and one matrix, and the grid repeats it. See ChosenExperts.
#include "devices/cuda/streaming/experts.h"

#include "devices/cuda/streaming/job.h"

namespace nybble::cuda {
namespace streaming {
namespace {

/// `repeats` is the grid's sizes for the slots and the tokens.
std::optional<Launch> plan_product(const Context& context, const Router& router, BoundProjection product, dim3 repeats,
                                   bool gathers) {
  Branch& branch = product.branches[0];
  for (Matrix& matrix : branch.matrices) matrix.rows /= router.experts;
  Matrix& matrix = branch.matrices[0];
  const Experts experts{.router = router,
                        .bytes = matrix.strips() * matrix.strip_bytes(),
                        .gathers = gathers,
                        .inner = product.prologue.width,
                        .across = Divisor(matrix.across),
                        .used = Divisor(router.used),
                        .pitch = Divisor(int64_t{matrix.across} * matrix.slices * kSlice)};
  product.prologue.tokens = 1;
  if (gathers) {
    matrix.across *= router.used;
    product.prologue.width = static_cast<int>(experts.pitch.value) * router.used;
  }
  const int multiprocessors = context.multiprocessors() / static_cast<int>(repeats.y * repeats.z);
  std::optional<Launch> launch = plan(context, product, multiprocessors, !gathers);
  if (!launch || !launch->has_integers) return std::nullopt;
  launch->job.experts = experts;
  launch->grid.blocks = {launch->grid.blocks.x, repeats.y, repeats.z};
  return launch;
}

std::array<std::optional<Launch>, 2> plan_both(const Context& context, const BoundMixture& mixture) {
  const auto tokens = static_cast<unsigned>(mixture.into.prologue.tokens);
  return {plan_product(context, mixture.router, mixture.into, dim3(1, mixture.router.used, tokens), false),
          plan_product(context, mixture.router, mixture.out_of, dim3(1, 1, tokens), true)};
}

}  // namespace
}  // namespace streaming

bool can_stream_experts(const Context& context, const BoundMixture& mixture) {
  // With more choices, too many are of the same expert, or too few multiprocessors are kept busy.
  const int64_t choices = mixture.out_of.prologue.tokens;
  if (choices > mixture.router.experts || choices > context.multiprocessors() / 2) return false;
  const auto [into, out_of] = streaming::plan_both(context, mixture);
  return into && out_of;
}

void stream_experts(const Context& context, const BoundMixture& mixture) {
  for (const auto& launch : streaming::plan_both(context, mixture))
    streaming::launch_experts(context, launch.value().grid, launch.value().job);
}

}  // namespace nybble::cuda
