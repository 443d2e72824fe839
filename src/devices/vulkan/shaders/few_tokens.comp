// One branch of a projection for up to four tokens, at the speed at which the weights can be read.
//
// A workgroup takes `job.lanes` rows, half of them from the multiplier if there is one. A thread stays in one row and
// takes every so-manyth unit, so neighbours read neighbouring weights, all of them read the same input from shared
// memory, and nothing is summed across threads until the end. The first weights are on their way while the input is
// staged. With INTEGER_DOT the input becomes 16-bit integers, scaled for each 16, whose bytes are multiplied apart.
#version 460
#ifdef INTEGER_DOT
#extension GL_EXT_integer_dot_product : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#define JOB FewTokensJob
#include "common.glsl"
#include "elements.glsl"
#include "functions.glsl"
#include "epilogue.glsl"
#include "packed.glsl"
#include "prologue.glsl"
#include "routing.glsl"
#include "strips.glsl"
#include "workgroup.glsl"

layout(constant_id = 3) const uint kTokens = 1;
layout(constant_id = 4) const uint kAhead = 2;    // Units that a thread has asked for before it needs them.
layout(constant_id = 5) const uint kStaged = 64;  // The units of each token that fit in shared memory.

const uint kQuadsEach = (8 * kStaged + kThreads - 1) / kThreads;  // That a thread stages of each token.

#ifdef INTEGER_DOT
// For each 16 inputs: their high bytes, their low bytes, and their scale and sum.
shared uvec4 high_bytes[kTokens * kStaged * 2];
shared uvec4 low_bytes[kTokens * kStaged * 2];
shared vec2 scales_and_sums[kTokens * kStaged * 2];

uint gather_bytes(uvec4 words) {
  words &= 0xffu;
  return words.x | words.y << 8 | words.z << 16 | words.w << 24;
}

/// Four neighbouring threads stage 16 inputs together.
void stage_quad(uint slot, vec4 values, bool is_wanted) {
  float top = max(max(abs(values.x), abs(values.y)), max(abs(values.z), abs(values.w)));
  float sum = dot(values, vec4(1));
  [[unroll]] for (uint step = 1; step < 4; step *= 2) {
    top = max(top, subgroupShuffleXor(top, step));
    sum += subgroupShuffleXor(sum, step);
  }
  const float scale = max(top, 1e-30) / 32512;
  // This sum rounds to an integer, and leaves 128 more than it in the float's low bits.
  const uvec4 bits = floatBitsToUint(values * (1 / scale) + 12583040.0);
  if (!is_wanted) return;
  high_bytes[slot / 4][slot % 4] = gather_bytes(bits >> 8);
  low_bytes[slot / 4][slot % 4] = gather_bytes(bits) ^ 0x80808080u;
  if (slot % 4 == 0) scales_and_sums[slot / 4] = vec2(scale, sum);
}

void multiply(Unit unit, uint staged_unit, inout vec4 sums) {
  [[unroll]] for (uint part = 0; part < 2; ++part) {
    const vec2 line = line_of(unit, part);
    const float offset = line.y - kCodeZero * line.x;
    ivec4 weights;
    [[unroll]] for (uint i = 0; i < 4; ++i)
      weights[i] = int(bytes_of(unit, 4 * part + i));
    [[unroll]] for (uint token = 0; token < kTokens; ++token) {
      const uint slot = (token * kStaged + staged_unit) * 2 + part;
      const ivec4 high = ivec4(high_bytes[slot]);
      const ivec4 low = ivec4(low_bytes[slot]);
      int sum = 0;
      [[unroll]] for (uint i = 0; i < 4; ++i)
        sum += dotPacked4x8EXT(weights[i], high[i]);
      sum *= 256;
      [[unroll]] for (uint i = 0; i < 4; ++i)
        sum += dotPacked4x8EXT(weights[i], low[i]);
      const vec2 scale_and_sum = scales_and_sums[slot];
      sums[token] += float(sum) * scale_and_sum.x * line.x + scale_and_sum.y * offset;
    }
  }
}
#else
shared vec4 inputs[kTokens * kStaged * 8];

void stage_quad(uint slot, vec4 values, bool is_wanted) {
  if (is_wanted) inputs[slot] = values;
}

void multiply(Unit unit, uint staged_unit, inout vec4 sums) {
  [[unroll]] for (uint quad = 0; quad < 8; ++quad) {
    const vec4 weights = weights_of(unit, quad, 1);
    [[unroll]] for (uint token = 0; token < kTokens; ++token)
      sums[token] += dot(weights, inputs[(token * kStaged + staged_unit) * 8 + quad]);
  }
}
#endif

shared float parts[kTokens * kThreads];

// The input on its way to shared memory.
vec4 fetched[kTokens * kQuadsEach];
vec4 gains[kQuadsEach];

vec4 fetch_quad(Address row, uint quad) {
  return kIsInQuads ? FloatQuads(row).at[min(quad, job.prologue.width / 4 - 1)] : quad_of_row(row, quad);
}

