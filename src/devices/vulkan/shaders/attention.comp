// Attention for one token at a time.
//
// A workgroup takes four query heads that share a key head, so that a key is read once for them all, and one part of
// the token's keys. For each tile of keys, four threads score a key; then the threads regroup, and each adds up eight
// elements of every so-manyth value. If there are several parts, the workgroup that finishes last merges them.
#version 460
#extension GL_KHR_shader_subgroup_shuffle : require
#define JOB AttentionJob
#include "common.glsl"
#include "elements.glsl"
#include "blocks.glsl"
#include "functions.glsl"
#include "keys.glsl"
#include "workgroup.glsl"

layout(constant_id = 4) const uint kLeastPart = 128;  // Keys: fewer take less time than merging does.

const uint kKeys = kThreads / 4;
const uint kKeyOctets = (kKeySize + 7) / 8;
const uint kValueOctets = (kValueSize + 7) / 8;
const uint kSlices = kThreads / kValueOctets;
const uint kKeyLoads = (kKeyOctets + 3) / 4;
const uint kValueLoads = (kKeys + kSlices - 1) / kSlices;
// Whether a thread asks for all of its part of a tile before it uses any.
const bool kLoadsAtOnce = kHoldsHalves && kKeyLoads + kValueLoads <= 16;

layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer Partial { float at[]; };

shared vec4 queries[8 * kKeyOctets];  // Here and below, a vector holds a number for each head.
shared vec4 shares[kKeys];
shared vec4 parts[4 * kThreads];
shared bool is_last;

vec4 top = vec4(kLowest);
vec4 total = vec4(0);
vec4 sums[8];

vec4 scores_of(uint octet, mat2x4 elements) {
  vec4 scores = vec4(0);
  [[unroll]] for (uint j = 0; j < 8; ++j)
    scores += queries[j * kKeyOctets + octet] * elements[j / 4][j % 4];
  return scores;
}

/// A value that no head sees may hold anything.
void add_value(uint key, mat2x4 elements) {
  const vec4 share = shares[key];
  if (share == vec4(0)) return;
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sums[j] += share * elements[j / 4][j % 4];
}

/// Where a key of the tile lies. Those past the end stand in for the last.
Address address_of_key(Cache cache, Address head, uint sequence, uint key, uint end) {
  const uint row = row_of_key(sequence, min(key, end - 1));
  return head + (row == kNoRow ? 0 : row) * cache.row_stride;
}

void share_scores(vec4 scores, vec4 biases) {
  [[unroll]] for (uint step = 1; step < 4; step *= 2)
    scores += subgroupShuffleXor(scores, step);
  if (job.soft_cap > 0) {
    [[dont_unroll]] for (uint h = 0; h < 4; ++h)
      scores = vec4(scores.yzw, capped(scores.x));
  }
  scores = mix(scores + biases, vec4(kLowest), equal(biases, vec4(kLowest)));
  const vec4 new_top = max(top, group_max(scores));
  const vec4 own = shares_of(scores, new_top);
  const vec4 kept = shares_of(top, new_top);
  top = new_top;
  total *= kept;
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sums[j] *= kept;
  if (thread_index() % 4 == 0) {
    total += own;
    shares[thread_index() / 4] = own;
  }
  barrier();
}

