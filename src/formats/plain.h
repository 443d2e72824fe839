// The types that store each element by itself.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <type_traits>

#include "base/half.h"
#include "formats/dispatch.h"

namespace nybble::formats {

/// Converts elements to and from any arithmetic type, at any alignment.
template <Type type, class Stored>
struct Plain {
  static constexpr Type kType = type;
  static constexpr int kWeights = 1;
  static constexpr int kBytes = sizeof(Stored);

  template <class Number>
  static Number load(const std::byte* from) {
    Stored stored;
    std::memcpy(&stored, from, kBytes);
    if constexpr (type == Type::F16) return static_cast<Number>(half_to_float(stored));
    if constexpr (type == Type::BF16) return static_cast<Number>(bfloat_to_float(stored));
    return static_cast<Number>(stored);
  }

  /// Integer types round toward zero and saturate; NaN becomes zero.
  template <class Number>
  static void store(std::byte* to, Number number) {
    const Stored stored = narrow(number);
    std::memcpy(to, &stored, kBytes);
  }

 private:
  template <class Number>
  static Stored narrow(Number number) {
    if constexpr (type == Type::F16) return float_to_half(static_cast<float>(number));
    if constexpr (type == Type::BF16) return float_to_bfloat(static_cast<float>(number));
    if constexpr (is_integer(type) && std::is_floating_point_v<Number>) {
      using Limits = std::numeric_limits<Stored>;
      if (std::isnan(number)) return 0;
      if (number >= static_cast<Number>(Limits::max())) return Limits::max();
      if (number <= static_cast<Number>(Limits::min())) return Limits::min();
    }
    return static_cast<Stored>(number);
  }
};

using F32 = Plain<Type::F32, float>;
using F16 = Plain<Type::F16, uint16_t>;
using BF16 = Plain<Type::BF16, uint16_t>;
using AllPlain = std::tuple<F32, F16, BF16, Plain<Type::F64, double>, Plain<Type::I8, int8_t>,
                            Plain<Type::I16, int16_t>, Plain<Type::I32, int32_t>, Plain<Type::I64, int64_t>>;

}  // namespace nybble::formats
