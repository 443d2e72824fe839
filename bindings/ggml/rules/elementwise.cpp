// Element-wise operations and gates.
#include "rules/rule.h"

namespace nybble::ggml {
namespace {

template <Tensor (*function)(const Tensor&)>
Tensor unary(const Call& call) {
  return function(call.f32(0));
}

/// The host repeats the second operand as often as it fits, where we repeat only axes of size one.
template <class Function>
Tensor binary(const Call& call) {
  const Tensor a = call.f32(0);
  const Tensor b = call.f32(1);
  for (int axis = -kMaxRank; axis < 0; ++axis) {
    if (b.shape()[axis] != 1 && b.shape()[axis] != a.shape()[axis]) return Function()(a, repeat_to(b, call.shape()));
  }
  return Function()(a, b);
}

/// The gate and what it multiplies: two sources, or the halves of one.
std::pair<Tensor, Tensor> halves(const Call& call) {
  if (call[1]) return {call.f32(0), call.f32(1)};
  const Tensor both = call.f32(0);
  const int64_t width = call.shape()[-1];
  const Tensor first = both.slice(-1, 0, width);
  const Tensor second = both.slice(-1, width, 2 * width);
  return call.integer(1) != 0 ? std::pair(second, first) : std::pair(first, second);
}

template <Tensor (*activation)(const Tensor&)>
Tensor gate(const Call& call) {
  const auto [gated, up] = halves(call);
  return activation(gated) * up;
}

Tensor clamped_gate(const Call& call, float sharpness, float bias) {
  const auto [gated, up] = halves(call);
  return swiglu_clamped(gated, with_rank(up, gated.shape().rank()), call.real(3), sharpness, bias);
}

Tensor plain_silu(const Tensor& x) { return silu(x); }

constexpr Rule kRules[] = {
    {"ADD", 2, 0, binary<std::plus<>>},
    {"ADD1", 2, 0, binary<std::plus<>>},
    {"SUB", 2, 0, binary<std::minus<>>},
    {"MUL", 2, 0, binary<std::multiplies<>>},
    {"DIV", 2, 0, binary<std::divides<>>},

    {"SQR", 1, 0, unary<square>},
    {"SQRT", 1, 0, unary<sqrt>},
    {"LOG", 1, 0, unary<nybble::log>},
    {"SIN", 1, 0, unary<sin>},
    {"COS", 1, 0, unary<cos>},
    {"SCALE", 1, 2, [](const Call& call) { return scale(call.f32(0), call.real(0), call.real(1)); }},
    {"CLAMP", 1, 2, [](const Call& call) { return clamp(call.f32(0), call.real(0), call.real(1)); }},
    {"LEAKY_RELU", 1, 1, [](const Call& call) { return leaky_relu(call.f32(0), call.real(0)); }},

    // The first parameter of these is the number of the function.
    {"ABS", 1, 1, unary<abs>},
    {"SGN", 1, 1, unary<sign>},
    {"NEG", 1, 1, [](const Call& call) { return -call.f32(0); }},
    {"STEP", 1, 1, unary<step>},
    {"TANH", 1, 1, unary<tanh>},
    {"ELU", 1, 1, unary<elu>},
    {"RELU", 1, 1, unary<relu>},
    {"SIGMOID", 1, 1, unary<sigmoid>},
    {"GELU", 1, 1, unary<gelu>},
    {"GELU_ERF", 1, 1, unary<gelu_erf>},
    {"GELU_QUICK", 1, 1, unary<gelu_quick>},
    {"SILU", 1, 1, unary<plain_silu>},
    {"HARDSWISH", 1, 1, unary<hard_swish>},
    {"HARDSIGMOID", 1, 1, unary<hard_sigmoid>},
    {"EXP", 1, 1, unary<exp>},
    {"EXPM1", 1, 1, unary<expm1>},
    {"SOFTPLUS", 1, 1, unary<softplus>},
    {"FLOOR", 1, 1, unary<floor>},
    {"CEIL", 1, 1, unary<ceil>},
    {"ROUND", 1, 1, unary<round>},
    {"TRUNC", 1, 1, unary<trunc>},
    {"XIELU", 1, 5,
     [](const Call& call) { return xielu(call.f32(0), call.real(1), call.real(2), call.real(3), call.real(4)); }},

    {"REGLU", 2, 2, gate<relu>},
    {"GEGLU", 2, 2, gate<gelu>},
    {"GEGLU_ERF", 2, 2, gate<gelu_erf>},
    {"GEGLU_QUICK", 2, 2, gate<gelu_quick>},
    {"SWIGLU", 2, 2, gate<plain_silu>},
    {"SWIGLU_OAI", 2, 4, [](const Call& call) { return clamped_gate(call, call.real(2), 1); }},
    {"SWIGLU_CLAMP", 2, 4, [](const Call& call) { return clamped_gate(call, 1, 0); }},

    {"OPT_STEP_SGD", 3, 0,
     [](const Call& call) { return sgd_step(call.source(0), call.source(1), call.source(2, 1)); }},
    {"OPT_STEP_ADAMW", 5, 0,
     [](const Call& call) {
       return adamw_step(call.source(0), call.source(1), call.source(2), call.source(3), call.source(4, 1));
     }},
};

}  // namespace

std::span<const Rule> elementwise_rules() { return kRules; }

}  // namespace nybble::ggml