void add_tile(Address keys, Address values, uint sequence, uint first, uint end, vec4 biases) {
  const Address key = address_of_key(job.key, keys, sequence, first + thread_index() / 4, end);
  const uint slice = thread_index() / kValueOctets;
  const uint own_octet = thread_index() % kValueOctets;
  vec4 scores = vec4(0);
  if (kLoadsAtOnce) {
    Address rows[kValueLoads];
    uvec4 key_halves[kKeyLoads];
    uvec4 value_halves[kValueLoads];
    [[unroll]] for (uint i = 0; i < kValueLoads; ++i)
      rows[i] = address_of_key(job.value, values, sequence, first + i * kSlices + slice, end);
    [[unroll]] for (uint i = 0; i < kKeyLoads; ++i)
      key_halves[i] = WordQuads(key).at[min(4 * i + thread_index() % 4, kKeyOctets - 1)];
    [[unroll]] for (uint i = 0; i < kValueLoads; ++i)
      value_halves[i] = WordQuads(rows[i]).at[own_octet];
    barrier();
    [[unroll]] for (uint i = 0; i < kKeyLoads; ++i) {
      const uint octet = 4 * i + thread_index() % 4;
      if (octet < kKeyOctets) scores += scores_of(octet, floats_of(key_halves[i]));
    }
    share_scores(scores, biases);
    [[unroll]] for (uint i = 0; i < kValueLoads; ++i) {
      if (slice < kSlices && i * kSlices + slice < kKeys) add_value(i * kSlices + slice, floats_of(value_halves[i]));
    }
  } else {
    barrier();
    [[dont_unroll]] for (uint octet = thread_index() % 4; octet < kKeyOctets; octet += 4)
      scores += scores_of(octet, load_octet(key, job.key.type, octet, kKeySize));
    share_scores(scores, biases);
    [[dont_unroll]] for (uint i = slice; slice < kSlices && i < min(kKeys, end - first); i += kSlices)
      add_value(i, load_octet(address_of_key(job.value, values, sequence, first + i, end), job.value.type, own_octet,
                              kValueSize));
  }
}

/// A part leaves a vector for each element of the value, then its top and its total.
const uint kPartFloats = 4 * (kValueSize + 2);

void store_part(Partial partial, uint vector, vec4 value) {
  [[unroll]] for (uint h = 0; h < 4; ++h)
    partial.at[4 * vector + h] = value[h];
}

/// A thread takes a number of the result, and merges four parts at a time, so that their loads overlap.
void merge(Partial partial, uint count, FloatsOut result, uint head_count) {
  for (uint i = thread_index(); i < 4 * kValueSize; i += kThreads) {
    float greatest = kLowest;
    vec2 sum_and_total = vec2(0);
    [[dont_unroll]] for (uint first = 0; first < count; first += 4) {
      mat3x4 loaded;
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        const uint start = min(first + j, count - 1) * kPartFloats;
        loaded[0][j] = partial.at[start + i];
        loaded[1][j] = partial.at[start + 4 * kValueSize + i % 4];
        loaded[2][j] = partial.at[start + 4 * kValueSize + 4 + i % 4];
      }
      const vec4 tops = mix(vec4(kLowest), loaded[1], lessThan(first + uvec4(0, 1, 2, 3), uvec4(count)));
      const float next = max(greatest, max(max(tops.x, tops.y), max(tops.z, tops.w)));
      const vec4 weights = shares_of(tops, vec4(next));
      sum_and_total = sum_and_total * share_of(greatest, next) + vec2(dot(weights, loaded[0]), dot(weights, loaded[2]));
      greatest = next;
    }
    if (i % 4 < head_count)
      result.at[i % 4 * kValueSize + i / 4] = sum_and_total.y == 0 ? 0 : sum_and_total.x / sum_and_total.y;
  }
}

