// Sorts pairs into groups by their experts. A workgroup takes an expert. The order within a group changes no result.
#version 460
#define JOB RouteJob
#include "common.glsl"
#include "routing.glsl"

shared uint start;
shared uint count;

void main() {
  const uint expert = group_index();
  if (thread_index() == 0) {
    start = 2 * job.routing.experts;
    count = 0;
  }
  barrier();
  uint before = 0;
  for (uint pair = thread_index(); pair < job.routing.pairs; pair += kThreads) before += uint(expert_of(pair) < expert);
  atomicAdd(start, before);
  barrier();
  for (uint pair = thread_index(); pair < job.routing.pairs; pair += kThreads) {
    if (expert_of(pair) == expert) WordsOut(job.groups).at[start + atomicAdd(count, 1)] = pair;
  }
  barrier();
  if (thread_index() == 0) WordPairsOut(job.groups).at[expert] = uvec2(start, count);
}
