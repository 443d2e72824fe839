// Adds up the outputs of each token's experts. A thread takes an element of the result.
#version 460
#define JOB MixJob
#include "common.glsl"

void main() {
  const uint i = global_index();
  if (i >= job.count) return;
  const uint first = i / job.width * job.used;
  float sum = job.residual != 0 ? Floats(job.residual).at[i] : 0;
  // Four at a time, so that their loads overlap.
  for (uint slot = 0; slot < job.used; slot += 4) {
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      const uint pair = first + min(slot + j, job.used - 1);
      const float part = Floats(job.shares).at[pair] * Floats(job.outputs).at[pair * job.width + i % job.width];
      sum += slot + j < job.used ? part : 0;
    }
  }
  FloatsOut(job.result).at[i] = sum;
}
