#include "devices/cpu/vector/limits.h"

#include "devices/cpu/vector/dot.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

// More than any processor's multipliers times their latency.
constexpr int kChains = kRegisters * 3 / 4;

/// Hides a value from the compiler, which can then neither know it nor drop the work that makes it.
template <class Vector>
HWY_INLINE Vector opaque(Vector value) {
  asm volatile("" : "+m"(value));
  return value;
}

void read(const std::byte* memory, int64_t bytes, int streams) {
  const int64_t length = bytes / streams;
  Words seen = hn::Zero(kU32);
  for (const std::byte* at = memory; at < memory + length; at += 64) {
    for (int stream = 0; stream < streams; ++stream) {
      const auto* line = reinterpret_cast<const uint32_t*>(at + stream * length);
      NYBBLE_EACH(v, 16 / kLanes) seen = hn::Xor(seen, hn::LoadU(kU32, line + v * kLanes));
    }
  }
  opaque(seen);
}

template <class Vector, class Step>
HWY_INLINE void repeat(int64_t rounds, Vector start, const Step& step) {
  Vector chains[kChains];
  NYBBLE_EACH(i, kChains) chains[i] = opaque(start);
  for (int64_t round = 0; round < rounds; ++round) {
    NYBBLE_EACH(i, kChains) chains[i] = step(chains[i]);
  }
  NYBBLE_EACH(i, kChains) opaque(chains[i]);
}

int64_t multiply_floats(int64_t rounds) {
  const Floats half = opaque(splat(0.5F));
  repeat(rounds, half, [half](Floats sums) NYBBLE_INLINE { return hn::MulAdd(sums, half, half); });
  return rounds * kChains * kLanes * 2;
}

int64_t multiply_bytes(int64_t rounds) {
  const Bytes inputs = opaque(hn::Set(kU8, 3));
  repeat(rounds, hn::Set(kI32, 1),
         [inputs](Ints sums) NYBBLE_INLINE { return add_products<true>(sums, hn::BitCast(kU8, sums), inputs); });
  return rounds * kChains * kLanes * 8;
}

constexpr LimitKernels kKernels{read, multiply_floats, multiply_bytes};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(LimitKernels);
