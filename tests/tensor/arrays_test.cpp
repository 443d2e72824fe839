// The definitions of the operations that shape, reduce, slide windows and recur. The values for windows, resizing and
// AdamW are PyTorch's, and the others are worked out on paper.
#include <cmath>

#include "tensor/support.h"

namespace nybble {
namespace {

using Arrays = OnReference;
using Ints = std::vector<int32_t>;

TEST_F(Arrays, Shaping) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(values_of(arange(2, 0, -0.5)), (Floats{2, 1.5, 1, 0.5}));
  EXPECT_EQ(values_of(concat({x, full({2, 1}, 9)}, 1)), (Floats{1, 2, 3, 9, 4, 5, 6, 9}));
  EXPECT_EQ(values_of(repeat_to(counting({2, 1}), {4, 2})), (Floats{1, 1, 2, 2, 1, 1, 2, 2}));
  EXPECT_EQ(values_of(roll(x, {1, -1})), (Floats{5, 6, 4, 2, 3, 1}));
  EXPECT_EQ(values_of(pad(x, {{1, -1}}, Edge::kConstant, 7)), (Floats{7, 1, 2, 7, 4, 5}));
  EXPECT_EQ(values_of(pad(counting({3}), {{2, 1}}, Edge::kReflect)), (Floats{3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(values_of(pad(counting({3}), {{2, 1}}, Edge::kWrap)), (Floats{2, 3, 1, 2, 3, 1}));
  EXPECT_EQ(values_of(tril(x, 0, -1)), (Floats{1, -1, -1, 4, 5, -1}));
  EXPECT_EQ(values_of(triu(x, 1)), (Floats{0, 2, 3, 0, 0, 6}));
  EXPECT_EQ(values_of(diag(counting({2}))), (Floats{1, 0, 0, 2}));
  EXPECT_THAT(values_of(timestep_embedding(floats({1}, {2}), 5, 4)),
              near({std::cos(2.F), std::cos(1.F), std::sin(2.F), std::sin(1.F), 0}));
}

TEST_F(Arrays, Resizing) {
  const Tensor x = square(counting({1, 5}));
  EXPECT_EQ(values_of(resize(x, {1, 3})), (Floats{1, 4, 16}));
  EXPECT_THAT(values_of(resize(x, {1, 4}, Filter::kLinear)), near({1.375, 5.875, 13.375, 23.875}));
  EXPECT_THAT(values_of(resize(x, {1, 4}, Filter::kLinear, true)), near({1, 5.666667, 13.66667, 25}));
  EXPECT_THAT(values_of(resize(x, {1, 4}, Filter::kCubic)), near({1.262207, 5.669922, 12.81836, 24.13135}));
  EXPECT_THAT(values_of(resize(x, {1, 4}, Filter::kCubic, true)), near({1, 5.518519, 13.07407, 25}));
  EXPECT_THAT(values_of(resize(x, {1, 2}, Filter::kAntialiased)), near({4.727273, 16.72727}));
}

TEST_F(Arrays, Reductions) {
  const Tensor x = floats({2, 3}, {3, 7, 7, 2, -1, 5});
  EXPECT_EQ(values_of(sum(x, 0)), (Floats{5, 6, 12}));
  EXPECT_THAT(values_of(mean(x, 1)), near({17.F / 3, 2}));
  EXPECT_EQ(values_of(cumsum(x)), (Floats{3, 10, 17, 2, 1, 6}));
  EXPECT_EQ(values_of<int32_t>(argmax(x)), (Ints{1, 2}));
  EXPECT_EQ(values_of<int32_t>(argsort(x)), (Ints{0, 1, 2, 1, 0, 2}));
  EXPECT_EQ(values_of<int32_t>(top_k(x, 2)), (Ints{1, 2, 2, 0}));
  EXPECT_THAT(values_of(group_norm(square(counting({1, 4, 1})), 2, 0)), near({-1, 1, -1, 1}));
}

TEST_F(Arrays, Softmax) {
  // One head's slope is 2^-max_bias. So the weights are 1 and 2, and the sink's is 5.
  const SoftmaxOptions options{.scale = 3,
                               .mask = floats({2}, {-6, 2 * std::log(2.F) - 12}),
                               .max_bias = 1,
                               .sinks = floats({1}, {std::log(5.F)})};
  EXPECT_THAT(values_of(softmax(counting({1, 1, 2}), options)), near({0.125, 0.25}));
}

TEST_F(Arrays, AClampedGate) {
  // So sharp a sigmoid is one where the gate is positive.
  const Tensor gated = swiglu_clamped(floats({3}, {9, 1, -9}), floats({3}, {-9, 0.5, 9}), 2, 100, 0.25);
  EXPECT_THAT(values_of(gated), near({-3.5, 0.75, 0}));
}

TEST_F(Arrays, Convolutions) {
  EXPECT_EQ(values_of(im2col(counting({1, 2, 2, 3}), {2, 2})),
            (Floats{1, 2, 4, 5, 7, 8, 10, 11, 2, 3, 5, 6, 8, 9, 11, 12}));
  EXPECT_EQ(values_of(convolve(counting({1, 2, 3, 4}), counting({2, 2, 2, 2}), {{2, 1, 1}, {1, 0, 2}})),
            (Floats{226, 248, 620, 656, 482, 536, 1516, 1616}));
  EXPECT_EQ(values_of(convolve_3d(counting({2, 3, 2, 2}), counting({4, 2, 2, 1}), 2)),
            (Floats{476, 512, 620, 656, 1116, 1216, 1516, 1616}));
  EXPECT_EQ(values_of(convolve_depthwise(counting({1, 2, 5}), counting({2, 3}), {{2, 1}})),
            (Floats{8, 20, 14, 72, 122, 86}));
  EXPECT_EQ(values_of(convolve_transposed(counting({1, 2, 3}), counting({2, 2, 3}), {{2, 1}})),
            (Floats{34, 76, 44, 96, 54, 49, 112, 65, 144, 81}));
  EXPECT_EQ(values_of(convolve_transposed(counting({1, 1, 2, 2}), counting({1, 1, 2, 2}), {{1}, {2}})),
            (Floats{1, 2, 2, 4, 6, 10, 10, 16, 9, 12, 12, 16}));
}

TEST_F(Arrays, Pools) {
  const Tensor x = counting({3, 3});
  const Steppings steps = {{2, 1}, {2, 1}};
  EXPECT_EQ(values_of(max_pool(-x, {2, 2}, steps)), (Floats{-1, -2, -4, -5}));
  EXPECT_EQ(values_of(average_pool(x, {2, 2}, steps)), (Floats{0.25, 1.25, 2.75, 7}));
  EXPECT_EQ(values_of(average_pool(x, {2, 2}, steps, false)), (Floats{1, 2.5, 5.5, 7}));
}

TEST_F(Arrays, Recurrences) {
  const auto keys = [&](const Floats& values) { return floats({1, 2, 1, 2}, values); };
  const Tensor q = keys({1, 0, 1, 1});
  const Tensor k = keys({1, 2, 3, 4});
  const Tensor v = floats({1, 2, 1, 1}, {2, 1});
  const Tensor decay = keys({0.5, 0.25, 0.5, 0.25});
  const Tensor state = floats({1, 1, 1, 2}, {4, 8});
  const auto both = [&](const Recurrent& result) {
    return values_of(concat({result.output.reshape({2}), result.state.reshape({2})}, 0));
  };
  EXPECT_THAT(both(gated_linear_attention(q, k, v, decay, state.transpose(), 2)), near({8, 21, 5, 5.5}));
  EXPECT_THAT(both(rwkv6(q, k, v, decay, counting({1, 2}), state.transpose())), near({6, 21, 5, 5.5}));
  EXPECT_THAT(both(rwkv7(q, k, v, decay, keys({1, 0, 1, 0}), keys({0, -1, 0, -1}), state)), near({4, 5.5, 5, 0.5}));
  EXPECT_THAT(both(gated_delta_net(q, k, v, log(decay), full({1, 2, 1}, 0.5), state)),
              near({0, 10 / std::sqrt(2.F), 4.5, 5.5}));
  const Tensor steps_of_two = full({1, 2, 1}, std::log(std::expm1(2.0)));
  EXPECT_THAT(both(ssm_scan(v, steps_of_two, log(floats({1, 2}, {0.5, 0.25})) / 2, k, q, state)),
              near({6, 19.5, 9, 10.5}));
  EXPECT_EQ(values_of(ssm_conv(counting({1, 2, 3}), counting({2, 2}))), (Floats{5, 32, 8, 39}));
  EXPECT_EQ(values_of(solve_triangular(floats({2, 2}, {2, 9, 3, 4}), floats({2, 1}, {4, 18}))), (Floats{2, 3}));
}

TEST_F(Arrays, OptimizerSteps) {
  const Tensor gradient = floats({2}, {3, -4});
  EXPECT_THAT(values_of(copy(sgd_step(counting({2}), gradient, floats({2}, {0.1, 0.2})))), near({0.68, 2.36}));
  const Tensor settings = floats({7}, {0.1, 0.9, 0.99, 1e-8, 0.2, 10, 100});
  EXPECT_THAT(values_of(copy(adamw_step(counting({2}), gradient, device.zeros({2}), device.zeros({2}), settings))),
              near({0.88, 2.06}));
}

}  // namespace
}  // namespace nybble
