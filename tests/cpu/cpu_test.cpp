// What the CPU device promises beyond agreeing with the reference, which `nybble check` covers.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "devices/cpu/isa.h"
#include "formats/random.h"
#include "nybble/tensors.h"

namespace nybble {
namespace {

using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;

std::vector<Type> weight_types() {
  std::vector<Type> types;
  for (const TypeInfo& entry : all_types()) {
    if (is_float(entry.type) || is_quantized(entry.type)) types.push_back(entry.type);
  }
  return types;
}

/// Several slabs, and a partial one where the blocks allow it.
int64_t awkward_width(Type type) { return 512 + (is_float(type) ? 37 : info(type).block_size); }

std::vector<std::byte> random_bytes(Type type, const Shape& shape, uint64_t seed) {
  std::vector<std::byte> bytes(byte_size(type, shape.elements()));
  formats::fill_random(type, bytes, seed);
  return bytes;
}

Tensor random_array(const Device& device, const Shape& shape, uint64_t seed, Type type = Type::F32) {
  return device.array(shape, type, random_bytes(type, shape, seed));
}

Floats evaluate(const Device& device, const Tensor& output) {
  Plan plan = compile(device, {output});
  plan.run();
  const std::span<const float> result = plan.result(output);
  return {result.begin(), result.end()};
}

/// Whether `part` is, bit for bit, what `whole` has from element `first` on.
bool has_bits(const Floats& whole, size_t first, const Floats& part) {
  return first + part.size() <= whole.size() && std::memcmp(&whole[first], part.data(), part.size() * 4) == 0;
}

/// Runs once for each instruction set that this processor has.
class Cpu : public testing::TestWithParam<cpu::Isa> {
 protected:
  void SetUp() override { setenv("NYBBLE_CPU", std::string(name(GetParam())).c_str(), 1); }
  void TearDown() override { unsetenv("NYBBLE_CPU"); }

