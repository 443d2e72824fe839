// RMS and layer norms. A workgroup takes a row.
#version 460
#define JOB NormJob
#include "common.glsl"
#include "workgroup.glsl"

Address row;

float element(uint i) { return Floats(row + i * job.x.strides.w).at[0]; }

void main() {
  const uint width = job.sizes.w;
  row = address_of(job.x, unflatten(group_index(), uvec4(job.sizes.xyz, 1)));
  float mean = 0;
  if (job.is_centered != 0) {
    for (uint i = thread_index(); i < width; i += kThreads) mean += element(i);
    mean = group_sum(mean) / float(width);
  }
  float squares = 0;
  for (uint i = thread_index(); i < width; i += kThreads) squares += (element(i) - mean) * (element(i) - mean);
  const float factor = inversesqrt(group_sum(squares) / float(width) + job.epsilon);
  for (uint i = thread_index(); i < width; i += kThreads) {
    float value = (element(i) - mean) * factor;
    if (job.gain != 0) value *= Floats(job.gain).at[i];
    if (job.bias != 0) value += Floats(job.bias).at[i];
    FloatsOut(job.result).at[group_index() * width + i] = value;
  }
}
