// Rotary position embedding. A thread takes an element, and reads its partner too.
#version 460
#define JOB RopeJob
#include "common.glsl"

void main() {
  if (global_index() >= element_count(job.sizes)) return;
  const uvec4 index = unflatten(global_index(), job.sizes);
  float value = Floats(address_of(job.x, index)).at[0];
  if (index.w < 2 * job.pairs) {
    const bool by_halves = job.by_halves != 0;
    const bool is_second = by_halves ? index.w >= job.pairs : index.w % 2 == 1;
    const uint partner = by_halves ? (index.w + job.pairs) % (2 * job.pairs) : index.w ^ 1;
    const uint angle = index.y * job.pairs + (by_halves ? index.w % job.pairs : index.w / 2);
    const float other = Floats(address_of(job.x, uvec4(index.xyz, partner))).at[0];
    value = value * Floats(job.cosines).at[angle] + (is_second ? other : -other) * Floats(job.sines).at[angle];
  }
  FloatsOut(job.result).at[global_index()] = value;
}