  static Device open(int threads) { return Device("cpu", {.threads = threads}); }
};

INSTANTIATE_TEST_SUITE_P(Each, Cpu, testing::ValuesIn(cpu::supported_isas()));

TEST_P(Cpu, PackingIsReversibleAndAddsNoBytes) {
  const Device device = open(2);
  for (const Type type : weight_types()) {
    SCOPED_TRACE(name(type));
    const Shape shape{Device::kPieceRows + 19, awkward_width(type)};
    const std::vector<std::byte> bytes = random_bytes(type, shape, 1);
    const Tensor weight = device.weight(shape, type);
    const size_t first_piece = byte_size(type, Device::kPieceRows * shape[1]);
    device.write(weight, std::span(bytes).subspan(first_piece), Device::kPieceRows);
    device.write(weight, std::span(bytes).first(first_piece));
    EXPECT_TRUE(device.read(weight) == bytes);

    const int64_t before = device.allocated_bytes();
    const Tensor whole_panels = device.weight({256, 256}, type);
    EXPECT_EQ(device.allocated_bytes() - before, byte_size(type == Type::TQ1_0 ? Type::TQ2_0 : type, 256 * 256));
  }
}

TEST_P(Cpu, AProductsBitsDependOnNeitherThreadsNorBatchNorLayout) {
  constexpr int64_t kTokens = 300;
  constexpr int64_t kOutputs = 150;
  for (const Type type : weight_types()) {
    SCOPED_TRACE(name(type));
    const Shape shape{kOutputs, awkward_width(type)};
    const std::vector<std::byte> bytes = random_bytes(type, shape, 2);
    const auto product = [&](int threads, bool packed, int64_t first, int64_t count) {
      const Device device = open(threads);
      const Tensor weight = packed ? device.weight(shape, type, bytes) : device.array(shape, type, bytes);
      const Tensor x = rms_norm(random_array(device, {first + count, shape[1]}, 3).slice(0, first, first + count));
      return evaluate(device, silu(linear(x, weight)));
    };
    const Floats batch = product(1, true, 0, kTokens);
    EXPECT_TRUE(has_bits(batch, 0, product(3, false, 0, kTokens)));
    for (const int count : {1, 2, 3, 4, 5, 13, 17, 53})
      EXPECT_TRUE(has_bits(batch, count * kOutputs, product(1 + count % 3, true, count, count))) << count;
  }
}

// Inputs that are all equal are quantized exactly, and blocks of one repeated byte hold the extreme codes.
TEST_P(Cpu, ExtremeCodesAndInputsDoNotOverflow) {
  constexpr int64_t kWidth = 256;
  const Device device = open(1);
  for (const Type type : weight_types()) {
    if (!is_quantized(type)) continue;
    SCOPED_TRACE(name(type));
    for (const int byte : {0x00, 0x0f, 0x7f, 0x80, 0x88, 0xff}) {
      // Each row keeps another four bytes tame. Where those hold the scales, its weights are finite.
      const int64_t rows = info(type).block_bytes;
      std::vector<std::byte> bytes(byte_size(type, rows * kWidth), static_cast<std::byte>(byte));
      for (int64_t i = 0; i < std::ssize(bytes); ++i) {
        if ((i % rows - i / byte_size(type, kWidth) + rows) % rows < 4) bytes[i] = std::byte{0x3c};
      }
      Floats weights(rows * kWidth);
      decode(type, bytes, weights);
      const Tensor weight = device.weight({rows, kWidth}, type, bytes);
      for (const auto& [input, tokens] : {std::pair(1e5F, 1), {-1e5F, 1}, {1e5F, 24}}) {
        // Token t has this many such inputs in every 32, and zeros. Sums stop fitting 16 bits at about ten.
        const auto filled = [](int64_t t) { return std::array{32, 8, 10, 11}[t / 6]; };
        Floats x(tokens * kWidth);
        for (int64_t i = 0; i < std::ssize(x); ++i) x[i] = i % 32 < filled(i / kWidth) ? input : 0;
        const Floats y = evaluate(device, linear(device.array({tokens, kWidth}, x), weight));
        for (int64_t row = 0; row < rows; ++row) {
          const auto begin = weights.begin() + row * kWidth;
          const double size =
              std::accumulate(begin, begin + kWidth, 0.0, [](double a, float b) { return a + std::abs(b); });
          for (int64_t t = 0; t < tokens && size < 1e30; t += 6) {
            const double sum = std::inner_product(begin, begin + kWidth, &x[t * kWidth], 0.0);
            ASSERT_NEAR(y[t * rows + row], sum, 1e-4 * size * 1e5 + 1e-20)
                << byte << ", row " << row << ", token " << t;
          }
        }
      }
    }
  }
}

TEST_P(Cpu, ALayerOfExpertsBitsDependOnNeitherThreadsNorBatch) {
  constexpr int64_t kTokens = 60;
  constexpr int64_t kExperts = 6;
  constexpr int64_t kWidth = 256;
  constexpr int64_t kInner = 96;
  const auto mix = [&](int threads, int64_t first, int64_t count) {
    const Device device = open(threads);
    const auto weight = [&](const Shape& shape, Type type, uint64_t seed) {
      return device.weight(shape, type, random_bytes(type, shape, seed));
    };
    const Tensor x = rms_norm(random_array(device, {kTokens, kWidth}, 7).slice(0, first, first + count));
    const Tensor scores = softmax(linear(x, weight({kExperts, kWidth}, Type::F32, 8)));
    const Tensor ids = top_k(scores, 3);
    const auto into = [&](uint64_t seed) {
      return expert_linear(x.reshape({count, 1, kWidth}), weight({kExperts, kInner, kWidth}, Type::Q4_K, seed), ids);
    };
    const Tensor each =
        expert_linear(swiglu(into(9), into(10)), weight({kExperts, kWidth, kInner}, Type::Q8_0, 11), ids);
    return evaluate(device, x + sum(each * get_rows(scores.reshape({count, kExperts, 1}), ids), 1).reshape(x.shape()));
  };
  const Floats batch = mix(1, 0, kTokens);
  EXPECT_TRUE(has_bits(batch, 0, mix(5, 0, kTokens)));
  for (const int count : {1, 2, 7, 29}) EXPECT_TRUE(has_bits(batch, count * kWidth, mix(3, count, count))) << count;
}

TEST_P(Cpu, AttentionsBitsDependOnNeitherThreadsNorBatch) {
  constexpr int64_t kHeads = 6;
  constexpr int64_t kPages = 20;
  constexpr int kTokens = 70;
  // The first sequence's prompt crosses a segment's end; the last two tokens belong to the second.
  Ints positions(kTokens);
  std::iota(positions.begin(), positions.end(), 730);
  Ints sequences(kTokens, 0);
  sequences[68] = sequences[69] = 1;
  positions[68] = 5;
  positions[69] = 300;
  Ints pages(2 * kPages);
  for (size_t i = 0; i < pages.size(); ++i) pages[i] = static_cast<int32_t>(i * 7 % kPages);

  for (const auto& [type, size, window] : {std::tuple(Type::F16, 64, 0), {Type::Q8_0, 96, 0}, {Type::F32, 40, 400}}) {
    SCOPED_TRACE(name(type));
    const auto attend = [&, type = type, size = size, window = window](int threads, int64_t first, int64_t count) {
      const Device device = open(threads);
      const auto part = [&](const Tensor& all) { return all.slice(0, first, first + count); };
      const Paging paging{device.array({2, kPages}, pages), part(device.array({kTokens}, sequences))};
      return evaluate(
          device,
          attention(part(random_array(device, {kTokens, kHeads, size}, 4)),
                    random_array(device, {kPages * 64, 2, size}, 5, type),
                    random_array(device, {kPages * 64, 2, size}, 6, type),
                    {.positions = part(device.array({kTokens}, positions)), .window = window, .paging = paging}));
    };
    const Floats batch = attend(1, 0, kTokens);
    EXPECT_TRUE(has_bits(batch, 0, attend(5, 0, kTokens)));
    for (const int threads : {1, 2, 5}) {
      for (const auto& [first, count] : {std::pair(0, 1), {37, 1}, {38, 1}, {36, 5}, {66, 4}, {68, 1}, {69, 1}})
        EXPECT_TRUE(has_bits(batch, first * kHeads * size, attend(threads, first, count))) << threads << ", " << first;
    }
  }
}

TEST_P(Cpu, CastsToBytesAsTheReferenceDoes) {
  // Every other block has a scale of one, so that its halves are ties. One block is all zeros.
  Floats values(37 * 32);
  for (size_t i = 32; i < values.size(); ++i)
    values[i] =
        i / 32 % 2 == 0 ? std::sin(static_cast<float>(i)) : (i % 32 == 0 ? 127 : static_cast<float>(i % 401) / 2 - 100);
  const auto blocks = [&](const Device& device) {
    const Tensor rounded = cast(device.array({std::ssize(values)}, values), Type::Q8_0);
    Plan plan = compile(device, {rounded});
    plan.run();
    const std::span<const std::byte> bytes = plan.result_bytes(rounded, Type::Q8_0);
    return std::vector(bytes.begin(), bytes.end());
  };
  EXPECT_TRUE(blocks(open(1)) == blocks(Device("reference")));
}

// Results this large are written past the caches, and would take the reference too long.
TEST_P(Cpu, WritesLargeResultsWhole) {
  constexpr int64_t kRows = 4101;
  constexpr int64_t kColumns = 4099;
  const Device device = open(2);
  Floats values(kRows * kColumns);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 2039);  // Exact in F16.
  const Tensor x = device.array({kRows, kColumns}, values);
  const Tensor turned = -x.transpose();
  const Tensor halves = copy(cast(turned, Type::F16).transpose());
  EXPECT_TRUE(has_bits(values, 0, evaluate(device, -cast(halves, Type::F32))));
  const Tensor rows = x.slice(1, 0, 4096);
  const Floats last_row = evaluate(device, rms_norm(rows.slice(0, kRows - 1, kRows)));
  EXPECT_TRUE(has_bits(evaluate(device, rms_norm(rows)), (kRows - 1) * 4096, last_row));
}

TEST_P(Cpu, RearrangesLargeResultsAsItDoesSmallOnes) {
  constexpr int64_t kImages = 18;
  const Device device = open(2);
  const Shape shape{kImages, 32, 39, 48};
  Floats values(shape.elements());
  std::iota(values.begin(), values.end(), 0.0F);
  const Tensor images = device.array(shape, values);
  const auto check = [&](const auto& rearrange) {
    const Floats all = evaluate(device, rearrange(images));
    for (int64_t i = 0; i < kImages; ++i)
      EXPECT_TRUE(has_bits(all, i * all.size() / kImages, evaluate(device, rearrange(images.slice(0, i, i + 1)))));
  };
  check([](const Tensor& x) { return im2col(x, {3, 3}, {{1, 1}, {1, 1}}); });
  check([](const Tensor& x) { return resize(x, {x.shape()[0], 32, 100, 160}); });
}

TEST(CpuChoice, AnUnknownInstructionSetIsReported) {
  setenv("NYBBLE_CPU", "mmx", 1);
  EXPECT_THROW(Device("cpu"), Error);
  unsetenv("NYBBLE_CPU");
}

}  // namespace
}  // namespace nybble
