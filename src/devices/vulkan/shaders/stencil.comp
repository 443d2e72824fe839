// Pooling and depthwise convolution, or their reverse, col2im. A thread takes an element of the result.
#version 460
#define JOB StencilJob
#include "common.glsl"

layout(constant_id = 1) const bool kFolds = false;

/// The element under a tap at a place or, when folding, the place at which a tap is over an element. Negative if none.
int partner(Window slide, uint index, int tap) {
  const int start = tap * slide.dilation - slide.padding;
  if (!kFolds) {
    const int element = int(index) * slide.stride + start;
    return element < slide.size ? element : -1;
  }
  const int gap = int(index) - start;
  const int place = max(gap, 0) / slide.stride;
  return place * slide.stride == gap && place < slide.places ? place : -1;
}

void main() {
  if (global_index() >= element_count(job.sizes)) return;
  const uvec4 at = unflatten(global_index(), job.sizes);
  const uint taps = job.down.taps * job.across.taps;
  float sum = 0;
  float greatest = kLowest;
  uint inside = 0;
  for (int i = 0; i < job.down.taps; ++i) {
    const int y = partner(job.down, at.z, i);
    for (int j = 0; y >= 0 && j < job.across.taps; ++j) {
      const int x = partner(job.across, at.w, j);
      if (x < 0) continue;
      const uint tap = i * job.across.taps + j;
      const uvec4 index = kFolds ? uvec4(at.xy, tap, y * job.across.places + x) : uvec4(at.xy, y, x);
      const float value = Floats(address_of(job.x, index)).at[0];
      sum += job.weights != 0 ? value * Floats(job.weights).at[at.y * taps + tap] : value;
      if (value > greatest) greatest = value;
      ++inside;
    }
  }
  if (job.kind == Stencil_kMax) sum = greatest;
  if (job.kind == Stencil_kMean) sum /= float(taps);
  if (job.kind == Stencil_kMeanInside) sum /= float(max(inside, 1));
  FloatsOut(job.result).at[global_index()] = sum;
}
