// Loops whose body is written once for whole vectors and for the part of one that ends a row.
#pragma once

#include "devices/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

struct AllLanes {
  static HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }
  static HWY_INLINE Floats load_or(float /*rest*/, const float* from) { return load(from); }
  static HWY_INLINE Floats keep_or(float /*rest*/, Floats values) { return values; }
  static HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, kF32, to); }
};

/// The other lanes touch no memory, and read as zero or as `rest`.
struct FirstLanes {
  size_t count;

  HWY_INLINE Floats load(const float* from) const { return hn::LoadN(kF32, from, count); }
  HWY_INLINE Floats load_or(float rest, const float* from) const { return keep_or(rest, load(from)); }
  HWY_INLINE Floats keep_or(float rest, Floats values) const {
    return hn::IfThenElse(hn::FirstN(kF32, count), values, splat(rest));
  }
  HWY_INLINE void store(Floats values, float* to) const { hn::StoreN(values, kF32, to, count); }
};

/// Keeps memory busy during a later pass over a row. The hardware already does that for short ones.
HWY_INLINE void prefetch_next_row(const float* place, int64_t width) {
  if (width > 512) __builtin_prefetch(place + width, 0, 2);
}

/// Calls `body(first index, lanes)` for each vector of a row of `count` floats.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, AllLanes());
  if (i < count) body(i, FirstLanes{static_cast<size_t>(count - i)});
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
