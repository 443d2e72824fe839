// The product of any two tensors as files hold them, in F32. A workgroup takes a tile of the result, which it builds
// through shared memory; or, with few tokens or with experts, a single element, whose sum its threads share.
#version 460
#define JOB ProductJob
#include "common.glsl"
#include "elements.glsl"
#include "blocks.glsl"
#include "workgroup.glsl"

layout(constant_id = 1) const bool kHasBlocks = false;
layout(constant_id = 2) const uint kSide = 0;  // Of a tile, whose threads take 4 by 4 each. Zero for single elements.

const uint kDepth = 4;  // In quads.
shared vec4 tokens_tile[kDepth * kSide + 1];
shared vec4 weights_tile[kDepth * kSide + 1];

vec4 token_quad(uvec3 row, uint quad) {
  return load_quad(address_of(job.x, uvec4(row, 0)), job.x.type, job.x.strides.w, quad, job.weight_sizes.w);
}

vec4 weight_quad(uvec3 row, uint quad) {
  const Address start = address_of(job.weight, uvec4(row, 0));
  if (!kHasBlocks) return load_quad(start, job.weight.type, job.weight.strides.w, quad, job.weight_sizes.w);
  return 4 * quad < job.weight_sizes.w ? decode_quad(start, job.weight.type, quad) : vec4(0);
}

uvec2 weight_matrix(uvec2 stack) { return stack / (job.sizes.xy / job.weight_sizes.xy); }

void one_element() {
  const uvec4 at = unflatten(group_index(), job.sizes);
  uvec2 matrix;
  if (job.ids.at != 0) {
    const int id = int(Words(address_of(job.ids, uvec4(0, 0, at.yz))).at[0]);
    matrix = uvec2(0, is_in_range(kExpertFault, id, job.weight_sizes.y) ? id : 0);
  } else {
    matrix = weight_matrix(at.xy);
  }
  float sum = 0;
  for (uint quad = thread_index(); 4 * quad < job.weight_sizes.w; quad += kThreads)
    sum += dot(token_quad(at.xyz, quad), weight_quad(uvec3(matrix, at.w), quad));
  sum = group_sum(sum);
  if (thread_index() == 0) FloatsOut(job.result).at[group_index()] = sum;
}

void one_tile() {
  const uint across = max(kSide / 4, 1);
  const uvec4 tile = unflatten(group_index(), uvec4(job.sizes.xy, (job.sizes.zw + kSide - 1) / (4 * across)));
  const uvec2 first = tile.zw * kSide;
  const uvec2 own = uvec2(thread_index() / across, thread_index() % across);
  mat4 sums = mat4(0);
  for (uint quad = 0; 4 * quad < job.weight_sizes.w; quad += kDepth) {
    barrier();
    [[dont_unroll]] for (uint i = thread_index(); i < kDepth * kSide; i += kThreads) {
      const uvec2 rows = min(first + i / kDepth, job.sizes.zw - 1);
      const uint slot = i % kDepth * kSide + i / kDepth;
      tokens_tile[slot] = token_quad(uvec3(tile.xy, rows.x), quad + i % kDepth);
      weights_tile[slot] = weight_quad(uvec3(weight_matrix(tile.xy), rows.y), quad + i % kDepth);
    }
    barrier();
    for (uint k = 0; k < kDepth; ++k) {
      [[unroll]] for (uint i = 0; i < 16; ++i) {
        sums[i / 4][i % 4] +=
            dot(tokens_tile[k * kSide + own.x + i / 4 * across], weights_tile[k * kSide + own.y + i % 4 * across]);
      }
    }
  }
  [[unroll]] for (uint i = 0; i < 16; ++i) {
    const uvec2 at = first + own + uvec2(i / 4, i % 4) * across;
    if (all(lessThan(at, job.sizes.zw)))
      FloatsOut(job.result).at[((tile.x * job.sizes.y + tile.y) * job.sizes.z + at.x) * job.sizes.w + at.y] =
          sums[i / 4][i % 4];
  }
}

void main() {
  if (kSide == 0) {
    one_element();
  } else {
    one_tile();
  }
}
