// The conformance harness has to notice each way in which a kernel can be wrong.
#include <cmath>

#include "check/check.h"
#include "tensor/support.h"

namespace nybble {
namespace {

/// Spoils a correct F32 result.
using Defect = std::function<void(std::span<float> result, const Operand& first_input)>;

struct Verdict {
  check::Tally tally;
  std::string log;
};

Verdict check_operation(const Device& device, const std::string& operation) {
  Verdict verdict;
  verdict.tally = check::check_device(device, {{operation}}, [&](std::string_view line) { verdict.log.append(line); });
  return verdict;
}

/// The reference, but for a defect in one operation.
Verdict check_with(const std::string& operation, const Defect& defect) {
  const auto lower = [&](const Step& step) {
    return Kernel{[&, step](const Memory& memory, std::byte* /*scratch*/) {
      const Operand result = memory[step.results[0]];
      step.operation.define(memory, result);
      if (step.operation.name() != operation || result.type != Type::F32) return;
      defect(std::span(result.as<float>(), step.results[0].shape().elements()), memory[step.operation.inputs()[0]]);
    }};
  };
  return check_operation(device_that(lower), operation);
}

void expect_noticed(const Defect& defect, const std::string& message) {
  const Verdict verdict = check_with("tanh", defect);
  EXPECT_GT(verdict.tally.failed, 0);
  EXPECT_THAT(verdict.log, testing::HasSubstr(message));
}

TEST(Harness, PassesASoundDevice) {
  const Verdict verdict = check_with("tanh", [](auto /*result*/, auto /*x*/) {});
  EXPECT_EQ(to_string(verdict.tally), "9 passed, 0 failed, 0 unsupported");
  EXPECT_EQ(verdict.log, "");
}

TEST(Harness, NoticesOneWrongElement) {
  expect_noticed([](auto result, auto /*x*/) { result.back() += 2e-4F; }, "1 of 2103 wrong, from [2, 700]");
}

TEST(Harness, NoticesASmallErrorEverywhere) {
  expect_noticed([](auto result, auto /*x*/) { std::ranges::for_each(result, [](float& y) { y *= 1.00003F; }); },
                 "allowed 1.00e-05");
}

TEST(Harness, NoticesNaN) {
  expect_noticed([](auto result, auto /*x*/) { result[0] = std::nanf(""); }, "got nan");
}

TEST(Harness, NoticesAReadPastAnInput) {
  expect_noticed([](auto result, const Operand& x) { result[0] += 0 * x.as<float>()[-1]; }, "nan");
}

TEST(Harness, NoticesAWritePastAResult) {
  expect_noticed([](auto result, auto /*x*/) { result.data()[result.size()] = 0; }, "0 bytes after F32[3, 701]");
}

TEST(Harness, NoticesBitsThatChangeFromRunToRun) {
  int runs = 0;
  expect_noticed([&](auto result, auto /*x*/) { result[0] *= ++runs % 2 == 0 ? 1 : 1.0000002F; }, "bits differ");
}

TEST(Harness, GoesOnAfterAnError) {
  const Verdict verdict = check_with("tanh", [](auto /*result*/, auto /*x*/) { fail("no tanh today"); });
  EXPECT_THAT(verdict.log, testing::HasSubstr("FAILED tanh: F32: fused: no tanh today"));
  EXPECT_EQ(verdict.tally.passed + verdict.tally.failed, 9);
}

TEST(Harness, CountsWhatIsUnsupportedAndRefusesUnknownNames) {
  const Device empty = device_that([](const Step& /*step*/) { return std::nullopt; });
  EXPECT_EQ(to_string(check_operation(empty, "tanh").tally), "0 passed, 0 failed, 9 unsupported");
  EXPECT_ERROR(check_operation(empty, "tan"), "there are no cases for 'tan'");
}

}  // namespace
}  // namespace nybble
