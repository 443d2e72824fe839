// Conversions between any plain types, through the bits of a double. Few devices have doubles themselves.

const uint64_t kDoubleSign = 1ul << 63;
const uint64_t kDoubleUnit = 1ul << 52;

int highest_bit(uint64_t bits) { return bits >> 32 != 0 ? 32 + findMSB(uint(bits >> 32)) : findMSB(uint(bits)); }

/// `bits` over 2^shift, rounded to nearest, ties to even.
uint64_t shifted_to_even(uint64_t bits, int shift) {
  if (shift <= 0) return bits << -shift;
  return shift > 63 ? 0ul : (bits + (1ul << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/// The double nearest to `magnitude` times 2^exponent.
uint64_t make_double(bool is_negative, uint64_t magnitude, int exponent) {
  const int top = highest_bit(magnitude);
  const uint64_t bits =
      magnitude == 0 ? 0ul : (uint64_t(1022 + top + exponent) << 52) + shifted_to_even(magnitude, top - 52);
  return is_negative ? bits | kDoubleSign : bits;
}

uint64_t integer_to_double(int64_t value, int exponent) {
  return make_double(value < 0, uint64_t(abs(value)), exponent);
}

uint64_t float_to_double(float value) {
  const uint bits = floatBitsToUint(value);
  const int exponent = int(bits >> 23 & 0xffu);
  const uint fraction = bits & 0x7fffffu;
  if (exponent == 255) return uint64_t(bits >> 31) << 63 | 0x7fful << 52 | uint64_t(fraction) << 29;
  return make_double(int(bits) < 0, exponent == 0 ? fraction : fraction | 0x800000u, max(exponent, 1) - 150);
}

int exponent_of(uint64_t bits) { return int(uint(bits >> 52) & 0x7ffu) - 1023; }
uint64_t significand_of(uint64_t bits) { return bits & (kDoubleUnit - 1) | kDoubleUnit; }
bool is_double_nan(uint64_t bits) { return (bits & ~kDoubleSign) > 0x7fful << 52; }

float double_to_float(uint64_t bits) {
  const int exponent = exponent_of(bits);
  const int biased = max(exponent + 126, 0);
  uint magnitude = (uint(biased) << 23) + uint(shifted_to_even(significand_of(bits), 29 + biased - (exponent + 126)));
  if (exponent > 127) magnitude = is_double_nan(bits) ? 0x7fc00000u : 0x7f800000u;
  return uintBitsToFloat(magnitude | uint(bits >> 63) << 31);
}

/// Rounds toward zero and saturates; NaN becomes zero.
int64_t double_to_integer(uint64_t bits, uint bytes) {
  const int exponent = exponent_of(bits);
  if (exponent < 0 || is_double_nan(bits)) return 0l;
  const int64_t most = int64_t((1ul << (8 * bytes - 1)) - 1);
  if (exponent >= int(8 * bytes - 1)) return bits >= kDoubleSign ? -most - 1 : most;
  const uint64_t magnitude =
      exponent > 52 ? significand_of(bits) << (exponent - 52) : significand_of(bits) >> (52 - exponent);
  return bits >= kDoubleSign ? -int64_t(magnitude) : int64_t(magnitude);
}

uint64_t load_double(Address at, uint type, uint bytes) {
  if (is_float(type)) return float_to_double(load_float(at, type));
  const uint64_t bits = load_bits(at, bytes);
  return type == Type_F64 ? bits : integer_to_double(int64_t(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes), 0);
}

void store_double(Address at, uint type, uint bytes, uint64_t bits) {
  if (is_float(type)) {
    store_float(at, type, double_to_float(bits));
  } else {
    store_bits(at, bytes, type == Type_F64 ? bits : uint64_t(double_to_integer(bits, bytes)));
  }
}