void fetch_input(uint first_token, uint first_unit) {
  const uint first_row = has(kRouting) ? first_token / job.routing.pairs_a_row : first_token;
  [[unroll]] for (uint i = 0; i < kQuadsEach; ++i) {
    const uint quad = 8 * first_unit + i * kThreads + thread_index();
    [[unroll]] for (uint token = 0; token < kTokens; ++token)
      fetched[token * kQuadsEach + i] =
          fetch_quad(job.prologue.x + 4 * min(first_row + token, job.tokens - 1) * job.prologue.width, quad);
    gains[i] = has(kGain) ? fetch_quad(job.prologue.gain, quad) : vec4(1);
  }
}

/// Adds the inputs' squares to those of their tokens. What was fetched moves down, so that the loop can stay short.
void stage_input(uint first_unit, inout vec4 squares) {
  [[dont_unroll]] for (uint first = 0; first < 8 * job.staged; first += kThreads) {
    const uint quad = first + thread_index();
    const bool is_wanted = quad < 8 * job.staged;
    const bool is_real = is_wanted && 4 * (8 * first_unit + quad) < job.prologue.width;
    [[unroll]] for (uint token = 0; token < kTokens; ++token) {
      const vec4 values = is_real ? fetched[token * kQuadsEach] : vec4(0);
      squares[token] += dot(values, values);
      stage_quad(8 * token * kStaged + quad, has(kGain) ? values * gains[0] : values, is_wanted);
    }
    if (kQuadsEach == 1) break;
    [[unroll]] for (uint i = 1; i < kTokens * kQuadsEach; ++i)
      fetched[i - 1] = fetched[i];
    [[unroll]] for (uint i = 1; i < kQuadsEach; ++i)
      gains[i - 1] = gains[i];
  }
}

/// Of a pair of rows, and then of the multiplier's.
vec4 totals_of(uint token, uint lane, uint rows) {
  vec4 totals = vec4(0);
  [[dont_unroll]] for (uint first = 0; first < job.slices; first += 4) {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint at = token * kThreads + min(first + i, job.slices - 1) * job.lanes + lane;
      const vec4 part =
          vec4(parts[at], parts[at + 1], has(kGate) ? vec2(parts[at + rows], parts[at + rows + 1]) : vec2(0));
      totals += first + i < job.slices ? part : vec4(0);
    }
  }
  return totals;
}

void main() {
  const uint rows = has(kGate) ? job.lanes / 2 : job.lanes;
  const uint batch = kTokens == 1 && !has(kRouting) ? 0 : group_index() / job.blocks;
  const uint first_row = (group_index() - batch * job.blocks) * rows;
  const uint first_token = batch * kTokens;
  fetch_input(first_token, 0);

  const uint units = job.weight.units;
  const uint stride = kAhead * job.slices;
  const uint slice = thread_index() / job.lanes;
  const uint lane = thread_index() - slice * job.lanes;
  const uint row = first_row + (lane < rows ? lane : lane - rows);
  const uint own_units = slice < job.slices && row < job.weight.rows ? units : 0;
  Packed weight = job.weight;
  if (has(kGate) && lane >= rows) weight.at = job.multiplier;
  const Address strip = strip_of(weight, has(kRouting) ? expert_of(first_token) : 0, min(row, weight.rows - 1));
  Unit ahead[kAhead];
  [[unroll]] for (uint i = 0; i < kAhead; ++i)
    ahead[i] = load_unit(strip, units, lane % kStripRows, min(i * job.slices + slice, units - 1));

  vec4 sums = vec4(0);
  vec4 squares = vec4(0);
  [[dont_unroll]] for (uint first_staged = 0;;) {
    stage_input(first_staged, squares);
    barrier();
    const uint end = min(first_staged + job.staged, own_units);
    [[dont_unroll]] for (uint first = first_staged + slice; first < end; first += stride) {
      [[unroll]] for (uint i = 0; i < kAhead; ++i) {
        const uint index = first + i * job.slices;
        if (index < end) multiply(settled(ahead[i], lane), index - first_staged, sums);
        if (index + stride < units) ahead[i] = load_unit(strip, units, lane % kStripRows, index + stride);
      }
    }
    first_staged += job.staged;
    if (!has(kChunks) || first_staged >= units) break;
    fetch_input(first_token, first_staged);
    barrier();
  }

  const uint token = kTokens == 1 ? 0 : 2 * thread_index() / rows;
  const uint pair = 2 * thread_index() - token * rows;
  const bool finishes =
      pair < rows && token < kTokens && first_token + token < job.tokens && first_row + pair < job.weight.rows;
  Extras extras;
  if (finishes) extras = load_extras(first_token + token, first_row + pair);
  [[unroll]] for (uint i = 0; i < kTokens; ++i)
    parts[i * kThreads + thread_index()] = sums[i];
  if (has(kNorm)) {
    squares = kTokens == 1 ? vec4(group_sum(squares.x)) : group_sum(squares);
  } else {
    barrier();
  }
  if (!finishes) return;
  const vec4 totals = totals_of(token, pair, rows) * (has(kNorm) ? norm_factor(squares[token]) : 1);
  finish_pair(first_row + pair, extras, totals.xy, totals.zw);
}
