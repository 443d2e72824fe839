// A workgroup takes a row, and reads it three times.
#version 460
#define JOB SoftmaxJob
#include "common.glsl"
#include "elements.glsl"
#include "functions.glsl"
#include "workgroup.glsl"

Address masks;
float slope;

float score(uint i) {
  precise float scaled = Floats(job.x).at[group_index() * job.sizes.w + i] * job.scale;
  if (job.mask.at != 0) scaled += load_float(masks + i * job.mask.block_bytes, job.mask.type) * slope;
  return scaled;
}

float share(float of_score, float top) { return is_minus_infinity(of_score) ? 0 : exp(of_score - top); }

void main() {
  const uvec4 row = unflatten(group_index(), uvec4(job.sizes.xyz, 1));
  const uint width = job.sizes.w;
  masks = job.mask.at != 0 ? address_of(job.mask, row % job.mask_sizes) : 0ul;
  slope = alibi_slope(job.max_bias, row.y, job.sizes.y);
  const float sink = job.sinks != 0 ? Floats(job.sinks).at[row.y] : kLowest;
  float top = max(sink, kLowest);
  for (uint i = thread_index(); i < width; i += kThreads) top = max(top, score(i));
  top = group_max(top);
  float total = 0;
  for (uint i = thread_index(); i < width; i += kThreads) total += share(score(i), top);
  total = group_sum(total) + (job.sinks != 0 ? share(sink, top) : 0);
  const float factor = total == 0 ? 0 : 1 / total;
  for (uint i = thread_index(); i < width; i += kThreads)
    FloatsOut(job.result).at[group_index() * width + i] = share(score(i), top) * factor;
}
