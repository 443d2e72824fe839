// Layers that carry a state from token to token. They take F32, F16 or BF16 and give F32. Each head of each sequence
// has a matrix S [value size, key size]. Queries and keys are [sequences, tokens, heads, key size], values and outputs
// [sequences, tokens, heads, value size], and states [sequences, heads, value size, key size]. Below, q, k and v are
// one token's vectors, `v k'` is their outer product, and `S * d` multiplies each row of S by d, element by element.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// Two views of one piece of memory, in which the state follows the output.
struct Recurrent {
  Tensor output;
  Tensor state;  ///< After the last token.
};

struct StateOptions {
  Tensor slots;           ///< I32 [sequences]: which of the given states each starts from. A bad one fails the run.
  int64_t snapshots = 1;  ///< Give the states after each of the last so many tokens, the latest first, along axis 0.
};

/// Mamba's causal convolution of x [sequences, channels, window - 1 + tokens] by `weight` [channels, window]. The
/// result is [sequences, tokens, channels].
Tensor ssm_conv(const Tensor& x, const Tensor& weight);

/// Mamba's selective scan. With t = softplus(step): S = S * exp(t a) + t x b', and the output is S c. `step` is
/// [sequences, tokens, heads] and `a` is [heads, 1 or key size]. Consecutive heads may share one of `b` and `c`.
Recurrent ssm_scan(const Tensor& x, const Tensor& step, const Tensor& a, const Tensor& b, const Tensor& c,
                   const Tensor& state, const StateOptions& options = {});

/// The gated delta rule: S = S * exp(gate), then S += beta (v - S k) k', and the output is S q / sqrt(key size). `gate`
/// is [sequences, tokens, heads, 1 or key size] and `beta` is [sequences, tokens, heads]. If queries and keys have
/// fewer heads than values, they repeat in turn.
Recurrent gated_delta_net(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& gate,
                          const Tensor& beta, const Tensor& state, const StateOptions& options = {});

/// S = S * decay + v k', and the output is scale S q. `decay` is shaped like the keys. The states, given and returned,
/// are transposed: [sequences, heads, key size, value size].
Recurrent gated_linear_attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& decay,
                                 const Tensor& state, float scale = 1);

/// RWKV 6: the output is (S + v (bonus * k)') q, and then S = S * decay + v k'. `bonus` is [heads, key size]. The
/// states are transposed, as in `gated_linear_attention`.
Recurrent rwkv6(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& decay, const Tensor& bonus,
                const Tensor& state);

/// RWKV 7: S = S * decay + (S a) b' + v k', and the output is S q. `decay`, `a` and `b` are shaped like the keys.
Recurrent rwkv7(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& decay, const Tensor& a,
                const Tensor& b, const Tensor& state);

}  // namespace nybble
