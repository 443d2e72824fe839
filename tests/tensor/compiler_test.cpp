// Which steps a graph becomes, where their values lie, and what waits for what.
#include <sstream>

#include "tensor/support.h"

namespace nybble {
namespace {

using Steps = std::vector<std::string>;

Kernel nothing() {
  return {[](const Memory& /*memory*/, std::byte* /*scratch*/) {}};
}

/// On a device that takes every step that it is offered.
class Compiler : public testing::Test {
 protected:
  Steps steps(const std::vector<Tensor>& outputs, const CompileOptions& options = {}) const {
    std::istringstream lines(compile(device, outputs, options).describe());
    Steps names;
    for (std::string line; std::getline(lines, line);) {
      const size_t start = line.find(": ") + 2;
      names.push_back(line.substr(start, line.find(" ->") - start));
    }
    return names;
  }
  Tensor project(const Tensor& in) const { return linear(in, device.weight({64, 64}, Type::Q8_0)); }
  Tensor normalized() const { return rms_norm(x, device.zeros({64})); }
  Tensor turned(const Tensor& y) const { return rope(y.reshape({2, 2, 32}), angles).reshape({2, 64}); }

  std::function<bool(const Step&)> accepts = [](const Step& /*step*/) { return true; };
  Device device =
      device_that([this](const Step& step) { return accepts(step) ? std::optional(nothing()) : std::nullopt; });
  Tensor x = input({2, 64});
  Tensor rows = input({2}, Type::I32);
  Rotation angles = {input({2, 16}), input({2, 16})};
};

TEST_F(Compiler, FusesAGatedFeedForwardIntoTwoSteps) {
  const Tensor in = normalized();
  const Tensor y = x + project(silu(project(in)) * project(in));
  EXPECT_EQ(steps({y}), (Steps{"rms_norm > linear+silu+gate", "linear+residual"}));
  EXPECT_EQ(steps({y}, {.fuse = false}).size(), 8);
}

TEST_F(Compiler, FusesQueryKeyAndValueIntoOneStep) {
  const Tensor in = normalized();
  const Tensor query = turned(project(in));
  const Tensor keys = set_rows(device.zeros({8, 64}, Type::F16), rows, turned(project(in)));
  const Tensor values = set_rows(device.zeros({8, 64}, Type::F16), rows, project(in));
  EXPECT_EQ(steps({query, keys, values}), (Steps{"rms_norm > linear+rope | linear+rope+set_rows | linear+set_rows"}));
}

TEST_F(Compiler, FusesNormsOfHeadsAndQuantizedCaches) {
  const Tensor heads = rms_norm(project(x).reshape({2, 2, 32}), device.zeros({32}));
  const Tensor keys = set_rows(device.zeros({8, 64}, Type::Q8_0), rows, turned(heads));
  EXPECT_EQ(steps({keys}), (Steps{"linear+rms_norm+rope+set_rows"}));
  EXPECT_EQ(steps({project(rms_norm(project(x)))}), (Steps{"linear", "rms_norm > linear"}));
}

/// Four experts, of which each token uses two.
class Experts : public Compiler {
 protected:
  Tensor each(const Tensor& ids) const {
    const auto product = [&](const Tensor& y) { return expert_linear(y, device.weight({4, 64, 64}, Type::Q8_0), ids); };
    const Tensor tokens = in.reshape({2, 1, 64});
    return product(swiglu(product(tokens), product(tokens)));
  }
  static Tensor picked(const Tensor& from, const Tensor& ids) { return get_rows(from.reshape({2, 4, 1}), ids); }
  Tensor mixed(const Tensor& ids, const Tensor& shares) const { return sum(each(ids) * shares, 1).reshape({2, 64}); }

