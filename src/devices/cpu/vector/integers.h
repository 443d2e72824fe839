#pragma once

#include <cstddef>
#include <cstdint>

#include "devices/cpu/fetch.h"
#include "nybble/type.h"

namespace nybble::cpu {

/// The columns that a product takes at a time: whole blocks of every format.
inline constexpr int kSlab = 256;

/// How tokens are quantized for a format's products, and how those are summed.
struct Recipe {
  /// The columns that share a token's scale: 256 where the format's blocks are that long, else 32. A span of 256 is
  /// summed exactly, with its groups' scales as integers.
  int span = 0;
  int group = 0;  ///< The columns that share a weight's scale and offset: 16 or 32.
  int run = 0;    ///< The columns that are summed before that scale is applied: a group or half of one.
  /// What is added to each weight's value to make its byte. A run's sum starts at minus this times its inputs.
  int zero = 0;
  bool has_offsets = false;  ///< Whether each group of weights has an offset, which multiplies the sum of its inputs.
  bool is_narrow = false;    ///< Whether a run is summed in two 16-bit halves, which its values cannot overflow.
  bool is_crossed = false;   ///< Whether tokens are made ready for crossed.h.

  bool operator==(const Recipe&) const = default;
};

/// Up to kSlab columns of one token.
struct alignas(64) TokenSlab {
  /// Where a span is the whole slab.
  struct Long {
    float scale;
    int32_t reach;             ///< For kernels with 16-bit sums: how large a group's can be, if no weight is over one.
    int16_t sums[kSlab / 16];  ///< For each group.
  };
  struct Short {
    float scales[kSlab / 32];
    float scaled_sums[kSlab / 32];
  };

  int8_t values[kSlab];        ///< From -127 to 127, or if crossed from -128 to 112.
  int32_t starts[kSlab / 16];  ///< For each run.
  union {
    Long whole;
    Short spans;
  };
};

/// y[token][row] += the products of a slab of one packed panel with the same slab of some tokens. Each result is the
/// same sequence of operations, however many tokens there are.
struct IntegerProduct {
  const std::byte* panel;
  int depth;
  const TokenSlab* x;
  int64_t tokens;
  float* y;
  int64_t y_stride;
  bool continues;             ///< If not, y counts as zero.
  Ahead wanted;               ///< What the caller will combine with y. An element is a token.
  const std::byte* upcoming;  ///< As many bytes as the slab has, to fetch meanwhile: any address, or null.
  bool has_amx;
};

struct FormatKernel {
  Recipe recipe;
  void (*multiply)(const IntegerProduct& product) = nullptr;
};

struct IntegerKernels {
  int panel_rows;
  FormatKernel (*for_format)(Type type);
  /// Takes up to kSlab floats, in whole spans.
  void (*quantize)(const Recipe& recipe, const float* x, int count, TokenSlab& slab);
};

}  // namespace nybble::cpu
