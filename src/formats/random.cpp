// Random bytes are already random codes, signs and group scales. Only the scales have to be written over them.
#include "formats/random.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/vectorized.h"
#include "formats/formats.h"
#include "formats/plain.h"

namespace nybble::formats {
namespace {

/// Eight xoshiro128++ generators side by side.
class Generator {
 public:
  explicit Generator(uint64_t seed) {
    for (Words& words : state_) {
      for (int lane = 0; lane < 8; ++lane) words[lane] = split_mix(seed) >> 32;
    }
  }

  /// Uses up a multiple of 32 bytes.
  void fill(void* bytes, size_t count) {
    auto [a, b, c, d] = state_;
    for (size_t done = 0; done < count; done += sizeof(Words)) {
      const Words sum = a + d;
      const Words words = (sum << 7 | sum >> 25) + a;
      const Words shifted = b << 9;
      c ^= a, d ^= b, b ^= c, a ^= d, c ^= shifted, d = d << 11 | d >> 21;
      if (count - done >= sizeof(Words))
        std::memcpy(static_cast<char*>(bytes) + done, &words, sizeof(Words));
      else
        std::memcpy(static_cast<char*>(bytes) + done, &words, count - done);
    }
    state_ = {a, b, c, d};
  }

 private:
  using Words [[gnu::vector_size(32)]] = uint32_t;

  static uint64_t split_mix(uint64_t& state) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    return (bits ^ bits >> 27) * 0x94d049bb133111eb;
  }

  std::array<Words, 4> state_{};
};

// Small enough to stay in the first cache between being drawn and being finished.
constexpr size_t kBatch = 256;

/// Each element is a sum of uniform numbers, which is roughly normal and has no outliers.
template <class F>
void fill_elements(std::span<std::byte> bytes, Generator& generator, float deviation) {
  const float unit = deviation / 0x1p24F * std::sqrt(3.F);
  std::array<int32_t, 4 * kBatch> uniform{};
  for (size_t first = 0; first < bytes.size(); first += kBatch * F::kBytes) {
    generator.fill(uniform.data(), sizeof(uniform));
    std::byte* to = &bytes[first];
    const size_t count = std::min(kBatch, (bytes.size() - first) / F::kBytes);
    for (size_t i = 0; i < count; ++i) {
      int32_t sum = 2;
      for (size_t term = 0; term < 4; ++term) sum += uniform[term * kBatch + i] >> 8;
      F::store(to + i * F::kBytes, static_cast<float>(sum) * unit);
    }
  }
}

struct Moments {
  double mean = 0;
  double square = 0;
};

template <class Meaning>
constexpr Moments moments(int count, const Meaning& meaning) {
  Moments sums;
  for (int i = 0; i < count; ++i) {
    const double number = meaning(i);
    sums = {sums.mean + number, sums.square + number * number};
  }
  return {sums.mean / count, sums.square / count};
}

template <class F>
constexpr Moments value_moments() {
  constexpr int kCodes = F::code_bits(0).digit >= 0 ? 3 : 1 << field_width<F>(Field::kCode);
  return moments(kCodes * F::kCodeSpan, [](int i) { return value<F>(i / F::kCodeSpan, 0, i); });
}

/// The scales that blocks choose from: between half and one and a half times the usual one, of either sign.
template <class F>
struct Scales {
  static constexpr int kCount = 64;
  std::array<uint16_t, kCount> scales{};
  std::array<uint16_t, kCount> min_scales{};

  explicit Scales(float deviation) {
    constexpr Moments kValues = value_moments<F>();
    constexpr Moments kGroupScales = moments(1 << field_width<F>(Field::kGroupScale), F::group_scale);
    constexpr Moments kGroupMins = moments(1 << field_width<F>(Field::kGroupMin), F::group_min);
    // The offsets cancel the mean. In formats without any, the scales' signs do.
    constexpr double kMean = kHasMin<F> ? kValues.mean * kGroupScales.mean : 0;
    constexpr double kMinPerScale = -kMean / kGroupMins.mean;
    constexpr double kVariance =
        kValues.square * kGroupScales.square - 2 * kMean * kMean + kMinPerScale * kMinPerScale * kGroupMins.square;
    const double usual = deviation / std::sqrt(kVariance * 13 / 12);
    for (int i = 0; i < kCount; ++i) {
      scales[i] =
          std::min(F::scale_field(static_cast<float>(usual * (0.5 + (i | 1) / double{kCount}))), F::kLargestScaleField);
      if (kHalfScale<F> && i % 2 == 1) scales[i] |= 0x8000;
      min_scales[i] = float_to_half(static_cast<float>(F::scale(scales[i]) * kMinPerScale));
    }
  }
};

/// For each byte that holds base-3 digits, the number of strings that they can form; otherwise zero.
template <class F>
constexpr auto ternary_strings() {
  std::array<uint16_t, F::kBytes> strings{};
  for (int i = 0; i < F::kWeights; ++i) {
    uint16_t& count = strings[F::code_bits(i).pieces[0].first / 8];
    count = count == 0 ? 3 : count * 3;
  }
  return strings;
}

template <class F>
void finish_block(uint8_t* block, const Scales<F>& choices) {
  if constexpr (F::code_bits(0).digit >= 0) {
    static constexpr auto kStrings = ternary_strings<F>();
    for (int i = 0; i < F::kBytes; ++i) {
      // The least byte that reads as the same digits is the one that a quantizer writes.
      const auto strings = static_cast<float>(std::max<int>(kStrings[i], 1));
      const auto least =
          static_cast<int>((static_cast<float>((block[i] * kStrings[i] >> 8) * 256) + strings - 1) / strings);
      block[i] = kStrings[i] == 0 ? block[i] : least;
    }
  }
  constexpr int kScales = field_count<F>(Field::kScale);
#pragma GCC unroll 4
  for (int i = 0; i < kScales; ++i) {
    const uint32_t choice = F::scale_bits(i).read(block) % Scales<F>::kCount;
    F::scale_bits(i).replace(block, choices.scales[choice]);
    F::min_scale_bits(i).replace(block, choices.min_scales[choice]);
  }
}

template <class F>
void fill_blocks(std::span<std::byte> bytes, Generator& generator, const Scales<F>& choices) {
  constexpr size_t kBatchBytes = size_t{32} * F::kBytes;
  for (size_t first = 0; first < bytes.size(); first += kBatchBytes) {
    auto* batch = reinterpret_cast<uint8_t*>(&bytes[first]);
    const size_t count = std::min(kBatchBytes, bytes.size() - first);
    vectorized([&generator, batch, count] { generator.fill(batch, count); });
    for (size_t i = 0; i < count; i += F::kBytes) finish_block(batch + i, choices);
  }
}

}  // namespace

void fill_random(Type type, std::span<std::byte> blocks, uint64_t seed, float deviation) {
  require(blocks.size() % info(type).block_bytes == 0, "{} bytes are not whole blocks of {}", blocks.size(), type);
  Generator generator(seed);
  with_format<AllPlain>(
      type, [&]<class F>(F /*format*/) { vectorized([&] { fill_elements<F>(blocks, generator, deviation); }); });
  with_format<All>(type, [&]<class F>(F /*format*/) { fill_blocks(blocks, generator, Scales<F>(deviation)); });
}

}  // namespace nybble::formats
