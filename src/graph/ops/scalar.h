// The table of scalar functions behind every element-wise operation.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace nybble {

enum class Function : uint8_t {
  // clang-format off
  kAdd, kSubtract, kMultiply, kDivide, kMultiplyClamped,
  kNegate, kScale, kClamp, kAbs, kSign, kStep, kFloor, kCeil, kRound, kTrunc,
  kSquare, kSqrt, kExp, kExpm1, kLog, kSin, kCos, kTanh,
  kRelu, kLeakyRelu, kElu, kSigmoid, kHardSigmoid, kHardSwish, kSoftplus, kSilu, kGelu, kGeluErf, kXielu,
  // clang-format on
};

inline constexpr auto kFunctionNames = std::to_array<std::string_view>({
    // clang-format off
    "add", "subtract", "multiply", "divide", "multiply_clamped",
    "negate", "scale", "clamp", "abs", "sign", "step", "floor", "ceil", "round", "trunc",
    "square", "sqrt", "exp", "expm1", "log", "sin", "cos", "tanh",
    "relu", "leaky_relu", "elu", "sigmoid", "hard_sigmoid", "hard_swish", "softplus", "silu", "gelu", "gelu_erf", "xielu",
    // clang-format on
});

/// A function and its constants, in the order in which the public operation takes them.
struct Scalar {
  Function function = Function::kAdd;
  std::array<float, 4> constants{};

  std::string_view name() const { return kFunctionNames[static_cast<size_t>(function)]; }

  /// Only the functions before kNegate use `y`.
  template <class T>
  constexpr T operator()(T x, T y = 0) const {
    const auto sigmoid = [](T z) {
#ifdef __CUDA_ARCH__
      return __fdividef(1, 1 + __expf(-z));  // A third of the instructions, and good to a few parts in ten million.
#else
      return 1 / (1 + std::exp(-z));
#endif
    };
    const auto clamp = [](T z, T low, T high) { return z < low ? low : (z > high ? high : z); };
    const T a = constants[0];
    const T b = constants[1];
    switch (function) {
      case Function::kAdd: return x + y;
      case Function::kSubtract: return x - y;
      case Function::kMultiply: return x * y;
      case Function::kDivide: return x / y;
      case Function::kMultiplyClamped: return x * (clamp(y, -a, a) + b);
      case Function::kNegate: return -x;
      case Function::kScale: return x * a + b;
      case Function::kClamp: return clamp(x, a, b);
      case Function::kAbs: return std::abs(x);
      case Function::kSign: return T(x > 0) - T(x < 0);
      case Function::kStep: return T(x > 0);
      case Function::kFloor: return std::floor(x);
      case Function::kCeil: return std::ceil(x);
      case Function::kRound: return std::round(x);
      case Function::kTrunc: return std::trunc(x);
      case Function::kSquare: return x * x;
      case Function::kSqrt: return std::sqrt(x);
      case Function::kExp: return std::exp(x);
      case Function::kExpm1: return std::expm1(x);
      case Function::kLog: return std::log(x);
      case Function::kSin: return std::sin(x);
      case Function::kCos: return std::cos(x);
      case Function::kTanh: return std::tanh(x);
      case Function::kRelu: return x < 0 ? 0 : x;
      case Function::kLeakyRelu: return x < 0 ? a * x : x;
      case Function::kElu: return x > 0 ? x : std::expm1(x);
      case Function::kSigmoid: return sigmoid(x);
      case Function::kHardSigmoid: return clamp((x + 3) / 6, 0, 1);
      case Function::kHardSwish: return x * clamp((x + 3) / 6, 0, 1);
      case Function::kSoftplus: return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
      case Function::kSilu: return x * sigmoid(a * x);
      // (1 + tanh(z)) / 2 is sigmoid(2z), which keeps its precision where it is small.
      case Function::kGelu:
        return x * sigmoid(T(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi) * x * (1 + T(0.044715) * x * x));
      case Function::kGeluErf: return x / 2 * std::erfc(x * T(-1 / std::numbers::sqrt2));
      case Function::kXielu:
        return constants[2] * x + (x > 0 ? b * x * x : a * (std::expm1(x < constants[3] ? x : T(constants[3])) - x));
    }
    return x;
  }
};

}  // namespace nybble
