// Attention for one token at a time.
//
// A workgroup takes four query heads that share a key head, so that a key is read once for them all, and one part of
// the token's keys. For each tile of keys, four threads score a key. Then the threads regroup into slices, each of
// which keeps a softmax of its own over every so-manyth key, with eight elements of the value to a thread. Slices are
// joined at the end; if there are several parts, so are those, by the workgroup that finishes last.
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

layout(constant_id = 5) const uint kKeyHeads = 1;
layout(constant_id = 6) const uint kGroup = 1;

const uint kKeys = kThreads / 4;  // They lie within one page.
const uint kKeyOctets = (kKeySize + 7) / 8;
const uint kValueOctets = (kValueSize + 7) / 8;
const uint kSlices = kThreads / kValueOctets < 16 ? kThreads / kValueOctets : 16;
const uint kKeyLoads = (kKeyOctets + 3) / 4;
const uint kValueLoads = (kKeys + kSlices - 1) / kSlices;
// Whether a thread asks for all of its part of a tile before it uses any.
const bool kLoadsAtOnce = kHoldsHalves && kKeyLoads + kValueLoads <= 16;

layout(buffer_reference, scalar, buffer_reference_align = 4) coherent buffer Partial { float at[]; };

shared vec4 queries[8 * kKeyOctets];  // Here and below, a vector holds a number for each head.
shared vec4 scores[kKeys];
shared vec4 tops[kSlices];
shared vec4 totals[kSlices];
shared vec4 parts[4 * kThreads];
shared bool is_last;

vec4 top = vec4(kLowest);
vec4 total = vec4(0);
vec4 sums[8];

uint slice() { return min(thread_index() / kValueOctets, kSlices - 1); }
uint own_octet() { return thread_index() % kValueOctets; }

vec4 scores_of(uint octet, mat2x4 elements) {
  vec4 sum = vec4(0);
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sum += queries[j * kKeyOctets + octet] * elements[j / 4][j % 4];
  return sum;
}

void rescale(vec4 new_top) {
  const vec4 kept = shares_of(top, new_top);
  top = new_top;
  total *= kept;
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sums[j] *= kept;
}

void share_scores(vec4 own, vec4 biases) {
  [[unroll]] for (uint step = 1; step < 4; step *= 2)
    own += subgroupShuffleXor(own, step);
  if (has(kSoftCap)) {
    [[dont_unroll]] for (uint h = 0; h < 4; ++h)
      own = vec4(own.yzw, capped(own.x));
  }
  if (thread_index() % 4 == 0)
    scores[thread_index() / 4] = mix(own + biases, vec4(kLowest), equal(biases, vec4(kLowest)));
  barrier();
  vec4 new_top = top;
  [[unroll]] for (uint i = 0; i < kValueLoads; ++i)
    new_top = max(new_top, scores[min(i * kSlices + slice(), kKeys - 1)]);
  rescale(new_top);
}

/// A value that no head sees may hold anything.
void add_value(uint key, mat2x4 elements) {
  if (scores[key] == vec4(kLowest)) return;
  const vec4 share = shares_of(scores[key], top);
  total += share;
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sums[j] += share * elements[j / 4][j % 4];
}

/// The tile starts at `keys` and `values`, and only its keys from `present.x` to `present.y` may be read.
void add_tile(Address keys, Address values, uvec2 present, vec4 biases) {
  const Address key = keys + clamp(thread_index() / 4, present.x, present.y) * job.key.row_stride;
  vec4 own = vec4(0);
  if (kLoadsAtOnce) {
    uvec4 key_halves[kKeyLoads];
    uvec4 value_halves[kValueLoads];
    [[unroll]] for (uint i = 0; i < kKeyLoads; ++i)
      key_halves[i] = WordQuads(key).at[min(4 * i + thread_index() % 4, kKeyOctets - 1)];
    [[unroll]] for (uint i = 0; i < kValueLoads; ++i)
      value_halves[i] =
          WordQuads(values + clamp(i * kSlices + slice(), present.x, present.y) * job.value.row_stride).at[own_octet()];
    barrier();
    // What was loaded moves down, so that the loops can stay short.
    [[dont_unroll]] for (uint octet = thread_index() % 4; octet < kKeyOctets; octet += 4) {
      own += scores_of(octet, floats_of(key_halves[0]));
      [[unroll]] for (uint i = 1; i < kKeyLoads; ++i)
        key_halves[i - 1] = key_halves[i];
    }
    share_scores(own, biases);
    [[dont_unroll]] for (uint i = slice(); i <= present.y; i += kSlices) {
      add_value(i, floats_of(value_halves[0]));
      [[unroll]] for (uint j = 1; j < kValueLoads; ++j)
        value_halves[j - 1] = value_halves[j];
    }
  } else {
    barrier();
    [[dont_unroll]] for (uint octet = thread_index() % 4; octet < kKeyOctets; octet += 4)
      own += scores_of(octet, load_octet(key, job.key.type, octet, kKeySize));
    share_scores(own, biases);
    [[dont_unroll]] for (uint i = slice(); i <= present.y; i += kSlices)
      add_value(i,
                load_octet(values + max(i, present.x) * job.value.row_stride, job.value.type, own_octet(), kValueSize));
  }
}

/// Gives every slice the greatest of their tops.
void align_slices() {
  const bool leads = own_octet() == 0 && thread_index() < kSlices * kValueOctets;
  if (leads) tops[slice()] = top;
  barrier();
  vec4 greatest = top;
  [[unroll]] for (uint i = 0; i < kSlices; ++i)
    greatest = max(greatest, tops[i]);
  rescale(greatest);
  if (leads) totals[slice()] = total;
}

