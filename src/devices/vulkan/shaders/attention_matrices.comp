// Attention for prompts, on cooperative matrices.
//
// A row is a query head of a token, and a workgroup takes consecutive rows that share a key head, kSide for each
// subgroup. It goes through the runs of rows that belong to one sequence, and through their keys a tile at a time.
// Where a matrix keeps its elements is not known, so scores pass through shared memory to the kLanes lanes that own
// their row, and go back as shares.
#version 460
#extension GL_KHR_shader_subgroup_shuffle : require
#include "matrices.glsl"
#define JOB AttentionJob
#include "common.glsl"
#include "elements.glsl"
#include "blocks.glsl"
#include "functions.glsl"
#include "keys.glsl"
#include "workgroup.glsl"

layout(constant_id = 4) const uint kKeys = 32;

const uint kLanes = kSubgroupSize / kSide;
const uint kRows = kThreads / kLanes;
const uint kColumns = kKeys / kLanes;  // Of a lane.
const uint kKeyMatrices = (kKeySize + kSide - 1) / kSide;
const uint kValueMatrices = (kValueSize + kSide - 1) / kSide;
const uint kKeyOctets = kKeyMatrices * kSide / 8;
const uint kValueOctets = kValueMatrices * kSide / 8;
// Strides are one more than needed, so that rows start in different banks.
const uint kKeyStride = kKeyOctets + 1;
const uint kValueStride = kValueOctets + 1;
const uint kScoreStride = kKeys / 4 + 1;
const uint kShareStride = kKeys / 8 + 1;
const uint kFirstValue = kKeys * kKeyStride;
const uint kBoth = kFirstValue + kKeys * kValueStride;
// Sums are rescaled only when a score passes their reference by this much. Shares then still fit F16.
const float kSlack = 8;

shared uvec4 tile[kBoth > kRows* kKeyStride ? kBoth : kRows* kKeyStride];  // The queries; later, keys and values.
shared vec4 scores[kRows * kScoreStride];
shared uvec4 shares[kRows * kShareStride];
shared uint sequences[kRows];
shared uvec2 ranges[kRows];

LeftMatrix queries[kKeyMatrices];
SumMatrix sums[kValueMatrices];
float top = kLowest;
float total = 0;

uint first_row() { return gl_SubgroupID * kSide; }
uint own_row() { return first_row() + gl_SubgroupInvocationID / kLanes; }
uint own_lane() { return gl_SubgroupInvocationID % kLanes; }

void meet_subgroup() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

float row_max(float value) {
  [[unroll]] for (uint step = 1; step < kLanes; step *= 2)
    value = max(value, subgroupShuffleXor(value, step));
  return value;
}

/// Gives what the row's scores are to be multiplied by.
float load_queries(FloatQuads query) {
  vec4 tops = vec4(0);
  for (uint i = own_lane(); i < kKeySize / 4; i += kLanes) tops = max(tops, abs(query.at[i]));
  const float factor = factor_for_halves(row_max(max(max(tops.x, tops.y), max(tops.z, tops.w))));
  for (uint i = own_lane(); i < kKeyOctets; i += kLanes)
    tile[own_row() * kKeyStride + i] =
        8 * i < kKeySize ? halves_of(query.at[2 * i] * factor, query.at[2 * i + 1] * factor) : uvec4(0);
  barrier();
  [[unroll]] for (uint k = 0; k < kKeyMatrices; ++k)
    coopMatLoad(queries[k], tile, first_row() * kKeyStride + k * kSide / 8, kKeyStride, kByRows);
  return job.scale / factor;
}

uvec4 load_halves(Address row, uint type, uint octet, uint size) {
  if (kHoldsHalves) return WordQuads(row).at[octet];
  const mat2x4 values = load_octet(row, type, octet, size);
  return halves_of(values[0], values[1]);
}

