// Resizing with a filter, as graph/ops/interpolate.h defines it. A thread takes an element of the result.
#version 460
#define JOB InterpolateJob
#include "common.glsl"

struct Position {
  int whole;
  float fraction;
};

Position position_of(Resampled axis, uint index) {
  const uint64_t unit = axis.aligns_corners != 0 ? max(axis.new_size - 1, 1) : 2 * axis.new_size;
  const uint64_t units = axis.aligns_corners != 0 ? uint64_t(index) * uint(axis.size - 1) + unit
                                                  : uint64_t(2 * index + 1) * uint(axis.size) + uint(axis.new_size);
  const uint64_t whole = units / unit;
  return Position(int(whole) - 1, float(uint(units - whole * unit)) / float(uint(unit)));
}

float weight_of(Resampled axis, Position at, int offset) {
  float gap = abs(float(offset) - at.fraction);
  if (job.kind == Filter_kCubic) {
    const float a = -0.75;
    return gap <= 1 ? ((a + 2) * gap - (a + 3)) * gap * gap + 1 : a * (((gap - 5) * gap + 8) * gap - 4);
  }
  if (job.kind == Filter_kAntialiased) {
    if (uint(at.whole + offset) >= uint(axis.size)) return 0;
    if (axis.new_size < axis.size) gap *= float(axis.new_size) / float(axis.size);
  }
  return max(1 - gap, 0);
}

void main() {
  if (global_index() >= job.count) return;
  const uvec4 index = unflatten(global_index(), uvec4(1, 1, job.down.new_size, job.across.new_size));
  const Position y = position_of(job.down, index.z);
  const Position x = position_of(job.across, index.w);
  vec2 sum_and_total = vec2(0);
  for (int i = 1 - job.down.reach; i <= job.down.reach; ++i) {
    const uint row = (index.x * job.down.size + clamp(y.whole + i, 0, job.down.size - 1)) * job.across.size;
    vec2 of_row = vec2(0);
    for (int j = 1 - job.across.reach; j <= job.across.reach; ++j)
      of_row +=
          weight_of(job.across, x, j) * vec2(Floats(job.x).at[row + clamp(x.whole + j, 0, job.across.size - 1)], 1);
    sum_and_total += weight_of(job.down, y, i) * of_row;
  }
  FloatsOut(job.result).at[global_index()] = sum_and_total.x / sum_and_total.y;
}
