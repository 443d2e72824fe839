#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "backend/backend.h"
#include "nybble/tensors.h"

namespace nybble {

using Floats = std::vector<float>;

inline auto near(const Floats& wanted) { return testing::Pointwise(testing::FloatNear(1e-5F), wanted); }

/// Expects a statement to throw an Error whose message contains `text`.
#define EXPECT_ERROR(statement, text) EXPECT_THAT(error_of([&] { statement; }), testing::HasSubstr(text))

inline std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

/// A device whose kernels the test supplies.
inline Device device_that(std::function<std::optional<Kernel>(const Step&)> lowers) {
  struct Custom final : Backend {
    explicit Custom(decltype(lowers) given) : Backend({.name = "custom"}, {}), lower_step(std::move(given)) {}
    std::optional<Kernel> lower(const Step& step) override { return lower_step(step); }
    decltype(lowers) lower_step;
  };
  // The public API opens only the registry's devices.
  Device device("reference");
  const_cast<std::shared_ptr<Backend>&>(device.backend()) = std::make_shared<Custom>(std::move(lowers));
  return device;
}

class OnReference : public testing::Test {
 protected:
  /// 1, 2, 3 and so on.
  Tensor counting(const Shape& shape) const {
    Floats values(shape.elements());
    std::iota(values.begin(), values.end(), 1.0F);
    return device.array(shape, values);
  }
  Tensor floats(const Shape& shape, const Floats& values) const { return device.array(shape, values); }
  Tensor integers(const Shape& shape, const std::vector<int32_t>& values) const { return device.array(shape, values); }

  template <class Element = float>
  std::vector<Element> values_of(const Tensor& tensor) const {
    Plan plan = compile(device, {tensor});
    plan.run();
    const std::span<const Element> result = plan.result<Element>(tensor);
    return {result.begin(), result.end()};
  }

  Device device{"reference"};
};

}  // namespace nybble
