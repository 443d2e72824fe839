// A block with its fields spread into arrays: what the host's decoders, quantizers and repackers work on.
#pragma once

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "formats/format.h"

namespace nybble::formats {

/// All of a block's numbers of one field.
template <class F, Field field>
class Numbers
    : public std::array<std::conditional_t<(field_width<F>(field) > 8), uint16_t, uint8_t>, field_count<F>(field)> {
 public:
  /// The number that covers weight `index`; zero if the field is absent.
  uint32_t covering(int index) const {
    if constexpr (kCount == 0)
      return 0;
    else
      return (*this)[index / field_span<F>(field)];
  }

  void read(const uint8_t* block) {
    for_each_run([&]<int first, int length>() {
      if constexpr (is_byte_run(first, length)) {
        constexpr Bits kBits = locate<F>(field, first);
        ByteRun run{};
        for (int i = kBits.count - 1; i >= 0; --i) {
          const auto [bit, width] = kBits.pieces[i];
          run = (width < 8 ? run << width : run) | (load(block + bit / 8) >> bit % 8 & mask(width));
        }
        run ^= static_cast<uint8_t>(kBits.flip);
        std::memcpy(this->data() + first, &run, kRun);
      } else {
#pragma GCC unroll 16
        for (int i = first; i < first + length; ++i) (*this)[i] = locate<F>(field, i).read(block);
      }
    });
  }

  /// The field's bits must be zero beforehand.
  void write(uint8_t* block) const {
    for_each_run([&]<int first, int length>() {
      if constexpr (is_byte_run(first, length)) {
        constexpr Bits kBits = locate<F>(field, first);
        ByteRun run = load(this->data() + first) ^ static_cast<uint8_t>(kBits.flip);
        for (int i = 0; i < kBits.count; ++i) {
          const auto [bit, width] = kBits.pieces[i];
          const ByteRun merged = load(block + bit / 8) | (run & mask(width)) << bit % 8;
          std::memcpy(block + bit / 8, &merged, kRun);
          if (width < 8) run >>= width;
        }
      } else {
        for (int i = first; i < first + length; ++i) locate<F>(field, i).write(block, (*this)[i]);
      }
    });
  }

 private:
  static constexpr int kCount = field_count<F>(field);
  // Most formats keep 16 consecutive codes at the same bits of 16 consecutive bytes, which one vector moves.
  static constexpr int kRun = 16;
  using ByteRun [[gnu::vector_size(16)]] = uint8_t;

  static constexpr uint8_t mask(int width) { return static_cast<uint8_t>((1 << width) - 1); }

  static ByteRun load(const void* from) {
    ByteRun run;
    std::memcpy(&run, from, kRun);
    return run;
  }

  static constexpr bool is_byte_run(int first, int length) {
    const Bits head = locate<F>(field, first);
    bool regular = length == kRun && head.digit < 0 && head.width() <= 8;
    for (int i = 0; regular && i < length * head.count; ++i) {
      const auto [bit, width] = head.pieces[i / length];
      regular =
          bit % 8 + width <= 8 && locate<F>(field, first + i % length).pieces[i / length].first == bit + i % length * 8;
    }
    return regular;
  }

  template <class Action>
  static void for_each_run(const Action& action) {
    [&]<int... run>(std::integer_sequence<int, run...>) {
      (action.template operator()<run * kRun, std::min(kRun, kCount)>(), ...);
    }(std::make_integer_sequence<int, (kCount + kRun - 1) / kRun>{});
  }
};

template <class F>
struct Block {
  Numbers<F, Field::kScale> scales;
  Numbers<F, Field::kMinScale> min_scales;
  Numbers<F, Field::kGroupScale> group_scales;
  Numbers<F, Field::kGroupMin> group_mins;
  Numbers<F, Field::kCode> codes;
  Numbers<F, Field::kSign> signs;

  /// From the F::kBytes of a block as files hold it.
  static Block unpack(const std::byte* bytes) {
    Block block;
    for_each_field(block, [&](auto& numbers) { numbers.read(reinterpret_cast<const uint8_t*>(bytes)); });
    return block;
  }

  void pack(std::byte* bytes) const {
    std::memset(bytes, 0, F::kBytes);
    for_each_field(*this, [&](const auto& numbers) { numbers.write(reinterpret_cast<uint8_t*>(bytes)); });
  }

  // Weight i is step(i) * value(i) + offset(i).
  float step(int i) const {
    return F::scale(scales.covering(i)) * static_cast<float>(F::group_scale(group_scales.covering(i)));
  }
  int value(int i) const { return formats::value<F>(codes.covering(i), signs.covering(i), i); }
  float offset(int i) const {
    return kHasMin<F> ? F::min_scale(min_scales.covering(i)) * static_cast<float>(F::group_min(group_mins.covering(i)))
                      : 0;
  }

  void decode(float* weights) const {
    for (int first = 0; first < F::kWeights; first += F::kGroup) {
      const float group_step = step(first);
      const float group_offset = offset(first);
      for (int i = first; i < first + F::kGroup; ++i)
        weights[i] = group_step * static_cast<float>(value(i)) + group_offset;
    }
  }

 private:
  template <class Self, class Action>
  static void for_each_field(Self& block, const Action& action) {
    [&](auto&... numbers) { (action(numbers), ...); }(block.scales, block.min_scales, block.group_scales,
                                                      block.group_mins, block.codes, block.signs);
  }
};

}  // namespace nybble::formats
