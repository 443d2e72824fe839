#include "graph/ops/rope.h"

#include "graph/float64.h"
#include "graph/node.h"
#include "nybble/operations/copies.h"
#include "nybble/operations/elementwise.h"

namespace nybble {

Rotation rotation(const Tensor& positions, const Tensor& frequencies, float magnitude) {
  const Shape& at = positions.shape();
  const Shape& by = frequencies.shape();
  require((at.rank() == 1 || at.rank() == 2) && by.rank() == at.rank() && at[-2] == by[-2] && at[-2] > 0,
          "rotation: positions and frequencies are vectors, or a row of each for every section, not {} and {}",
          positions, frequencies);
  const auto angles = [&](int64_t section) {
    const auto row = [&](const Tensor& all) { return at.rank() == 1 ? all : all.slice(0, section, section + 1); };
    return cast(row(frequencies), Type::F32) * row(positions).reshape({-1, 1});
  };
  // Each of the two has its own angles, so that it fuses into one pass.
  const auto wave = [&](Tensor (*function)(const Tensor&)) {
    Tensor sum = angles(0);
    for (int64_t section = 1; section < at[-2]; ++section) sum = sum + angles(section);
    return magnitude == 1 ? function(sum) : function(sum) * magnitude;
  };
  return {wave(cos), wave(sin)};
}

Rotation inverse(const Rotation& rotation) { return {rotation.cos, -rotation.sin}; }

Tensor rope(const Tensor& x, const Rotation& rotation, Pairing pairing) {
  const Shape& angles = rotation.cos.shape();
  require(x.type() == Type::F32 && x.shape().rank() >= 3, "rope: takes F32 [..., tokens, heads, size], not {}", x);
  require(rotation.cos.type() == Type::F32 && rotation.sin.type() == Type::F32 && angles == rotation.sin.shape() &&
              angles.rank() == 2 && angles[0] == x.shape()[-3] && 2 * angles[1] <= x.shape()[-1],
          "rope: the cosines {} and sines {} are not F32 [tokens, pairs] for {}", rotation.cos, rotation.sin, x);
  return computed(Operation(Rope{x, {contiguous(rotation.cos), contiguous(rotation.sin)}, pairing}), Type::F32,
                  x.shape());
}

void Rope::define(const Memory& memory, const Operand& result) const {
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const float64::Row cos = float64::read_row(memory[rotation.cos], {0, 0, at[1]});
    const float64::Row sin = float64::read_row(memory[rotation.sin], {0, 0, at[1]});
    float64::Row row = float64::read_row(memory[x], at);
    for (int64_t i = 0; i < pairs(); ++i) {
      double& a = row[pairing == Pairing::kAdjacent ? 2 * i : i];
      double& b = row[pairing == Pairing::kAdjacent ? 2 * i + 1 : i + pairs()];
      std::tie(a, b) = std::pair(a * cos[i] - b * sin[i], a * sin[i] + b * cos[i]);
    }
    return row;
  });
}

}  // namespace nybble
