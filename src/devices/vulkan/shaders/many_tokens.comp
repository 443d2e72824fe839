// One branch of a projection for many tokens, or the products of grouped experts.
//
// A workgroup takes a tile of kRows rows, half of them from the multiplier if there is one, by kTokens tokens. At each
// step its threads decode weights to F16 in shared memory, beside the tokens' halves, and ask for the next step's
// before they multiply. The multiplying is done by teams: subgroups with MATRICES, and otherwise single threads, for
// which a "matrix" is one number. Results pass through shared memory to the epilogue, one matrix of tokens from each
// team at a time.
#version 460
#ifdef MATRICES
#include "matrices.glsl"
#endif
#define JOB ManyTokensJob
#include "common.glsl"
#include "elements.glsl"
#include "functions.glsl"
#include "epilogue.glsl"
#include "packed.glsl"
#include "strips.glsl"

layout(constant_id = 2) const uint kRows = 128;
layout(constant_id = 3) const uint kTokens = 128;
layout(constant_id = 4) const uint kTeamsDown = 2;    // Along the tokens.
layout(constant_id = 5) const uint kTeamsAcross = 4;  // Along the rows.

#ifdef MATRICES
uint team() { return gl_SubgroupID; }
#else
const uint kSide = 1;
#define SumMatrix float
uint team() { return thread_index(); }
#endif

const uint kDown = kTokens / kTeamsDown / kSide;  // A team's matrices.
const uint kAcross = kRows / kTeamsAcross / kSide;
const uint kOctets = kTileDepth / 8;
const uint kStride = kOctets + 1;  // One more, so that rows start in different banks.
const uint kResultStride = kRows / 4 + 1;
const uint kUnitsEach = kRows * kTileDepth / kUnitWeights / kThreads;
const uint kOctetsEach = kTokens * kOctets / kThreads;

shared uvec4 tile[(kRows + kTokens) * kStride];  // The weights, then the tokens; or, at the end, results.
shared float row_factors[kRows];
shared float token_factors[kTokens];
shared uint pairs[kTokens];  // Which row of the result each of the tile's tokens is.

SumMatrix sums[kDown * kAcross];

uint token_of(uint matrix) { return (team() / kTeamsAcross * kDown + matrix) * kSide; }
uint row_of(uint matrix) { return (matrix * kTeamsAcross + team() % kTeamsAcross) * kSide; }

#ifdef MATRICES
void multiply_tile() {
  [[unroll]] for (uint k = 0; k < kOctets; k += kSide / 8) {
    RightMatrix weights[kAcross];
    [[unroll]] for (uint j = 0; j < kAcross; ++j)
      coopMatLoad(weights[j], tile, row_of(j) * kStride + k, kStride, kByColumns);
    [[unroll]] for (uint i = 0; i < kDown; ++i) {
      LeftMatrix tokens;
      coopMatLoad(tokens, tile, (kRows + token_of(i)) * kStride + k, kStride, kByRows);
      [[unroll]] for (uint j = 0; j < kAcross; ++j)
        sums[i * kAcross + j] = coopMatMulAdd(tokens, weights[j], sums[i * kAcross + j]);
    }
  }
}

void share_results(uint down) {
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i) {
    if (i / kAcross == down)
      coopMatStore(sums[i], tile, team() / kTeamsAcross * kSide * kResultStride + row_of(i % kAcross) / 4,
                   kResultStride, kByRows);
  }
}

vec2 shared_pair(uint token, uint row) {
  const uvec4 quad = tile[token * kResultStride + row / 4];
  return uintBitsToFloat(row % 4 == 0 ? quad.xy : quad.zw);
}
#else
shared float results[kTeamsDown * kRows];

void multiply_tile() {
  [[dont_unroll]] for (uint k = 0; k < kOctets; ++k) {
    mat2x4 weights[kAcross];
    [[unroll]] for (uint j = 0; j < kAcross; ++j)
      weights[j] = floats_of(tile[row_of(j) * kStride + k]);
    [[unroll]] for (uint i = 0; i < kDown; ++i) {
      const mat2x4 token = floats_of(tile[(kRows + token_of(i)) * kStride + k]);
      [[unroll]] for (uint j = 0; j < kAcross; ++j)
        sums[i * kAcross + j] += dot(token[0], weights[j][0]) + dot(token[1], weights[j][1]);
    }
  }
}

void share_results(uint down) {
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i) {
    if (i / kAcross == down) results[team() / kTeamsAcross * kRows + row_of(i % kAcross)] = sums[i];
  }
}

vec2 shared_pair(uint token, uint row) { return vec2(results[token * kRows + row], results[token * kRows + row + 1]); }
#endif

uvec4 halves_of(Unit unit, uint octet, float factor) {
  if (kType == Type_F16)
    return uvec4(unit.words[4 * octet], unit.words[4 * octet + 1], unit.words[4 * octet + 2],
                 unit.words[4 * octet + 3]);
#ifdef MATRICES
  if (!kHoldsFloats) {
    // Each byte goes into the fraction of 1024, and two are scaled at once. With mins, codes are counted from the
    // middle of their range, so that the two rounded terms do not cancel.
    const float middle = kMinScaleWidth == 0 ? 0 : float(1 << kCodeWidth >> 1);
    const vec2 line = line_of(unit, octet / 2) * factor;
    const f16vec2 step = f16vec2(line.xx);
    const f16vec2 offset = f16vec2(vec2(kCodeStep != 1 ? -kCodeZero * line.x : line.y + middle * line.x));
    const f16vec2 zero = f16vec2(vec2(1024 + kByteBias + middle + (kCodeStep != 1 ? 0 : kCodeZero)));
    uvec4 halves;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const uint bytes = unsigned_bytes_of(unit, 2 * octet + i / 2) >> (i % 2 * 16);
      precise f16vec2 values = unpackFloat2x16(bytes & 0xffu | (bytes & 0xff00u) << 8 | 0x64006400u) - zero;
      halves[i] = packFloat2x16(kMinScaleWidth != 0 || kCodeStep != 1 ? fma(values, step, offset) : values * step);
    }
    return halves;
  }
