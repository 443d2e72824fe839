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
void stage_quad(uint slot, vec4 values) {
  float top = max(max(abs(values.x), abs(values.y)), max(abs(values.z), abs(values.w)));
  float sum = dot(values, vec4(1));
  [[unroll]] for (uint step = 1; step < 4; step *= 2) {
    top = max(top, subgroupShuffleXor(top, step));
    sum += subgroupShuffleXor(sum, step);
  }
  const float scale = max(top, 1e-30) / 32512;
  // This sum rounds to an integer, and leaves 128 more than it in the float's low bits.
  const uvec4 bits = floatBitsToUint(values * (1 / scale) + 12583040.0);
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

void stage_quad(uint slot, vec4 values) { inputs[slot] = values; }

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

void fetch_input(uint first_token, uint first_unit) {
  [[unroll]] for (uint i = 0; i < kQuadsEach; ++i) {
    const uint quad = 8 * first_unit + i * kThreads + thread_index();
    [[unroll]] for (uint token = 0; token < kTokens; ++token)
      fetched[token * kQuadsEach + i] =
          input_quad(min(first_token + token, job.tokens - 1) / job.routing.pairs_a_row, quad);
    gains[i] = gain_quad(quad);
  }
}

/// Adds the inputs' squares to those of their tokens.
void stage_input(inout vec4 squares) {
  [[unroll]] for (uint i = 0; i < kQuadsEach; ++i) {
    const uint quad = i * kThreads + thread_index();
    if (quad >= 8 * job.staged) continue;
    [[unroll]] for (uint token = 0; token < kTokens; ++token) {
      const vec4 values = fetched[token * kQuadsEach + i];
      squares[token] += dot(values, values);
      stage_quad(8 * token * kStaged + quad, values * gains[i]);
    }
  }
}

vec2 total_of_pair(uint token, uint lane) {
  vec2 total = vec2(0);
  [[dont_unroll]] for (uint first = 0; first < job.slices; first += 8) {
    [[unroll]] for (uint i = 0; i < 8; ++i) {
      const uint at = token * kThreads + min(first + i, job.slices - 1) * job.lanes + lane;
      const vec2 pair = vec2(parts[at], parts[at + 1]);
      total += first + i < job.slices ? pair : vec2(0);
    }
  }
  return total;
}

void main() {
  const uint rows = job.multiplier != 0 ? job.lanes / 2 : job.lanes;
  const uint batch = group_index() < job.blocks ? 0 : group_index() / job.blocks;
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
  if (lane >= rows) weight.at = job.multiplier;
  const Address strip = strip_of(weight, job.routing.ids != 0 ? expert_of(first_token) : 0, row);
  Unit ahead[kAhead];
  [[unroll]] for (uint i = 0; i < kAhead; ++i) {
    if (i * job.slices + slice < own_units)
      ahead[i] = load_unit(strip, units, lane % kStripRows, i * job.slices + slice);
  }

  vec4 sums = vec4(0);
  vec4 squares = vec4(0);
  [[dont_unroll]] for (uint first_staged = 0;;) {
    stage_input(squares);
    barrier();
    const uint end = min(first_staged + job.staged, own_units);
    [[dont_unroll]] for (uint first = first_staged + slice; first < end; first += stride) {
      [[unroll]] for (uint i = 0; i < kAhead; ++i) {
        const uint index = first + i * job.slices;
        if (index < end) multiply(ahead[i], index - first_staged, sums);
        if (index + stride < units) ahead[i] = load_unit(strip, units, lane % kStripRows, index + stride);
      }
    }
    first_staged += job.staged;
    if (first_staged >= units) break;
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
  if (job.prologue.is_normed != 0) {
    squares = kTokens == 1 ? vec4(group_sum(squares.x)) : group_sum(squares);
  } else {
    barrier();
  }
  if (!finishes) return;
  const float factor = norm_factor(squares[token]);
  finish_pair(
      first_row + pair, extras, total_of_pair(token, pair) * factor,
      kActivation != kNoActivation && job.multiplier != 0 ? total_of_pair(token, rows + pair) * factor : vec2(0));
}
