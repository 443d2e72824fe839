// Which keys a token sees, where they lie, and what becomes of their scores. See graph/ops/attention.h.
#include "stages.glsl"

layout(constant_id = 1) const uint kKeySize = 128;
layout(constant_id = 2) const uint kValueSize = 128;
layout(constant_id = 3) const bool kHoldsHalves = true;  // Whether both caches are F16, in aligned runs of eight.

const uint kNoRow = ~0u;

/// From `x` up to but not including `y`.
uvec2 range_of(uint token) {
  uint end = job.most_keys;
  if (job.positions != 0) {
    const int position = int(Words(job.positions).at[token]);
    end = is_in_range(kAttentionFault, position, job.most_keys) ? position + 1 : 0;
  }
  return uvec2(job.window != 0 && end > job.window ? end - job.window : 0, end);
}

uint sequence_of(uint token) {
  if (!has(kPages)) return 0;
  const int sequence = int(Words(job.sequences).at[token]);
  return is_in_range(kAttentionFault, sequence, job.sequence_count) ? sequence : 0;
}

uint row_of_key(uint sequence, uint key) {
  if (!has(kPages)) return key;
  const int page = int(Words(job.pages).at[(sequence * job.most_keys + key) >> job.page_shift]);
  if (!is_in_range(kAttentionFault, page, job.page_count)) return kNoRow;
  return uint(page) << job.page_shift | key & ((1u << job.page_shift) - 1);
}

Address head_of(Cache cache, uint batch, uint key_head) {
  return cache.at +
         ((has(kPages) ? 0 : batch / job.batches_a_cache * cache.batch_stride) + key_head * cache.head_stride);
}

/// Elements 8 * octet to 8 * octet + 7 of a row; zeros past its end.
mat2x4 load_octet(Address row, uint type, uint octet, uint size) {
  if (kHoldsHalves) return floats_of(WordQuads(row).at[octet]);
  mat2x4 values = mat2x4(0);
  [[dont_unroll]] for (uint quad = 2 * octet; quad < 2 * octet + 2; ++quad)
    values = mat2x4(
        values[1], is_float(type) ? load_quad(row, type, float_bytes(type), quad, size) : decode_quad(row, type, quad));
  return values;
}

Address mask_row(uint batch, uint head, uint token) {
  return address_of(job.mask, uvec4(batch % job.mask.strides.w, head % job.mask.block_bytes, token, 0));
}

/// What the mask adds to a score, or kLowest if it hides the key.
float mask_bias(Address row, uint key, float slope) {
  const float bias = load_float(row + key * float_bytes(job.mask.type), job.mask.type);
  return is_minus_infinity(bias) ? kLowest : max(bias * slope, kLowest);
}

float capped(float score) { return job.soft_cap * accurate_tanh(score / job.soft_cap); }

/// Hidden keys have the score kLowest.
float share_of(float score, float top) { return score == kLowest ? 0 : exp(score - top); }
vec4 shares_of(vec4 scores, vec4 tops) { return mix(exp(scores - tops), vec4(0), equal(scores, vec4(kLowest))); }