  Tensor in = normalized();
  Tensor scores = linear(in, device.zeros({4, 64}));
  Tensor odds = softmax(scores);
  Tensor ids = top_k(odds, 2);
};

TEST_F(Experts, BecomeOneStep) {
  const Tensor shares = picked(odds, ids);
  EXPECT_EQ(steps({x + mixed(ids, shares / sum(shares, 1))}), (Steps{"rms_norm > router > experts+residual"}));
  EXPECT_EQ(steps({mixed(ids, shares)}), (Steps{"rms_norm > router > experts"}));
  const Tensor best = top_k(scores, 2);
  EXPECT_EQ(steps({mixed(best, softmax(picked(scores, best).reshape({2, 2})).reshape({2, 2, 1}))}).size(), 1);
}

TEST_F(Experts, MayBeSortedAndAddedOneByOne) {
  const Tensor first = argsort(odds, Direction::kDescending).slice(1, 0, 2);
  const Tensor shares = picked(odds, first).reshape({2, 2});
  const Tensor parts = each(first) * (shares / clamp(sum(shares, -1), 6e-5F, 1e9F)).reshape({2, 2, 1});
  const auto part = [&](int slot) { return parts.as_strided({2, 64}, {0, 0, 512, 4}, slot * int64_t{256}); };
  const Tensor left = part(0);
  EXPECT_EQ(steps({left + part(1)}), (Steps{"rms_norm > router > experts"}));
  EXPECT_GT(steps({left + part(0)}).size(), 1);
}

TEST_F(Experts, LeaveWhatIsNeededElsewhere) {
  const Tensor y = mixed(ids, picked(odds, ids));
  EXPECT_EQ(steps({y, in}), (Steps{"rms_norm", "router > experts"}));
  EXPECT_EQ(steps({y, scores}), (Steps{"rms_norm", "linear", "experts"}));
  EXPECT_GT(steps({y, ids}).size(), 3);
}

TEST_F(Experts, AreNotFusedIfTheyMeanSomethingElse) {
  const Tensor worst = argsort(odds).slice(1, 0, 2);
  const Tensor later = argsort(odds, Direction::kDescending).slice(1, 1, 3);
  const Tensor shares = picked(odds, ids);
  for (const Tensor& y :
       {mixed(worst, picked(odds, worst)), mixed(later, picked(odds, later)), mixed(ids, picked(scores, ids)),
        mixed(ids, shares / sum(shares, 0)), mixed(ids, shares / clamp(sum(shares, 1), 0.9F, 9))})
    EXPECT_THAT(steps({y}), testing::Contains("expert_linear"));
}

TEST_F(Compiler, OffersLessWhenTheDeviceDeclines) {
  accepts = [](const Step& step) { return step.operation.name().find("+rope") == std::string::npos; };
  EXPECT_EQ(steps({turned(project(normalized()))}), (Steps{"rms_norm > linear", "rope"}));
}

TEST_F(Compiler, NamesWhatTheDeviceLacks) {
  accepts = [](const Step& /*step*/) { return false; };
  EXPECT_THROW(compile(device, {exp(x)}), Unsupported);
  EXPECT_ERROR(compile(device, {exp(x)}), "the device custom cannot run exp(F32[2, 64]) -> F32[2, 64]");
}

TEST_F(Compiler, KeepsAValueThatIsNeededElsewhere) {
  const Tensor y = exp(x);
  EXPECT_EQ(steps({tanh(y)}), (Steps{"exp+tanh"}));
  EXPECT_EQ(steps({tanh(y), y}), (Steps{"exp", "tanh"}));
  EXPECT_EQ(steps({y * y}), (Steps{"exp", "multiply"}));
  const Tensor in = normalized();
  EXPECT_EQ(steps({project(in), in}), (Steps{"rms_norm", "linear"}));
}

TEST_F(Compiler, KeepsARoundingAndDoesNotRepeatWork) {
  EXPECT_EQ(steps({cast(cast(exp(x), Type::F16), Type::F32)}), (Steps{"exp", "copy"}));
  EXPECT_EQ(steps({exp(input({64})) + x}), (Steps{"exp", "add"}));
}

TEST_F(Compiler, DoesNotMoveAReadPastAWrite) {
  const Tensor state = device.zeros({2, 64});
  const Tensor before = exp(state);
  const Tensor written = assign(state, x);
  EXPECT_EQ(steps({tanh(before), written}), (Steps{"exp", "copy", "tanh"}));
}

TEST_F(Compiler, DoesNotLetAKernelReadWhatItWrites) {
  const Tensor state = device.zeros({2, 64});
  EXPECT_EQ(steps({set_rows(state, rows, project(state))}).size(), 2);
  const Tensor square = device.zeros({8, 8});
  EXPECT_EQ(steps({assign(square, exp(square.transpose()))}), (Steps{"exp", "copy"}));
}

TEST_F(Compiler, UpdatesElementsWhereTheyLie) {
  const Tensor state = device.zeros({2, 64});
  EXPECT_EQ(steps({assign(state, (x - state) * x + state)}), (Steps{"subtract+multiply+add"}));
  EXPECT_EQ(steps({assign(state, x + state.slice(0, 0, 1))}), (Steps{"add", "copy"}));
}

TEST_F(Compiler, DoesNotTreatAWrittenGainAsAConstant) {
  const Tensor gain = assign(device.zeros({64}), input({64}));
  EXPECT_EQ(steps({rms_norm(x, gain)}), (Steps{"copy", "rms_norm", "multiply"}));
}

TEST_F(Compiler, UsesMemoryAgain) {
  constexpr int64_t kBytes = 4096;
  Tensor y = input({kBytes / 4});
  for (int i = 0; i < 50; ++i) y = rms_norm(y);
  // The input, the result, and two values between.
  EXPECT_EQ(compile(device, {y}).workspace_bytes(), 4 * kBytes);
}

TEST_F(Compiler, FindsOnlyTrueDependencies) {
  const Tensor a = exp(x);
  const Tensor b = sin(x);
  const Tensor sum = a + b;
  EXPECT_EQ(compile(device, {a, b, sum, sum * a}).describe(),
            "0: exp -> F32[2, 64]\n"
            "1: sin -> F32[2, 64]\n"
            "2: add -> F32[2, 64] (after 0, 1)\n"
            "3: multiply -> F32[2, 64] (after 2)\n");
}

TEST_F(Compiler, OrdersWritesByTheirBytes) {
  const Tensor table = device.zeros({4, 64});
  std::vector<Tensor> writes;
  for (const int first : {0, 2, 1}) writes.push_back(assign(table.slice(0, first, first + 2), x));
  EXPECT_EQ(compile(device, writes).describe(),
            "0: copy -> F32[2, 64]\n"
            "1: copy -> F32[2, 64]\n"
            "2: copy -> F32[2, 64] (after 0, 1)\n");
}

}  // namespace
}  // namespace nybble