#endif
  return halves_of(weights_of(unit, 2 * octet, factor), weights_of(unit, 2 * octet + 1, factor));
}

uint own_part() { return has(kParts) ? group_index() % job.parts : 0; }

/// Each thread decodes in one row, `lane` of `strip`.
void multiply_rows(Address strip, uint lane, float factor) {
  const uint units = job.weight.units;
  const uint steps = ceil_div(units * kUnitWeights, kTileDepth);
  const uint first_step = has(kParts) ? own_part() * steps / job.parts : 0;
  const uint end_step = has(kParts) ? (own_part() + 1) * steps / job.parts : steps;
  const uint own_unit = thread_index() / kRows * kUnitsEach;
  const uint own_octet = thread_index() % kOctets;
  uint starts[kOctetsEach];
  uvec4 octets[kOctetsEach];
  Unit weights[kUnitsEach];
  [[unroll]] for (uint i = 0; i < kOctetsEach; ++i) {
    starts[i] = pairs[(i * kThreads + thread_index()) / kOctets] / job.pairs_a_row * steps * kOctets + own_octet;
    octets[i] = WordQuads(job.halves).at[starts[i] + first_step * kOctets];
  }
  [[unroll]] for (uint i = 0; i < kUnitsEach; ++i)
    weights[i] = load_unit(strip, units, lane, min(first_step * kTileDepth / kUnitWeights + own_unit + i, units - 1));
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i)
    sums[i] = SumMatrix(0.0);

  [[dont_unroll]] for (uint step = first_step; step < end_step; ++step) {
    // Past the last unit, that one is taken again, and meets zeros.
    const uint next = min(step + 1, end_step - 1);
    [[unroll]] for (uint i = 0; i < kOctetsEach; ++i) {
      tile[(kRows + (i * kThreads + thread_index()) / kOctets) * kStride + own_octet] = octets[i];
      octets[i] = WordQuads(job.halves).at[starts[i] + next * kOctets];
    }
    [[unroll]] for (uint i = 0; i < kUnitsEach; ++i) {
      const Unit unit = settled(weights[i], lane);
      [[unroll]] for (uint j = 0; j < 4; ++j)
        tile[thread_index() % kRows * kStride + 4 * (own_unit + i) + j] = halves_of(unit, j, factor);
      weights[i] = load_unit(strip, units, lane, min(next * kTileDepth / kUnitWeights + own_unit + i, units - 1));
    }
    barrier();
    multiply_tile();
    barrier();
  }
}

vec2 scaled_pair(uint token, uint row) {
  return shared_pair(token, row) * vec2(row_factors[row], row_factors[row + 1]);
}

void finish_tile(uint first_row, uint rows, uint tokens) {
  const uint row = 2 * thread_index() & (rows - 1);
  [[dont_unroll]] for (uint down = 0; down < kDown; ++down) {
    share_results(down);
    barrier();
    [[dont_unroll]] for (uint i = 2 * thread_index() / rows; i < kTeamsDown * kSide; i += 2 * kThreads / rows) {
      const uint token = (i / kSide * kDown + down) * kSide + i % kSide;
      if (token >= tokens || first_row + row >= job.weight.rows) break;
      const vec4 totals = vec4(scaled_pair(i, row), scaled_pair(i, kRows - rows + row)) * token_factors[token];
      const uint first = first_row + row;
      if (has(kParts)) {
        FloatQuadsOut(job.partial)
            .at[(own_part() * job.tokens + pairs[token]) * ceil_div(job.weight.rows, 2) + first / 2] = totals;
      } else {
        finish_pair(first, load_extras(pairs[token], first), totals.xy, totals.zw);
      }
    }
    barrier();
  }
}

void main() {
  const uint rows = has(kGate) ? kRows / 2 : kRows;
  // Neighbouring workgroups share their weights. An expert's workgroup takes all of its tokens, a tile at a time.
  const bool is_grouped = has(kRouting);
  const uint batches = is_grouped ? job.experts : ceil_div(job.tokens, kTokens);
  const uint index = has(kParts) ? group_index() / job.parts : group_index();
  const uint batch = index % batches;
  const uint first_row = index / batches * rows;
  const uvec2 group =
      is_grouped ? WordPairs(job.groups).at[batch] : uvec2(batch * kTokens, min(kTokens, job.tokens - batch * kTokens));

  Packed weight = job.weight;
  if (thread_index() % kRows >= rows) weight.at = job.multiplier;
  const uint row = min(first_row + (thread_index() & (rows - 1)), weight.rows - 1);
  const Address strip = strip_of(weight, is_grouped ? batch : 0, row);
  const float factor = Floats(factor_address(weight, strip, row % kStripRows)).at[0];
  if (thread_index() < kRows) row_factors[thread_index()] = 1 / factor;

  [[dont_unroll]] for (uint done = 0; done < group.y; done += kTokens) {
    for (uint i = thread_index(); i < kTokens; i += kThreads) {
      const uint place = group.x + min(done + i, group.y - 1);
      pairs[i] = is_grouped ? Words(job.groups).at[place] : place;
      token_factors[i] = Floats(job.factors).at[pairs[i] / job.pairs_a_row];
    }
    barrier();
    multiply_rows(strip, row % kStripRows, factor);
    finish_tile(first_row, rows, group.y - done);
  }
}
