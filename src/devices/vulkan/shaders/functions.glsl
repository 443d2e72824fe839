// The scalar functions of graph/ops/scalar.h. Vulkan promises too little of sin, cos and tanh, and lacks some others.

float expm1(float x) {
  if (abs(x) >= 0.35) return exp(x) - 1;
  return x + x * x * (1. / 2 + x * (1. / 6 + x * (1. / 24 + x * (1. / 120 + x * (1. / 720 + x / 5040)))));
}

/// For x from 0 to 1: twice the series of atanh(x / (2 + x)).
float log1p(float x) {
  const float s = x / (2 + x);
  const float t = s * s;
  return 2 * s * (1 + t * (1. / 3 + t * (1. / 5 + t * (1. / 7 + t * (1. / 9 + t * (1. / 11 + t / 13))))));
}

// These comparisons let NaN through, which min and max need not.
float held(float x, float low, float high) { return x < low ? low : (x > high ? high : x); }
float softplus(float x) { return (x > 0 ? x : 0) + log1p(exp(-abs(x))); }
float sigmoid(float x) { return x < -87 ? 0 : 1 / (1 + exp(-x)); }

float accurate_tanh(float x) {
  const float grown = expm1(2 * held(x, -10, 10));
  return grown / (grown + 2);
}

/// Formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
float erfc(float x) {
  const float t = 1 / (1 + 0.3275911 * abs(x));
  const float tail =
      t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-x * x);
  return x < 0 ? 2 - tail : tail;
}

/// 64 of the binary digits of 1 / (2 pi), after as many zeros.
uint64_t digits_of_a_turn(uint word) {
  return word == 0 ? 0ul
                   : (word == 1 ? 0x28be60db9391054aul : (word == 2 ? 0x7f09d5f47d4d3770ul : 0x36d8a5664f10e410ul));
}

/// sin(x + quarters * pi / 2). Whole turns are dropped in integers, so that a late position's angle loses nothing.
float sine(float x, uint quarters) {
  const uint bits = floatBitsToUint(x);
  const uint exponent = bits >> 23 & 0xffu;
  if (exponent == 255) return uintBitsToFloat(0x7fc00000u);
  if (abs(x) > 0.785) {
    const uint first = exponent - 86;
    const uint64_t digits =
        digits_of_a_turn(first / 64) << (first % 64) | digits_of_a_turn(first / 64 + 1) >> 1 >> (63 - first % 64);
    const uint64_t forward = digits * (bits & 0x7fffffu | 0x800000u);
    const uint64_t turns = x < 0 ? 0ul - forward : forward;
    quarters += uint((turns + (1ul << 61)) >> 62);
    x = float(int64_t(turns << 2)) * (1.57079632679 / 18446744073709551616.0);
  }
  const float t = x * x;
  const float value = quarters % 2 == 0
                          ? x + x * t * (-1. / 6 + t * (1. / 120 + t * (-1. / 5040 + t / 362880)))
                          : 1 + t * (-1. / 2 + t * (1. / 24 + t * (-1. / 720 + t * (1. / 40320 - t / 3628800))));
  return (quarters & 2) == 0 ? value : -value;
}

float apply_function(uint function, vec4 constants, float x, float y) {
  const float a = constants.x;
  const float b = constants.y;
  switch (function) {
    case Function_kAdd: return x + y;
    case Function_kSubtract: return x - y;
    case Function_kMultiply: return x * y;
    case Function_kDivide: return x / y;
    case Function_kMultiplyClamped: return x * (held(y, -a, a) + b);
    case Function_kNegate: return -x;
    case Function_kScale: return x * a + b;
    case Function_kClamp: return held(x, a, b);
    case Function_kAbs: return abs(x);
    case Function_kSign: return float(x > 0) - float(x < 0);
    case Function_kStep: return float(x > 0);
    case Function_kFloor: return floor(x);
    case Function_kCeil: return ceil(x);
    case Function_kRound: return trunc(x) + (abs(x - trunc(x)) >= 0.5 ? sign(x) : 0);
    case Function_kTrunc: return trunc(x);
    case Function_kSquare: return x * x;
    case Function_kSqrt: return sqrt(x);
    case Function_kExp: return exp(x);
    case Function_kExpm1: return expm1(x);
    case Function_kLog: return log(x);
    case Function_kSin:
    case Function_kCos: return sine(x, uint(function == Function_kCos));
    case Function_kTanh: return accurate_tanh(x);
    case Function_kRelu: return x < 0 ? 0 : x;
    case Function_kLeakyRelu: return x < 0 ? a * x : x;
    case Function_kElu: return x > 0 ? x : expm1(x);
    case Function_kSigmoid: return sigmoid(x);
    case Function_kHardSigmoid: return held((x + 3) / 6, 0, 1);
    case Function_kHardSwish: return x * held((x + 3) / 6, 0, 1);
    case Function_kSoftplus: return softplus(x);
    case Function_kSilu: return x * sigmoid(a * x);
    case Function_kGelu: return x * sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x));
    case Function_kGeluErf: return x / 2 * erfc(x * -0.70710678119);
    case Function_kXielu: return constants.z * x + (x > 0 ? b * x * x : a * (expm1(min(x, constants.w)) - x));
  }
  return uintBitsToFloat(0x7fc00000u);
}

/// See graph/ops/alibi.h.
float alibi_slope(float max_bias, uint head, uint heads) {
  if (max_bias <= 0) return 1;
  const uint whole = 1u << findMSB(heads);
  return exp2(-max_bias * (head < whole ? float(head + 1) : float(head - whole) + 0.5) / float(whole));
}
