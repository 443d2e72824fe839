// Windows on the last two axes of contiguous F32 planes. A signal is a plane whose height is 1. No tensor is empty.
#pragma once

#include "graph/operation.h"
#include "graph/ops/slide.h"

namespace nybble {

/// Pooling and depthwise convolution: one number from the taps of each window that stand inside the plane. `x` is
/// [batch, channels, down.size, across.size] and the result is [batch, channels, down.places, across.places].
/// `ssm_conv` has thousands of channels, four taps and as little as one place.
struct Stencil {
  enum class Kind : uint8_t {
    kWeighted,    ///< The sum of their products with the channel's `weights`.
    kMax,         ///< Their `fmax`, starting from the lowest finite float.
    kMean,        ///< Their sum over the size of the window.
    kMeanInside,  ///< Their sum over their number, or zero.
  };

  Kind kind = Kind::kWeighted;
  Tensor x;
  Tensor weights;  ///< Contiguous F32 [channels, down.taps, across.taps], in some shape.
  Slide down;
  Slide across;

  std::string name() const;
  std::vector<Tensor> inputs() const { return {x, weights}; }
  void define(const Memory& memory, const Operand& result) const;
};

/// col2im: each element of the result [batch, channels, down.size, across.size] is the sum of the taps that stand on
/// it. `columns` is F32 [batch, channels, down.taps * across.taps, down.places * across.places], with any strides.
struct Fold {
  Tensor columns;
  Slide down;
  Slide across;

  /// The place at which `tap` stands on element `index`, or -1.
  static constexpr int64_t place_on(const Slide& slide, int64_t index, int64_t tap) {
    const int64_t distance = index - slide.at(0, tap);
    const int64_t place = distance / slide.stride;
    return distance >= 0 && place * slide.stride == distance && place < slide.places ? place : -1;
  }

  static std::string name() { return "col2im"; }
  std::vector<Tensor> inputs() const { return {columns}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
