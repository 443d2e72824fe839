// Building graphs, and the reference's definitions against values worked out by hand.
#include <cmath>
#include <limits>

#include "tensor/support.h"

namespace nybble {
namespace {

using Views = OnReference;
using Building = OnReference;
using InPlace = OnReference;
using Definitions = OnReference;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

TEST_F(Views, ReadLikeNumPy) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(values_of(x.transpose()), (Floats{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(values_of(x.slice(1, 0, 3, 2)), (Floats{1, 3, 4, 6}));
  EXPECT_EQ(values_of(x.slice(-2, 1, 2).broadcast_to({2, 3})), (Floats{4, 5, 6, 4, 5, 6}));
  EXPECT_EQ(values_of(counting({2, 2, 2}).permute({2, 0, 1})), (Floats{1, 3, 5, 7, 2, 4, 6, 8}));
  EXPECT_EQ(values_of(x.as_strided({2, 2}, {0, 0, 4, 4}, 8)), (Floats{3, 4, 4, 5}));
  EXPECT_EQ(x.reshape({-1, 2}).shape(), (Shape{3, 2}));
}

TEST_F(Views, ShareMemoryUnlessAReshapeCannot) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(x.reshape({6}).node().owner, &x.node());
  EXPECT_NE(x.transpose().reshape({6}).node().owner, &x.node());
  EXPECT_EQ(values_of(x.transpose().reshape({6})), (Floats{1, 4, 2, 5, 3, 6}));
}

TEST_F(Views, StayInsideTheirMemoryAndTheirBlocks) {
  const Tensor x = counting({2, 3});
  EXPECT_ERROR(x.slice(1, 2, 4), "slice: axis 1 of F32[2, 3] has no indices 2 to 4");
  EXPECT_ERROR(x.as_strided({2, 3}, x.strides(), 4), "reaches outside the memory of F32[2, 3]");
  EXPECT_ERROR(x.as_strided({3, 3}, {0, 0, int64_t{1} << 62, 4}), "reaches outside");
  EXPECT_ERROR(x.as_strided({2}, {0, 0, 0, -4}, 8), "not negative");
  EXPECT_ERROR(x.permute({1, -1}), "axis 1 of F32[2, 3] is named twice");
  EXPECT_ERROR(x.transpose(0, 2), "has no axis 2");
  EXPECT_ERROR(x.reshape({4, -1}), "reshape: F32[2, 3] cannot become");
  EXPECT_ERROR(device.zeros({32, 64}, Type::Q8_0).transpose(), "would split its blocks");
  EXPECT_ERROR(device.zeros({2, 64}, Type::Q8_0).slice(1, 16, 48), "inside a block");
  EXPECT_ERROR(device.weight({2, 64}, Type::Q8_0).slice(0, 0, 1), "is a weight, which has no views");
}

TEST_F(Building, NamesTheOperationAndTheShapes) {
  const Tensor x = input({2, 3}, Type::F32, "x");
  EXPECT_ERROR(x + input({4}), "add: the shapes [2, 3] and [4] do not broadcast");
  EXPECT_ERROR(linear(x, input({5, 4})), "linear: the rows of x F32[2, 3] and of the weight F32[5, 4] differ");
  EXPECT_ERROR(matmul(x, x), "matmul: cannot multiply x F32[2, 3] by x F32[2, 3]");
  EXPECT_ERROR(rms_norm(x, input({2})), "rms_norm: the shapes");
  EXPECT_ERROR(rms_norm(cast(x, Type::F16)), "rms_norm: takes F32, not F16[2, 3]");
  EXPECT_ERROR(get_rows(x, x), "get_rows: indices are I32 or I64");
  EXPECT_ERROR(cast(x, Type::Q4_0), "not whole blocks of Q4_0");
  EXPECT_ERROR(exp(device.zeros({32}, Type::Q8_0)), "exp: takes F32, F16, BF16 or I32, not Q8_0[32]");
  EXPECT_ERROR(exp(device.weight({2, 2}, Type::F32)), "serves only products and get_rows");
  EXPECT_ERROR(assign(x.broadcast_to({4, 2, 3}), x), "is broadcast");
  EXPECT_ERROR(attention(input({1, 3, 8}), input({5, 2, 8}), input({5, 2, 8})), "attention: the query F32[1, 3, 8]");
  EXPECT_ERROR(exp(Tensor()), "an empty Tensor was given");
}

TEST_F(InPlace, WritesTakeEffectInTheOrderOfBuilding) {
  const Tensor x = counting({3});
  const Tensor before = x * 10;
  const Tensor written = assign(x, floats({}, {7}));
  const Tensor after = x * 100;
  EXPECT_EQ(values_of(after + before + written), (Floats{717, 727, 737}));
}

TEST_F(InPlace, AWriteThatNoOutputNeedsIsNotRun) {
  const Tensor x = counting({3});
  assign(x, floats({}, {7}));
  EXPECT_EQ(values_of(x), (Floats{1, 2, 3}));
}

TEST_F(InPlace, AnOverlappingSourceIsReadFirst) {
  const Tensor x = counting({4});
  compile(device, {assign(x.slice(0, 1, 4), x.slice(0, 0, 3))}).run();
  EXPECT_EQ(values_of(x), (Floats{1, 1, 2, 3}));
}

TEST_F(Definitions, ScalarFunctions) {
  const Tensor x = floats({3}, {-1.5F, 0, 2.5F});
  EXPECT_EQ(values_of(round(x)), (Floats{-2, 0, 3}));
  EXPECT_EQ(values_of(sign(x)), (Floats{-1, 0, 1}));
  EXPECT_EQ(values_of(step(x)), (Floats{0, 0, 1}));
  EXPECT_EQ(values_of(scale(x, 2, 1)), (Floats{-2, 1, 6}));
  EXPECT_EQ(values_of(leaky_relu(x, 0.5F)), (Floats{-0.75F, 0, 2.5F}));
  EXPECT_THAT(values_of(hard_swish(x)), near({-0.375F, 0, 2.5F * 5.5F / 6}));
  const Tensor ones = floats({2}, {-1, 1});
  EXPECT_THAT(values_of(silu(ones)), near({-0.268941F, 0.731059F}));
  EXPECT_THAT(values_of(gelu(ones)), near({-0.158808F, 0.841192F}));
  EXPECT_THAT(values_of(gelu_erf(ones)), near({-0.158655F, 0.841345F}));
  EXPECT_THAT(values_of(softplus(ones)), near({0.313262F, 1.313262F}));
  EXPECT_THAT(values_of(elu(ones)), near({-0.632121F, 1}));
  EXPECT_THAT(values_of(xielu(ones, 2, 3, 0.5F, -1e-6F)), near({-0.5F + 2 * 0.367879F, 3.5F}));
}

TEST_F(Definitions, Casts) {
  const Tensor x = floats({4}, {-1.9F, 2.9F, 3e9F, std::nanf("")});
  EXPECT_EQ(values_of<int32_t>(cast(x, Type::I32)), (std::vector{-1, 2, std::numeric_limits<int32_t>::max(), 0}));
  EXPECT_EQ(values_of(cast(cast(floats({3}, {2049, 2051, 70000}), Type::F16), Type::F32)),
            (Floats{2048, 2052, kInfinity}));
}

TEST_F(Definitions, Norms) {
  const Tensor x = floats({2}, {1, 7});
  EXPECT_THAT(values_of(rms_norm(x, floats({2}, {10, 1}), 0)), near({2, 1.4F}));
  EXPECT_THAT(values_of(layer_norm(x, floats({2}, {10, 1}), floats({2}, {1, 1}), 16)), near({-5, 1.6F}));
}

TEST_F(Definitions, Products) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(values_of(linear(x, x, floats({2}, {0, 100}))), (Floats{14, 132, 32, 177}));
  EXPECT_EQ(values_of(matmul(x, counting({3, 1}))), (Floats{14, 32}));
  // Each matrix of the weight serves two consecutive ones of x.
  EXPECT_EQ(values_of(linear(counting({4, 1, 1}), floats({2, 1, 1}, {10, 100}))), (Floats{10, 20, 300, 400}));
}

TEST_F(Definitions, RowsByIndex) {
  const Tensor table = counting({3, 2});
  EXPECT_EQ(values_of(get_rows(table, integers({3}, {2, 0, 2}))), (Floats{5, 6, 1, 2, 5, 6}));
  EXPECT_EQ(values_of(set_rows(table, integers({1}, {1}), floats({1, 2}, {8, 9})) + 0), (Floats{1, 2, 8, 9, 5, 6}));
  EXPECT_ERROR(values_of(get_rows(table, integers({1}, {3}))), "get_rows: index 3 is outside 0 to 2");
}

TEST_F(Definitions, Rope) {
  const Tensor x = counting({1, 1, 5});
  const Rotation quarter_and_half = rotation(integers({1}, {2}), floats({2}, {0.7853982F, 1.5707963F}));
  EXPECT_THAT(values_of(rope(x, quarter_and_half)), near({-2, 1, -3, -4, 5}));
  EXPECT_THAT(values_of(rope(x, quarter_and_half, Pairing::kHalves)), near({-3, -2, 1, -4, 5}));
}

TEST_F(Definitions, Attention) {
  // The three keys' weights are as 1 to 2 to 5.
  const Tensor query = floats({1, 1, 1}, {1});
  const Tensor key = floats({3, 1, 1}, {0, std::log(2.0F), std::log(5.0F)});
  const Tensor value = floats({3, 1, 1}, {1, 2, 3});
  const auto attended = [&](const AttentionOptions& options) {
    return values_of(attention(query, key, value, options));
  };
  EXPECT_THAT(attended({}), near({20.0F / 8}));
  EXPECT_THAT(attended({.scale = 2}), near({84.0F / 30}));
  EXPECT_THAT(attended({.positions = integers({1}, {1})}), near({5.0F / 3}));
  EXPECT_THAT(attended({.positions = integers({1}, {2}), .window = 2}), near({19.0F / 7}));
  EXPECT_THAT(attended({.mask = floats({1, 3}, {std::log(3.0F), -kInfinity, 0})}), near({18.0F / 8}));
  EXPECT_THAT(attended({.mask = floats({1, 3}, {std::log(9.0F), -kInfinity, 0}), .max_bias = 1}), near({18.0F / 8}));
  EXPECT_THAT(attended({.mask = floats({1, 3}, Floats(3, -kInfinity))}), near({0}));
  EXPECT_THAT(attended({.soft_cap = 1e-9F}), near({2}));
  EXPECT_THAT(attended({.sinks = floats({1}, {std::log(2.0F)})}), near({2}));
}

TEST_F(Definitions, PagedAttention) {
  const Paging paging = {integers({2, 1}, {0, 1}), integers({2}, {1, 0})};
  const Tensor mixed = attention(device.zeros({2, 1, 1}), device.zeros({128, 1, 1}), counting({128, 1, 1}),
                                 {.positions = integers({2}, {2, 0}), .paging = paging});
  EXPECT_THAT(values_of(mixed), near({66, 1}));
}

}  // namespace
}  // namespace nybble
