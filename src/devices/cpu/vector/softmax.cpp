// Attention's running softmax.
#include "devices/cpu/vector/softmax.h"

#include <limits>

#include "devices/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = kKeyTile / kLanes;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

void clear(Tally layout, float* tally) {
  for (int64_t i = 0; i < layout.top(); i += kLanes) store(splat(0), tally + i);
  // Being finite, it can be subtracted from a hidden score.
  tally[layout.top()] = std::numeric_limits<float>::lowest();
}

HWY_INLINE int hide(const TileScores& tile, Floats (&scores)[kVectors]) {
  size_t visible = 0;
  NYBBLE_EACH(v, kVectors) {
    const Ints key = hn::Iota(kI32, v * kLanes);
    auto hidden = hn::RebindMask(kF32, hn::Or(key < hn::Set(kI32, tile.first), key >= hn::Set(kI32, tile.end)));
    if (tile.mask != nullptr) {
      const Floats mask = load(tile.mask + v * kLanes);
      hidden = hn::Or(hidden, mask == splat(kHidden));
      scores[v] = hn::MulAdd(mask, splat(tile.slope), scores[v]);
    }
    scores[v] = hn::IfThenElse(hidden, splat(kHidden), scores[v]);
    visible += kLanes - hn::CountTrue(kF32, hidden);
  }
  return static_cast<int>(visible);
}

int weigh(const TileScores& tile, Tally layout, float* tally) {
  float* weights = tile.scores;
  Floats scores[kVectors];
  NYBBLE_EACH(v, kVectors) scores[v] = load(weights + v * kLanes);
  const int visible = tile.mask == nullptr && tile.end - tile.first == kKeyTile ? kKeyTile : hide(tile, scores);
  const Floats before = splat(tally[layout.top()]);
  Floats top = before;
  NYBBLE_EACH(v, kVectors) top = hn::Max(top, scores[v]);
  top = hn::MaxOfLanes(kF32, top);
  Floats shares = splat(0);
  NYBBLE_EACH(v, kVectors) {
    const Floats weight = exp_of_negative(scores[v] - top);
    store(weight, weights + v * kLanes);
    shares += weight;
  }
  const Floats fade = exp_of_negative(before - top);
  for (int64_t i = 0; i < layout.width; i += kLanes) store(load(tally + i) * fade, tally + i);
  store(hn::MulAdd(load(tally + layout.width), fade, shares), tally + layout.width);
  tally[layout.top()] = hn::GetLane(top);
  return visible;
}

void merge(Tally layout, float* tally, const float* later) {
  const Floats top = splat(HWY_MAX(tally[layout.top()], later[layout.top()]));
  const Floats fade = exp_of_negative(splat(tally[layout.top()]) - top);
  const Floats later_fade = exp_of_negative(splat(later[layout.top()]) - top);
  for (int64_t i = 0; i <= layout.width; i += kLanes)
    store(hn::MulAdd(load(later + i), later_fade, load(tally + i) * fade), tally + i);
  tally[layout.top()] = hn::GetLane(top);
}

void finish(Tally layout, const float* tally, float sink, float* result, int64_t size) {
  const Floats top = splat(HWY_MAX(tally[layout.top()], sink));
  const Floats fade = exp_of_negative(splat(tally[layout.top()]) - top);
  const Floats total =
      hn::MulAdd(hn::SumOfLanes(kF32, load(tally + layout.width)), fade, exp_of_negative(splat(sink) - top));
  const Floats factor = hn::IfThenZeroElse(total == splat(0), fade / total);
  for (int64_t i = 0; i < size; i += kLanes) hn::StoreN(load(tally + i) * factor, kF32, result + i, size - i);
}

constexpr SoftmaxKernels kKernels{clear, weigh, merge, finish};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(SoftmaxKernels);
