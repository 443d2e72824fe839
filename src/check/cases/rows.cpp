// Operations on one row at a time: the norms and RoPE.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

using Normalize = Tensor (*)(const Tensor& x, const Tensor& gain, const Tensor& bias);

void add_norm(Cases& cases, std::string_view operation, Normalize norm) {
  for (const int64_t width : {3, 8, 45, 64, 128, 576, 1025, 2880, 4096, 14336, 70001}) {
    cases.add(operation, fmt::format("width {}", width), [=](Builder& b) {
      const Tensor x = b.input({width < 1000 ? 67 : 3, width}, Type::F32, {-2, 3});
      return Tensors{norm(x, {}, {}), norm(x, gain(b, width), b.array({width}))};
    });
  }
  cases.add_random(operation, 12, [=](Builder& b) {
    const Shape shape = b.shape().with(-1, b.between(8, 300));
    return norm(b.strided(shape), b.strided({shape[-1]}, b.pick(kFloatTypes)), {});
  });
  cases.add(operation, "zeros", [=](Builder& b) { return norm(b.input_of({2, 64}, {0}), {}, {}); });
  cases.add(operation, "values near epsilon",
            [=](Builder& b) { return norm(b.input({2, 64}, Type::F32, {-3e-3F, 3e-3F}), {}, {}); });
  cases.add(operation, "a gain for each head",
            [=](Builder& b) { return norm(b.input({5, 4, 64}), b.array({4, 64}), {}); });
}

void add_rope(Cases& cases, Pairing pairing, std::string_view kind) {
  const auto add = [&](const Shape& shape, int64_t pairs) {
    cases.add("rope", fmt::format("{} {} with {} pairs", kind, shape, pairs),
              [=](Builder& b) { return rope(b.input(shape), random_rotation(b, shape[-3], pairs), pairing); });
  };
  add({1, 32, 128}, 64);
  add({33, 9, 64}, 32);
  add({2, 7, 3, 80}, 10);
  add({5, 2, 96}, 16);
  add({4, 3, 45}, 7);
  add({3, 2, 44}, 12);
  for (const Order order : kOrders) {
    cases.add("rope", fmt::format("{} {}", kind, name(order)), [=](Builder& b) {
      const Shape shape = {b.between(1, 3), b.between(1, 9), b.between(1, 5), 8 * b.between(1, 16)};
      return rope(b.array(shape, Type::F32, order), random_rotation(b, shape[1], shape[3] / b.pick({2, 4})), pairing);
    });
  }
}

}  // namespace

void add_row_cases(Cases& cases) {
  add_norm(cases, "rms_norm", [](const Tensor& x, const Tensor& gain, const Tensor&) { return rms_norm(x, gain); });
  add_norm(cases, "layer_norm",
           [](const Tensor& x, const Tensor& gain, const Tensor& bias) { return layer_norm(x, gain, bias); });
  cases.add("layer_norm", "a mean far from zero", [](Builder& b) {
    b.set_condition(100);  // The mean is a thousand times the spread, and is itself rounded.
    return layer_norm(b.input({3, 1000}, Type::F32, {999, 1001}));
  });
  add_rope(cases, Pairing::kAdjacent, "adjacent");
  add_rope(cases, Pairing::kHalves, "halves");
  cases.add("rope", "late positions", [](Builder& b) {
    // Powers of two keep the angles exact, which leaves only the sines and cosines to be wrong.
    const Rotation angles = rotation(b.indices({40}, 1 << 20), b.array_of({4}, {1, 0.25F, 0x1p-7F, 0x1p-15F}), 1.2F);
    return rope(b.input({40, 2, 8}), angles);
  });
}

}  // namespace nybble::check
