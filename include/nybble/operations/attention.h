#pragma once

#include <optional>

#include "nybble/tensor.h"

namespace nybble {

/// The angles by which `rope` turns each token's pairs: two F32 tensors [tokens, pairs]. One serves every layer.
struct Rotation {
  Tensor cos;
  Tensor sin;
};

/// The angles `positions` [tokens] times `frequencies` [pairs], with their sines and cosines times `magnitude`.
/// Linear, Llama 3 and YaRN scaling are choices of frequencies and magnitude: see `rope_frequencies`. With positions
/// [sections, tokens] and frequencies [sections, pairs], the sections' angles add up.
Rotation rotation(const Tensor& positions, const Tensor& frequencies, float magnitude = 1);

/// The opposite angles, with the same magnitude.
Rotation inverse(const Rotation& rotation);

enum class Pairing : uint8_t {
  kAdjacent,  ///< Elements 2i and 2i + 1.
  kHalves,    ///< Elements i and i + pairs, as in GPT-NeoX.
};

/// Rotary position embedding of F32 x [..., tokens, heads, size]. Elements past the pairs are unchanged.
Tensor rope(const Tensor& x, const Rotation& rotation, Pairing pairing = Pairing::kAdjacent);

/// A cache that is shared out in pages: key j of token t is row pages[sequences[t], j / size] * size + j % size.
struct Paging {
  Tensor pages;      ///< I32 [sequences, most pages]
  Tensor sequences;  ///< I32 [tokens]. It is fastest when each sequence's tokens are consecutive.
  int size = 64;     ///< A power of two, at least 64.
};

struct AttentionOptions {
  std::optional<float> scale;  ///< One over the root of the head size, unless given.

  // Which keys a token sees: all of them, unless these narrow it. A token that sees none gets zeros.
  Tensor positions;    ///< I32 [tokens]: keys up to and including this one. Paging needs it.
  int64_t window = 0;  ///< If positive, only the last so many of those.
  Tensor mask;         ///< F16 or F32 [..., heads, tokens, keys], added to the scores. Leading axes repeat as needed.

  std::optional<Paging> paging;
  float soft_cap = 0;  ///< If positive, a scaled score s becomes cap * tanh(s / cap).
  float max_bias = 0;  ///< If positive, ALiBi: the mask is multiplied by each head's slope.
  Tensor sinks;        ///< F32 [heads]: one more score for each head, whose value is zero.
};

/// softmax(query . key * scale) . value, without ever storing the scores. `query` is F32 [batch, tokens, heads, size];
/// `key` and `value` are [batch, keys, key heads, size] and may differ in size; the batch axis is optional.
/// Consecutive heads share a key head. The result is F32 [batch, tokens, heads, value size].
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options = {});

}  // namespace nybble
