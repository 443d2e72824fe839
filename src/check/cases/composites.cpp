// Operations that are a few others put together. What they test is how a device fuses and orders those.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

using Gate = Tensor (*)(const Tensor& gate, const Tensor& up);

void add_gate(Cases& cases, std::string_view operation, Gate gate) {
  cases.add_random(operation, 4, [=](Builder& b) {
    const Shape shape = b.shape();
    const Tensor halves = b.strided(shape.with(-1, 2 * shape[-1]), b.pick(kFloatTypes), {-4, 4});
    return gate(halves.slice(-1, 0, shape[-1]), halves.slice(-1, shape[-1], 2 * shape[-1]));
  });
}

void add_rotations(Cases& cases) {
  for (const Sectioning sectioning : {Sectioning::kConsecutive, Sectioning::kInterleaved, Sectioning::kRestarting}) {
    cases.add("rope", fmt::format("sectioning {}, both ways", static_cast<int>(sectioning)), [=](Builder& b) {
      const auto [values, magnitude] = rope_frequencies(
          32, {.scale = 0.25F, .yarn = {1, 64}, .sections = {12, 10, 10, 0}, .sectioning = sectioning});
      const Rotation angles = rotation(b.indices({4, 7}, 16), b.array_of({4, 32}, values), magnitude);
      const Tensor x = b.input({7, 3, 64});
      return Tensors{rope(x, angles, Pairing::kHalves), rope(x, inverse(angles), Pairing::kHalves)};
    });
  }
}

}  // namespace

void add_composite_cases(Cases& cases) {
  add_gate(cases, "reglu", reglu);
  add_gate(cases, "geglu", geglu);
  add_gate(cases, "geglu_erf", geglu_erf);
  add_gate(cases, "geglu_quick", geglu_quick);
  add_gate(cases, "swiglu", swiglu);
  add_gate(cases, "swiglu_clamped",
           [](const Tensor& gate, const Tensor& up) { return swiglu_clamped(gate, up, 2, 1.702F, 1); });
  add_rotations(cases);
  cases.add_random("sum_of_outer", 8, [](Builder& b) {
    const int64_t count = b.between(1, 20);
    return sum_of_outer(
        b.strided({2, 4, count, b.between(1, 40)}),
        b.array({b.pick({1, 2}), b.pick({1, 2, 4}), count, 64}, b.pick({Type::F32, Type::F16, Type::Q4_0})));
  });
  cases.add_random("sgd_step", 3, [](Builder& b) {
    const Shape shape = b.shape();
    return sgd_step(b.strided(shape), b.input(shape), b.input_of({2}, {0.1F, 0.2F}));
  });
  cases.add_random("adamw_step", 3, [](Builder& b) {
    const Shape shape = b.shape();
    const Tensor mean = copy(b.input(shape));
    const Tensor mean_square = copy(b.input(shape, Type::F32, {0, 1}));
    return adamw_step(b.strided(shape), b.input(shape), mean, mean_square,
                      b.input_of({7}, {0.1F, 0.9F, 0.99F, 1e-8F, 0.2F, 2, 3}));
  });
}

}  // namespace nybble::check
