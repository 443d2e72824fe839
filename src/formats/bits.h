// Where a number lies in a block's bytes.
#pragma once

#include <array>
#include <cstdint>

namespace nybble::formats {

/// For exponents up to four.
constexpr uint32_t power_of_three(int exponent) { return 0x511b090301U >> 8 * exponent & 0xff; }

/// Up to four pieces that make one number, lowest first. Bits are counted in little-endian order.
struct Bits {
  struct Piece {
    int first = 0;
    int width = 0;
  };

  std::array<Piece, 4> pieces{};
  int count = 0;
  uint32_t flip = 0;  ///< The bits that are stored inverted.
  int digit = -1;     ///< If not negative, the number is this base-3 digit of the fraction byte / 256.

  constexpr int width() const {
    int total = 0;
    for (int i = 0; i < count; ++i) total += pieces[i].width;
    return total;
  }

  template <class Bytes>
  constexpr uint32_t read(const Bytes& block) const {
    if (digit >= 0) return static_cast<uint8_t>(block[pieces[0].first / 8] * power_of_three(digit)) * 3U >> 8;
    uint32_t value = 0;
    for (int i = count - 1; i >= 0; --i) {
      const auto [first, width] = pieces[i];
      uint32_t bytes = 0;
      for (int byte = (first + width - 1) / 8; byte >= first / 8; --byte) bytes = bytes << 8 | block[byte];
      value = value << width | (bytes >> first % 8 & ((1U << width) - 1));
    }
    return value ^ flip;
  }

  /// The bits must be zero beforehand.
  constexpr void write(uint8_t* block, uint32_t value) const {
    if (digit >= 0) {
      uint8_t& byte = block[pieces[0].first / 8];
      const uint32_t digits = (byte * 243U >> 8) + value * power_of_three(4 - digit);
      byte = static_cast<uint8_t>((digits * 256 + 242) / 243);
      return;
    }
    value ^= flip;
    for (int i = 0; i < count; ++i) {
      const auto [first, width] = pieces[i];
      uint32_t bytes = (value & ((1U << width) - 1)) << first % 8;
      for (int byte = first / 8; byte <= (first + width - 1) / 8; ++byte, bytes >>= 8) block[byte] |= bytes & 0xff;
      value >>= width;
    }
  }

  /// Writes over whatever the bits held. Not for base-3 digits.
  constexpr void replace(uint8_t* block, uint32_t value) const {
    for (int i = 0; i < count; ++i) {
      const auto [first, width] = pieces[i];
      uint32_t mask = ((1U << width) - 1) << first % 8;
      for (int byte = first / 8; byte <= (first + width - 1) / 8; ++byte, mask >>= 8) block[byte] &= ~mask;
    }
    write(block, value);
  }
};

/// `width` bits that start `bit` bits after the start of `byte`.
constexpr Bits bits(int byte, int bit, int width) { return {.pieces = {{{byte * 8 + bit, width}}}, .count = 1}; }

/// Element `index` of an array of `width`-bit numbers that starts at `byte`.
constexpr Bits packed(int byte, int index, int width) { return bits(byte, index * width, width); }

/// The same for an array stored in stripes of `stripe` bytes: the lowest bits of each byte in turn, then the next.
constexpr Bits striped(int byte, int index, int width, int stripe) {
  const int per_stripe = stripe * 8 / width;
  return bits(byte + index / per_stripe * stripe + index % stripe, index % per_stripe / stripe * width, width);
}

constexpr Bits half_at(int byte) { return bits(byte, 0, 16); }

/// A two's complement byte, read as that number plus 128.
constexpr Bits signed_byte(int byte) { return {.pieces = {{{byte * 8, 8}}}, .count = 1, .flip = 0x80}; }

/// One of the five base-3 digits of a byte, most significant first.
constexpr Bits ternary_digit(int byte, int digit) { return {.pieces = {{{byte * 8, 2}}}, .count = 1, .digit = digit}; }

/// The number whose lower bits are `low` and whose upper bits are `high`.
constexpr Bits operator+(Bits low, const Bits& high) {
  for (int i = 0; i < high.count; ++i) low.pieces[low.count++] = high.pieces[i];
  return low;
}

}  // namespace nybble::formats