void main() {
  const uint group = job.heads / job.key_heads;
  // The first parts, which always have keys, start first.
  const uint units = job.units;
  const uint part = group_index() / units;
  const uint unit = group_index() % units;
  const uvec4 index = unflatten(unit, uvec4(1, job.tokens, job.key_heads, ceil_div(group, 4)));
  const uint batch = index.x;
  const uint token = index.y;
  const uint head_count = min(4, group - 4 * index.w);
  const uvec4 heads = index.z * group + 4 * index.w + min(uvec4(0, 1, 2, 3), head_count - 1);

  for (uint i = thread_index(); i < 8 * kKeyOctets; i += kThreads) {
    vec4 elements;
    [[unroll]] for (uint h = 0; h < 4; ++h)
      elements[h] = Floats(address_of(job.query, uvec4(batch, token, heads[h], min(i, kKeySize - 1)))).at[0];
    queries[i % 8 * kKeyOctets + i / 8] = i < kKeySize ? elements * job.scale : vec4(0);
  }
  const uint sequence = sequence_of(token);
  const uvec2 range = range_of(token);
  const uint part_keys = max(ceil_div(range.y - range.x, job.parts * kKeys) * kKeys, kLeastPart);
  const uint count = max(ceil_div(range.y - range.x, part_keys), 1);
  if (part >= count) return;
  if (job.sinks != 0 && part == 0) {
    [[unroll]] for (uint h = 0; h < 4; ++h)
      top[h] = max(Floats(job.sinks).at[heads[h]], kLowest);
    total = vec4(thread_index() == 0);
  }
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sums[j] = vec4(0);

  const uint end = min(range.x + (part + 1) * part_keys, range.y);
  [[dont_unroll]] for (uint first = range.x + part * part_keys; first < end; first += kKeys) {
    const uint key = first + thread_index() / 4;
    vec4 biases = vec4(key < end ? 0 : kLowest);
    if (job.mask.at != 0) {
      // Each of a key's four threads looks up one head.
      const uint head = heads[thread_index() % 4];
      const float bias = key < end
                             ? mask_bias(mask_row(batch, head, token), key, alibi_slope(job.max_bias, head, job.heads))
                             : kLowest;
      if (group_max(bias) == kLowest) continue;
      [[unroll]] for (uint h = 0; h < 4; ++h)
        biases[h] = subgroupShuffle(bias, (gl_SubgroupInvocationID & ~3u) + h);
    }
    add_tile(head_of(job.key, batch, index.z), head_of(job.value, batch, index.z), sequence, first, end, biases);
  }

  total = group_sum(total);
  FloatsOut result = FloatsOut(job.result + 4 * ((batch * job.tokens + token) * job.heads + heads.x) * kValueSize);
  const Address all_parts = job.partial + 4 * unit * job.parts * kPartFloats;
  Partial own = Partial(all_parts + 4 * part * kPartFloats);
  // Four of each thread's eight sums fit in shared memory at a time.
  [[dont_unroll]] for (uint round = 0; round < 2; ++round) {
    [[unroll]] for (uint j = 0; j < 4; ++j)
      parts[j * kThreads + thread_index()] = round == 0 ? sums[j] : sums[4 + j];
    barrier();
    [[dont_unroll]] for (uint i = thread_index(); i < 4 * kValueOctets; i += kThreads) {
      const uint element = i % kValueOctets * 8 + 4 * round + i / kValueOctets;
      vec4 sum = vec4(0);
      [[unroll]] for (uint slice = 0; slice < kSlices; ++slice)
        sum += parts[i / kValueOctets * kThreads + slice * kValueOctets + i % kValueOctets];
      if (element >= kValueSize) continue;
      if (count > 1) store_part(own, element, sum);
      [[unroll]] for (uint h = 0; h < 4; ++h) {
        if (count == 1 && h < head_count) result.at[h * kValueSize + element] = total[h] == 0 ? 0 : sum[h] / total[h];
      }
    }
    barrier();
  }
  if (count == 1) return;

  if (thread_index() < 2) store_part(own, kValueSize + thread_index(), thread_index() == 0 ? top : total);
  memoryBarrierBuffer();
  barrier();
  if (thread_index() == 0) {
    WordsOut counters = WordsOut(frame.formats + job.counters);
    is_last = atomicAdd(counters.at[unit], 1) == count - 1;
    if (is_last) atomicExchange(counters.at[unit], 0);
  }
  barrier();
  if (!is_last) return;
  memoryBarrierBuffer();
  merge(Partial(all_parts), count, result, head_count);
}