/// A tile lies within one page, and starts at `row`. Only its keys within `present` are read: the others become zeros.
void load_tile(Cache cache, Address head, uint row, uvec2 present, uint size, uint first, uint stride) {
  const uint octets = stride - 1;
  [[unroll]] for (uint round = 0; round < (kKeys * octets + kThreads - 1) / kThreads; ++round) {
    const uint i = min(round * kThreads + thread_index(), kKeys * octets - 1);
    const uint key = clamp(i / octets, present.x, present.y - 1);
    const uvec4 halves =
        load_halves(head + (row + key) * cache.row_stride, cache.type, min(i % octets, size / 8 - 1), size);
    tile[first + i / octets * stride + i % octets] = key == i / octets && i % octets < size / 8 ? halves : uvec4(0);
  }
}

void score_tile() {
  [[unroll]] for (uint j = 0; j < kKeys; j += kSide) {
    SumMatrix products = SumMatrix(0.0);
    [[unroll]] for (uint k = 0; k < kKeyMatrices; ++k) {
      RightMatrix keys;
      coopMatLoad(keys, tile, j * kKeyStride + k * kSide / 8, kKeyStride, kByColumns);
      products = coopMatMulAdd(queries[k], keys, products);
    }
    coopMatStore(products, scores, first_row() * kScoreStride + j / 4, kScoreStride, kByRows);
  }
  meet_subgroup();
}

/// Its barriers are met whether or not it has anything to do, since lavapipe takes them for the whole workgroup's.
void rescale(float greatest) {
  const bool is_due = subgroupMax(uint(greatest > top + kSlack)) != 0;
  meet_subgroup();
  if (is_due) {
    const float kept = share_of(top, max(top, greatest));
    top = max(top, greatest);
    total *= kept;
    [[unroll]] for (uint i = 0; i < kSide / 4; i += kLanes)
      scores[own_row() * kScoreStride + i + own_lane()] = vec4(kept);
  }
  meet_subgroup();
  if (!is_due) return;
  SumMatrix factors;
  coopMatLoad(factors, scores, first_row() * kScoreStride, kScoreStride, kByRows);
  [[unroll]] for (uint k = 0; k < kValueMatrices; ++k)
    sums[k] = sums[k] * factors;
}

/// `biases` are kLowest for hidden keys.
void share_scores(float scale, float biases[kColumns]) {
  float own[kColumns];
  [[unroll]] for (uint i = 0; i < kColumns; i += 4) {
    const vec4 quad = scores[own_row() * kScoreStride + (own_lane() * kColumns + i) / 4] * scale;
    [[unroll]] for (uint j = 0; j < 4; ++j)
      own[i + j] = quad[j];
  }
  if (has(kSoftCap)) {
    [[unroll]] for (uint i = 0; i < kColumns; ++i)
      own[i] = capped(own[i]);
  }
  float greatest = kLowest;
  [[unroll]] for (uint i = 0; i < kColumns; ++i) {
    own[i] = biases[i] == kLowest ? kLowest : own[i] + biases[i];
    greatest = max(greatest, own[i]);
  }
  rescale(row_max(greatest));
  [[unroll]] for (uint i = 0; i < kColumns; i += 8) {
    mat2x4 octet;
    [[unroll]] for (uint j = 0; j < 8; ++j)
      octet[j / 4][j % 4] = share_of(own[i + j], top);
    total += dot(octet[0] + octet[1], vec4(1));
    shares[own_row() * kShareStride + (own_lane() * kColumns + i) / 8] = halves_of(octet[0], octet[1]);
  }
  meet_subgroup();
}

void add_values() {
  [[unroll]] for (uint j = 0; j < kKeys; j += kSide) {
    LeftMatrix weights;
    coopMatLoad(weights, shares, first_row() * kShareStride + j / 8, kShareStride, kByRows);
    [[unroll]] for (uint k = 0; k < kValueMatrices; ++k) {
      RightMatrix values;
      coopMatLoad(values, tile, kFirstValue + j * kValueStride + k * kSide / 8, kValueStride, kByRows);
      sums[k] = coopMatMulAdd(weights, values, sums[k]);
    }
  }
}

