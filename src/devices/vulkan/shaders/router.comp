// The scores of experts, in F32. A workgroup takes four tokens by four experts.
#version 460
#define JOB RouterJob
#include "common.glsl"
#include "prologue.glsl"
#include "workgroup.glsl"

void main() {
  const uint blocks = ceil_div(job.experts, 4);
  const uint quads = job.prologue.width / 4;
  const uint first_token = group_index() / blocks * 4;
  const uint first_expert = group_index() % blocks * 4;
  mat4 sums = mat4(0);
  vec4 squares = vec4(0);
  for (uint quad = thread_index(); quad < quads; quad += kThreads) {
    mat4 weights;
    mat4 inputs;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      weights[i] = FloatQuads(job.router).at[min(first_expert + i, job.experts - 1) * quads + quad];
      inputs[i] = FloatQuads(job.prologue.x).at[min(first_token + i, job.tokens - 1) * quads + quad];
    }
    const vec4 gain = gain_quad(quad);
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      squares[i] += dot(inputs[i], inputs[i]);
      sums[i] += inputs[i] * gain * weights;
    }
  }
  squares = group_sum(squares);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (first_token + i >= job.tokens) break;
    const vec4 scores = group_sum(sums[i]) * norm_factor(squares[i]);
    const uint expert = first_expert + thread_index();
    if (thread_index() < 4 && expert < job.experts)
      FloatsOut(job.scores).at[(first_token + i) * job.experts + expert] = scores[thread_index()];
  }
}
