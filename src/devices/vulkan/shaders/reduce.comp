// One number from each row. A workgroup takes a row.
#version 460
#define JOB ReduceJob
#include "common.glsl"
#include "elements.glsl"
#include "workgroup.glsl"

shared uint greatest_key;
shared uint answer;

void main() {
  const uint row = group_index();
  const uint first = row * job.width;
  if (thread_index() == 0) {
    greatest_key = 0;
    answer = job.kind == Reduce_kArgmax ? ~0u : 0;
  }
  float sum = 0;
  uint matches = 0;
  uvec2 best = uvec2(0, ~0u);  // A key and its index.
  for (uint i = thread_index(); i < job.width; i += kThreads) {
    const uint bits = Words(job.x).at[first + i];
    const float value = uintBitsToFloat(bits);
    sum += job.kind == Reduce_kLength ? value * value : value;
    if (sort_key(bits) > best.x) best = uvec2(sort_key(bits), i);
    if (job.kind == Reduce_kMatches) matches += uint(bits == Words(job.other).at[first + i]);
  }
  sum = group_sum(sum);
  if (job.kind == Reduce_kMatches) atomicAdd(answer, matches);
  if (job.kind == Reduce_kArgmax) atomicMax(greatest_key, best.x);
  barrier();
  if (job.kind == Reduce_kArgmax && best.x == greatest_key) atomicMin(answer, best.y);
  barrier();
  if (thread_index() != 0) return;
  if (job.kind == Reduce_kSum) FloatsOut(job.result).at[row] = sum * job.factor;
  if (job.kind == Reduce_kLength) FloatsOut(job.result).at[row] = sqrt(sum) < job.least ? job.least : sqrt(sum);
  if (job.kind == Reduce_kArgmax) WordsOut(job.result).at[row] = answer;
  if (job.kind == Reduce_kMatches) LongsOut(job.result).at[row] = answer;
}
