// Running sums. A workgroup takes a row, and a thread a run of it: first for its total, and then for its sums.
#version 460
#define JOB ReduceJob
#include "common.glsl"

shared float totals[kThreads];

void main() {
  const uint run = ceil_div(job.width, kThreads);
  const uint first = group_index() * job.width + min(thread_index() * run, job.width);
  const uint end = group_index() * job.width + min((thread_index() + 1) * run, job.width);
  float sum = 0;
  for (uint i = first; i < end; ++i) sum += Floats(job.x).at[i];
  totals[thread_index()] = sum;
  barrier();
  float before = 0;
  for (uint i = 0; i < thread_index(); ++i) before += totals[i];
  precise float running = 0;
  for (uint i = first; i < end; ++i) {
    running += Floats(job.x).at[i];
    FloatsOut(job.result).at[i] = before + running;
  }
}
