#pragma once

#include "graph/operation.h"
#include "nybble/operations/recurrent.h"

namespace nybble {

/// The recurrent layers. In all of them each row s [key size] of a head's state runs through the tokens by itself, with
/// its own element v of the value, and its output is `scale` times (s . query) after the update. So a warp or a few
/// vector registers can hold a row from the first token to the last. Only the update differs.
///
/// Every tensor is F32 but `slots`, and none is empty. All may be strided along their leading axes, except that `state`
/// and `slots` are contiguous. The result is a vector: the outputs [sequences, tokens, heads, value size] and right
/// after them the states [snapshots, sequences, heads, value size, key size]. There are no more snapshots than tokens.
/// Key sizes are 16 to 256 in practice; Mamba 1 has thousands of heads whose value size is 1.
struct Recurrence : StateOptions {
  enum class Rule : uint8_t {
    kGated,      ///< s = s * decay + v key
    kRwkv6,      ///< The same, but the output is ((s + v bonus * key) . query) before the update.
    kRwkv7,      ///< s = s * decay + v key + (s . probe) eraser
    kSelective,  ///< With t = softplus(strength): s = s * exp(t decay) + t v key
    kDelta,      ///< s = s * exp(decay), then s += strength (v - s . key) key
  };

  Rule rule = Rule::kGated;
  Tensor query;     ///< [sequences, tokens, key heads, key size]
  Tensor key;       ///< Shaped like the query.
  Tensor value;     ///< [sequences, tokens, heads, value size]
  Tensor decay;     ///< [sequences, tokens, heads, 1 or key size]. It is 1 only in the last two rules.
  Tensor state;     ///< [sequences or slots, heads, value size, key size]
  Tensor strength;  ///< [sequences, tokens, heads, 1]
  Tensor bonus;     ///< [sequences, tokens, heads, key size], as are the next two.
  Tensor probe;
  Tensor eraser;
  float scale = 1;

  /// Which head of the queries and keys serves a head.
  static constexpr int64_t key_head(Rule update, int64_t head, int64_t heads, int64_t key_heads) {
    return update == Rule::kDelta ? head % key_heads : head / (heads / key_heads);
  }

  std::string name() const;
  std::vector<Tensor> inputs() const {
    return {query, key, value, decay, state, strength, bonus, probe, eraser, slots};
  }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