void store_sums(FloatQuadsOut result, bool is_real) {
  [[unroll]] for (uint step = 1; step < kLanes; step *= 2)
    total += subgroupShuffleXor(total, step);
  const float factor = total == 0 ? 0 : 1 / total;
  [[unroll]] for (uint k = 0; k < kValueMatrices; ++k) {
    meet_subgroup();
    coopMatStore(sums[k], scores, first_row() * kScoreStride, kScoreStride, kByRows);
    meet_subgroup();
    [[unroll]] for (uint i = 0; i < kSide / 4; i += kLanes) {
      const uint quad = k * kSide / 4 + i + own_lane();
      if (is_real && quad < kValueSize / 4)
        result.at[quad] = scores[own_row() * kScoreStride + i + own_lane()] * factor;
    }
  }
}

void main() {
  const uint group = job.heads / job.key_heads;
  const uint blocks = ceil_div(job.tokens * group, kRows);
  const uvec4 index = unflatten(group_index(), uvec4(1, 1, blocks, job.key_heads));
  const uint batch = index.x;
  // The last tokens see the most keys, so they start first.
  const uint row = (blocks - 1 - index.z) * kRows + own_row();
  const uint token = min(row / group, job.tokens - 1);
  const uint head = index.w * group + row % group;
  const uvec2 range = range_of(token);
  if (own_lane() == 0) {
    sequences[own_row()] = sequence_of(token);
    ranges[own_row()] = range;
  }
  const float scale = load_queries(FloatQuads(address_of(job.query, uvec4(batch, token, head, 0))));
  const float slope = alibi_slope(job.max_bias, head, job.heads);
  [[unroll]] for (uint k = 0; k < kValueMatrices; ++k)
    sums[k] = SumMatrix(0.0);
  if (has(kSinks)) {
    top = max(Floats(job.sinks).at[head], kLowest);
    total = float(own_lane() == 0);
  }

  for (uint run_end = 0; run_end < kRows;) {
    const uint run_start = run_end;
    const uint sequence = sequences[run_start];
    uvec2 all_keys = ranges[run_start];
    for (; run_end < kRows && sequences[run_end] == sequence; ++run_end)
      all_keys = uvec2(min(all_keys.x, ranges[run_end].x), max(all_keys.y, ranges[run_end].y));
    const uvec2 seen = own_row() >= run_start && own_row() < run_end ? range : uvec2(0);

    [[dont_unroll]] for (uint first = all_keys.x & ~(kKeys - 1); first < all_keys.y; first += kKeys) {
      float biases[kColumns];
      const uint own_first = first + own_lane() * kColumns;
      [[unroll]] for (uint i = 0; i < kColumns; ++i)
        biases[i] = own_first + i - seen.x < seen.y - seen.x ? 0 : kLowest;
      if (has(kMask)) {
        float greatest = kLowest;
        [[unroll]] for (uint i = 0; i < kColumns; ++i) {
          const float bias = mask_bias(mask_row(batch, head, token), min(own_first + i, job.most_keys - 1), slope);
          biases[i] = biases[i] == kLowest ? kLowest : bias;
          greatest = max(greatest, biases[i]);
        }
        if (group_max(greatest) == kLowest) continue;
      }
      const uint cache_row = row_of_key(sequence, first);
      if (cache_row == kNoRow) continue;
      const uvec2 present = uvec2(max(all_keys.x, first), min(all_keys.y, first + kKeys)) - first;
      barrier();
      load_tile(job.key, head_of(job.key, batch, index.w), cache_row, present, kKeySize, 0, kKeyStride);
      load_tile(job.value, head_of(job.value, batch, index.w), cache_row, present, kValueSize, kFirstValue,
                kValueStride);
      barrier();
      score_tile();
      share_scores(scale, biases);
      add_values();
    }
  }
  store_sums(FloatQuadsOut(job.result + 4 * ((batch * job.tokens + token) * job.heads + head) * kValueSize),
             row / group < job.tokens);
}
