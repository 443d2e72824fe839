#pragma once

#include "devices/cpu/machine.h"
#include "graph/memory.h"
#include "graph/ops/rope.h"

namespace nybble::cpu {

/// A Rope with the addresses of its angles.
class Rotator {
 public:
  Rotator(const Rope& rope, const Memory& memory)
      : cos_(memory[rope.rotation.cos].as<const float>()),
        sin_(memory[rope.rotation.sin].as<const float>()),
        pairs_(rope.pairs()),
        head_size_(rope.head_size()),
        halves_(rope.pairing == Pairing::kHalves) {}

  /// Turns `count` floats in place, which are whole heads of one token.
  void turn(const Machine& machine, int64_t token, float* heads, int64_t count) const {
    for (int64_t first = 0; first < count; first += head_size_)
      machine.rows.rotate(heads + first, cos_ + token * pairs_, sin_ + token * pairs_, pairs_, halves_);
  }

 private:
  const float* cos_;
  const float* sin_;
  int64_t pairs_;
  int64_t head_size_;
  bool halves_;
};

}  // namespace nybble::cpu
