#include "devices/cpu/vector/recurrences.h"

#include "devices/cpu/vector/partial.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

using Update = RecurrenceKernels::Update;

// So many vectors share each load of what multiplies them, and hide each other's latency.
constexpr int kGroup = 4;
constexpr hn::FixedTag<float, kGroup> kFour;

/// The sum of each vector's lanes. Transposing as it adds takes half the shuffles of four separate sums.
HWY_INLINE void sum_each(const Floats (&vectors)[kGroup], float (&sums)[kGroup]) {
  const hn::Repartition<double, decltype(kF32)> wide;
  const auto pairs = [&](Floats a, Floats b) NYBBLE_INLINE {
    return hn::BitCast(wide, hn::InterleaveLower(kF32, a, b) + hn::InterleaveUpper(kF32, a, b));
  };
  const auto low = pairs(vectors[0], vectors[1]);
  const auto high = pairs(vectors[2], vectors[3]);
  HWY_ALIGN float blocks[kLanes];
  store(
      hn::BitCast(kF32, hn::InterleaveLower(wide, low, high)) + hn::BitCast(kF32, hn::InterleaveUpper(wide, low, high)),
      blocks);
  auto total = hn::Load(kFour, blocks);
  for (int i = kGroup; i < kLanes; i += kGroup) total += hn::Load(kFour, blocks + i);
  hn::StoreU(total, kFour, sums);
}

/// What a rule does besides s = s * decay + strength v key.
enum class Extra : uint8_t {
  kNothing,
  kReadsFirst,  ///< The output is of the state before.
  kErases,      ///< Adds (s . probe) eraser.
  kCorrects,    ///< Takes s . probe from v.
};

template <Extra extra>
HWY_INLINE void advance_group(const Update& update, int64_t first) {
  // Past the last row, that one is done again. That changes nothing, since all are loaded before any is stored.
  int64_t rows[kGroup];
  for (int r = 0; r < kGroup; ++r) rows[r] = HWY_MIN(first + r, update.rows - 1);
  const int64_t size = update.key_size;

  float recalled[kGroup] = {};
  if constexpr (extra == Extra::kErases || extra == Extra::kCorrects) {
    Floats sums[kGroup] = {splat(0), splat(0), splat(0), splat(0)};
    for_each_vector(size, [&](int64_t i, auto lanes) NYBBLE_INLINE {
      const Floats probe = lanes.load(update.probe + i);
      NYBBLE_EACH(r, kGroup) sums[r] = hn::MulAdd(lanes.load(update.before + rows[r] * size + i), probe, sums[r]);
    });
    sum_each(sums, recalled);
  }

  Floats values[kGroup];
  for (int r = 0; r < kGroup; ++r)
    values[r] = splat((update.values[rows[r]] - (extra == Extra::kCorrects ? recalled[r] : 0)) * update.strength);
  Floats sums[kGroup] = {splat(0), splat(0), splat(0), splat(0)};
  for_each_vector(size, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    const Floats decay = lanes.load(update.decay + i);
    const Floats key = lanes.load(update.key + i);
    const Floats query = lanes.load(update.query + i);
    Floats state[kGroup];
    NYBBLE_EACH(r, kGroup) {
      const Floats before = lanes.load(update.before + rows[r] * size + i);
      state[r] = hn::MulAdd(values[r], key, before * decay);
      if (extra == Extra::kErases) state[r] = hn::MulAdd(splat(recalled[r]), lanes.load(update.eraser + i), state[r]);
      sums[r] = hn::MulAdd(extra == Extra::kReadsFirst ? before : state[r], query, sums[r]);
    }
    NYBBLE_EACH(r, kGroup) lanes.store(state[r], update.after + rows[r] * size + i);
  });
  float outputs[kGroup];
  sum_each(sums, outputs);
  for (int r = 0; r < kGroup; ++r) update.outputs[rows[r]] = outputs[r] * update.scale;
}

template <Extra extra>
HWY_NOINLINE void advance(const Update& given) {
  const Update update = given;  // A copy, which no store can change.
  for (int64_t first = 0; first < update.rows; first += kGroup) advance_group<extra>(update, first);
}

/// The update with exp(decay * factor) for its decay.
HWY_INLINE Update exponentiated(Update update, float factor) {
  const auto exp = [&](Floats decay) NYBBLE_INLINE {
    // The series holds for positive powers too, until the result overflows.
    const Floats power = decay * splat(factor);
    return hn::IfThenElse(power > splat(88), hn::Inf(kF32), exp_of_negative(power));
  };
  const Floats one = update.has_one_decay ? exp(splat(*update.decay)) : splat(0);
  for_each_vector(update.key_size, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    lanes.store(update.has_one_decay ? one : exp(lanes.load(update.decay + i)), update.spare + i);
  });
  update.decay = update.spare;
  return update;
}

void advance_rwkv6(const Update& update) {
  advance<Extra::kReadsFirst>(update);
  Floats sums = splat(0);
  for_each_vector(update.key_size, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    sums = hn::MulAdd(lanes.load(update.bonus + i) * lanes.load(update.key + i), lanes.load(update.query + i), sums);
  });
  const float bonus = hn::ReduceSum(kF32, sums) * update.scale;
  for (int64_t row = 0; row < update.rows; ++row) update.outputs[row] += bonus * update.values[row];
}

void advance_selective(const Update& update) { advance<Extra::kNothing>(exponentiated(update, update.strength)); }

void advance_delta(const Update& given) {
  Update update = exponentiated(given, 1);
  float* probe = update.spare + update.key_size;
  for_each_vector(update.key_size, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    lanes.store(lanes.load(update.decay + i) * lanes.load(update.key + i), probe + i);
  });
  update.probe = probe;
  advance<Extra::kCorrects>(update);
}

void substitute(const float* lower, int64_t size, const float* right, float* solved, int64_t width, int64_t count) {
  for (int64_t row = 0; row < size; ++row) {
    const float* factors = lower + row * size;
    for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE {
      Floats sums[kGroup] = {lanes.load(right + row * width + i), splat(0), splat(0), splat(0)};
      int64_t earlier = 0;
      const auto take = [&](Floats& sum) NYBBLE_INLINE {
        sum = hn::NegMulAdd(splat(factors[earlier]), lanes.load(solved + earlier * width + i), sum);
        ++earlier;
      };
      while (earlier + kGroup <= row) {
#pragma GCC unroll 8
        for (Floats& sum : sums) take(sum);
      }
      while (earlier < row) take(sums[0]);
      lanes.store(((sums[0] + sums[1]) + (sums[2] + sums[3])) / splat(factors[row]), solved + row * width + i);
    });
  }
}

constexpr RecurrenceKernels kKernels{
    {advance<Extra::kNothing>, advance_rwkv6, advance<Extra::kErases>, advance_selective, advance_delta}, substitute};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(RecurrenceKernels);