/// A part leaves a vector for each element of the value, then its top and its total.
const uint kPartFloats = 4 * (kValueSize + 2);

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
      const vec4 part_tops = mix(vec4(kLowest), loaded[1], lessThan(first + uvec4(0, 1, 2, 3), uvec4(count)));
      const float next = max(greatest, max(max(part_tops.x, part_tops.y), max(part_tops.z, part_tops.w)));
      const vec4 weights = shares_of(part_tops, vec4(next));
      sum_and_total = sum_and_total * share_of(greatest, next) + vec2(dot(weights, loaded[0]), dot(weights, loaded[2]));
      greatest = next;
    }
    if (i % 4 < head_count)
      result.at[i % 4 * kValueSize + i / 4] = sum_and_total.y == 0 ? 0 : sum_and_total.x / sum_and_total.y;
  }
}

void main() {
  // The first parts, which always have keys, start first.
  const uint part = group_index() / job.units;
  const uint unit = group_index() - part * job.units;
  const uvec4 index = unflatten(unit, uvec4(1, 1, kKeyHeads, (kGroup + 3) / 4));
  const uint batch = has(kPages) ? 0 : index.x / job.tokens;
  const uint token = index.x - batch * job.tokens;
  const uint head_count = min(4, kGroup - 4 * index.w);
  const uvec4 heads = index.z * kGroup + 4 * index.w + min(uvec4(0, 1, 2, 3), head_count - 1);

  const uint sequence = sequence_of(token);
  const uvec2 range = range_of(token);
  const uint start = range.x & ~(kKeys - 1);
  const uint part_keys = max(ceil_div(range.y - start, job.parts * kKeys) * kKeys, kLeastPart);
  if (part != 0 && start + part * part_keys >= range.y) return;
  const bool is_split = start + part_keys < range.y;

  [[dont_unroll]] for (uint i = thread_index(); i < 8 * kKeyOctets; i += kThreads) {
    vec4 elements;
    [[unroll]] for (uint h = 0; h < 4; ++h)
      elements[h] = Floats(address_of(job.query, uvec4(batch, token, heads[h], min(i, kKeySize - 1)))).at[0];
    queries[i % 8 * kKeyOctets + i / 8] = i < kKeySize ? elements * job.scale : vec4(0);
  }
  if (has(kSinks) && part == 0 && slice() == 0) {
    [[unroll]] for (uint h = 0; h < 4; ++h)
      top[h] = max(Floats(job.sinks).at[heads[h]], kLowest);
    total = vec4(1);
  }
  [[unroll]] for (uint j = 0; j < 8; ++j)
    sums[j] = vec4(0);

  const uint end = min(start + (part + 1) * part_keys, range.y);
  [[dont_unroll]] for (uint first = start + part * part_keys; first < end; first += kKeys) {
    const uint key = first + thread_index() / 4;
    const bool is_seen = key >= range.x && key < end;
    vec4 biases = vec4(is_seen ? 0 : kLowest);
    if (has(kMask)) {
      // Each of a key's four threads looks up one head.
      const uint head = heads[thread_index() % 4];
      const float bias =
          is_seen ? mask_bias(mask_row(batch, head, token), key, alibi_slope(job.max_bias, head, job.heads)) : kLowest;
      if (group_max(bias) == kLowest) continue;
      [[unroll]] for (uint h = 0; h < 4; ++h)
        biases[h] = subgroupShuffle(bias, (gl_SubgroupInvocationID & ~3u) + h);
    }
    const uint row = row_of_key(sequence, first);
    if (row == kNoRow) continue;
    add_tile(head_of(job.key, batch, index.z) + row * job.key.row_stride,
             head_of(job.value, batch, index.z) + row * job.value.row_stride,
             uvec2(max(range.x, first), min(end, first + kKeys) - 1) - first, biases);
  }

  align_slices();
  FloatsOut result = FloatsOut(job.result + 4 * (index.x * job.heads + heads.x) * kValueSize);
  const Address all_parts = job.partial + 4 * unit * job.parts * kPartFloats;
  Partial own = Partial(all_parts + 4 * part * kPartFloats);
  const uint h = thread_index() % 4;
  // Four of each thread's eight sums fit in shared memory at a time.
  [[dont_unroll]] for (uint round = 0; round < 2; ++round) {
    [[unroll]] for (uint j = 0; j < 4; ++j)
      parts[j * kThreads + thread_index()] = round == 0 ? sums[j] : sums[4 + j];
    barrier();
    [[dont_unroll]] for (uint i = thread_index() / 4; i < 4 * kValueOctets; i += kThreads / 4) {
      vec2 sum_and_total = vec2(0);
      [[unroll]] for (uint j = 0; j < kSlices; ++j)
        sum_and_total +=
            vec2(parts[i / kValueOctets * kThreads + j * kValueOctets + i % kValueOctets][h], totals[j][h]);
      const uint element = i % kValueOctets * 8 + 4 * round + i / kValueOctets;
      if (element >= kValueSize) continue;
      if (is_split) {
        own.at[4 * element + h] = sum_and_total.x;
        if (element == 0) own.at[4 * kValueSize + h] = top[h];
        if (element == 0) own.at[4 * kValueSize + 4 + h] = sum_and_total.y;
      } else if (h < head_count) {
        result.at[h * kValueSize + element] = sum_and_total.y == 0 ? 0 : sum_and_total.x / sum_and_total.y;
      }
    }
    barrier();
  }
  if (!is_split) return;

  const uint count = ceil_div(range.y - start, part_keys);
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
