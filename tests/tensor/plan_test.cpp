// Devices, and running plans on them.
#include <cstdlib>

#include "tensor/support.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// The whole program's allocations are counted, the library's included.
void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace nybble {
namespace {

using Plans = OnReference;

TEST(Devices, OpenByName) {
  EXPECT_EQ(Device("CPU").info().name, "cpu");
  EXPECT_NE(Device().info().name, "reference");
  EXPECT_EQ(list_devices().back().name, "reference");
  EXPECT_ERROR(Device("tpu"), "there is no device named 'tpu'; choose one of auto, ");
  EXPECT_ERROR(Device("cpu:1"), "there is no device cpu:1");
  EXPECT_ERROR(Device("cuda:99"), "cuda:99");
}

TEST(Devices, CountTheirMemory) {
  const Device device("cpu");
  const int64_t before = device.allocated_bytes();
  {
    const Tensor x = device.zeros({1024});
    EXPECT_EQ(device.allocated_bytes(), before + 4096);
  }
  EXPECT_EQ(device.allocated_bytes(), before);
  EXPECT_ERROR(device.zeros({int64_t{1} << 50}), "cpu is out of memory");
  EXPECT_ERROR(device.array({3}, Floats{1, 2}), "F32[3] takes 12 bytes, but 8 were given");
}

TEST_F(Plans, RunAgainWithOtherInputs) {
  const Tensor x = input({2});
  const Tensor y = x * counting({2});
  Plan plan = compile(device, {y, x});
  for (const float value : {3.0F, 5.0F}) {
    plan.run({{x, Floats{value, value}}});
    EXPECT_THAT(plan.result(y), testing::ElementsAre(value, 2 * value));
    EXPECT_THAT(plan.result(x), testing::ElementsAre(value, value));
  }
}

TEST_F(Plans, OutliveTheirTensorsAndDevice) {
  const Tensor x = input({1});
  Tensor y;
  Plan plan = [&] {
    const Device own("cpu");
    y = x + own.array({1}, Floats{2});
    return compile(own, {y});
  }();
  plan.run({{x, Floats{1}}});
  EXPECT_EQ(plan.result(y)[0], 3);
}

TEST_F(Plans, RefuseWrongUse) {
  const Tensor x = input({2}, Type::F32, "x");
  const Tensor y = exp(x);
  Plan plan = compile(device, {y});
  EXPECT_ERROR(plan.result(y), "the plan has not run");
  EXPECT_ERROR(plan.run(), "the input x F32[2] was not given");
  EXPECT_ERROR(plan.run({{x, Floats{1}}}), "takes 8 bytes, but was given 4 bytes of F32");
  EXPECT_ERROR(plan.run({{x, std::vector{1, 2}}}), "8 bytes of I32");
  plan.run({{x, Floats{1, 2}}});
  EXPECT_ERROR(plan.result(x), "is not among the values that this plan returns");
  EXPECT_ERROR(plan.result<int32_t>(y), "cannot be read as I32");
  EXPECT_ERROR(compile(Device("cpu"), {exp(counting({2}))}), "belongs to another device");
  EXPECT_ERROR(compile(Device("cpu"), {y}, {.workspace = make_workspace(device)}), "the workspace belongs to another");
}

TEST_F(Plans, HaveNoResultsAfterAFailedRun) {
  const Tensor index = input({1}, Type::I32);
  const Tensor row = get_rows(counting({2, 1}), index);
  Plan plan = compile(device, {row});
  plan.run({{index, std::vector{0}}});
  EXPECT_ERROR(plan.run({{index, std::vector{2}}}), "index 2 is outside");
  EXPECT_ERROR(plan.result(row), "has not run");
  plan.run({{index, std::vector{1}}});
  EXPECT_EQ(plan.result(row)[0], 2);
}

TEST_F(Plans, ShareAWorkspaceThatGrows) {
  const Tensor small = counting({2}) * 2;
  const Tensor large = counting({100000}) * 3;
  const int64_t before = device.allocated_bytes();
  const CompileOptions shared = {.workspace = make_workspace(device)};
  Plan first = compile(device, {small}, shared);
  first.run();
  Plan second = compile(device, {large}, shared);
  EXPECT_EQ(device.allocated_bytes() - before, second.workspace_bytes());
  second.run();
  EXPECT_ERROR(first.result(small), "its workspace has been used since");
  EXPECT_EQ(second.result(large).back(), 300000);
  first.run();
  EXPECT_THAT(first.result(small), testing::ElementsAre(2, 4));
}

TEST_F(Plans, AllocateNothingWhenTheyRun) {
  const Device cpu("cpu", {.threads = 2});
  const Tensor x = input({4, 64});
  const Tensor rows = input({4}, Type::I32);
  const Tensor hidden = silu(linear(rms_norm(x), cpu.weight({64, 64}, Type::Q8_0, Floats(64 * 64, 1))));
  const Tensor cache = set_rows(cpu.zeros({4, 64}, Type::F16), rows, hidden).reshape({4, 1, 64});
  const Tensor y = x + attention(x.reshape({4, 1, 64}), cache, cache, {.positions = rows}).reshape({4, 64});
  Plan plan = compile(cpu, {y});
  const Floats ones(4 * 64, 1);
  const std::array indices = {0, 1, 2, 3};
  plan.run({{x, ones}, {rows, indices}});
  const int64_t before = allocations;
  plan.run({{x, ones}, {rows, indices}});
  const float first = plan.result(y)[0];
  EXPECT_EQ(allocations - before, 0);
  EXPECT_NEAR(first, 65, 0.1);
}

TEST_F(Plans, TakeAChainOfAHundredThousandNodes) {
  Tensor y = counting({1});
  for (int i = 0; i < 100000; ++i) y = y + 1;
  EXPECT_EQ(values_of(y), Floats{100001});
}

}  // namespace
}  // namespace nybble
