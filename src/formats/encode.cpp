#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/vectorized.h"
#include "formats/plain.h"
#include "formats/quantizer/quantizer.h"

namespace nybble {
namespace {

// Whole tiles of any format, few enough to be still in the cache after they have been checked.
constexpr size_t kChunk = 4096;

void check_weights(Type type, std::span<const float> weights, float largest) {
  // As integers, magnitudes keep their order and NaN is above them all.
  const int32_t farthest = vectorized([weights] {
    int32_t bits = 0;
    for (const float weight : weights) bits = std::max(bits, std::bit_cast<int32_t>(weight) & 0x7fffffff);
    return bits;
  });
  const auto weight = std::bit_cast<float>(farthest);
  require(std::isfinite(weight), "a weight is {}, which {} cannot hold", std::isnan(weight) ? "NaN" : "infinite", type);
  require(weight <= largest, "a weight has magnitude {:g}, but {} holds at most {:g}; choose another format", weight,
          type, largest);
}

/// Only ratios within a block matter, so each block's greatest importance becomes 1. None is left at zero: that would
/// allow any error at all in a weight that the calibration text merely happened not to use.
std::vector<float> normalized(std::span<const float> importance, size_t block_size) {
  constexpr float kFloor = 1e-6F;
  for (const float number : importance)
    require(std::isfinite(number) && number >= 0, "an importance is {}; each must be finite and not negative", number);
  std::vector<float> result(importance.size());
  for (size_t first = 0; first < importance.size(); first += block_size) {
    const float greatest = std::ranges::max(importance.subspan(first, block_size));
    for (size_t i = first; i < first + block_size; ++i)
      result[i] = greatest > 0 ? importance[i] / greatest + kFloor : 1;
  }
  return result;
}

void encode_blocks(const TypeInfo& type, std::span<const float> from, std::byte* to,
                   std::span<const float> importance) {
  const formats::Quantizer quantizer = formats::quantizer_for(type.type);
  const formats::Effort effort = formats::effort_for(type.type, !importance.empty());
  const size_t tile_size = size_t{formats::kLanes} * type.block_size;
  // Repeating the start after the end lets a chunk begin anywhere in the cycle.
  std::vector<float> cycle = normalized(importance, type.block_size);
  cycle.resize(importance.empty() ? 0 : importance.size() + kChunk);
  for (size_t i = importance.size(); i < cycle.size(); ++i) cycle[i] = cycle[i - importance.size()];

  const auto run = [&](const float* weights, size_t first, size_t count, std::byte* blocks) {
    check_weights(type.type, {weights, count}, quantizer.largest_weight);
    quantizer.run(weights, importance.empty() ? nullptr : &cycle[first % importance.size()],
                  static_cast<int>(count / tile_size), effort, blocks);
  };
  const auto bytes = [&](size_t count) { return count / type.block_size * type.block_bytes; };
  const size_t whole = from.size() / tile_size * tile_size;
  for (size_t first = 0; first < whole; first += kChunk)
    run(&from[first], first, std::min(kChunk, whole - first), to + bytes(first));
  if (whole == from.size()) return;

  std::vector<float> padded(tile_size);
  std::vector<std::byte> blocks(bytes(tile_size));
  std::ranges::copy(from.subspan(whole), padded.begin());
  run(padded.data(), whole, tile_size, blocks.data());
  std::copy_n(blocks.begin(), bytes(from.size() - whole), to + bytes(whole));
}

}  // namespace

void encode(Type type, std::span<const float> from, std::span<std::byte> to, std::span<const float> importance) {
  require(std::ssize(to) == byte_size(type, std::ssize(from)), "{} bytes of {} are not {} elements", to.size(), type,
          from.size());
  require(
      importance.empty() || (from.size() % importance.size() == 0 && importance.size() % info(type).block_size == 0),
      "{} importances are not a row of {} elements in {}", importance.size(), from.size(), type);
  const bool plain = formats::with_format<formats::AllPlain>(type, [&]<class F>(F /*format*/) {
    vectorized([from, bytes = to.data()] {
      for (size_t i = 0; i < from.size(); ++i) F::store(bytes + i * F::kBytes, from[i]);
    });
  });
  if (!plain) encode_blocks(info(type), from, to.data(), importance);
}

}  // namespace nybble
