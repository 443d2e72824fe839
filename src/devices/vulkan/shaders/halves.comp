// Prepares the input of `many_tokens`: F16 rows, each scaled into range, and the factors that undo that and apply the
// norm. A workgroup takes a token.
#version 460
#define JOB HalvesJob
#include "common.glsl"
#include "prologue.glsl"
#include "workgroup.glsl"

void main() {
  const uint token = group_index();
  const uint quads = ceil_div(job.prologue.width, kTileDepth) * kTileDepth / 4;
  float squares = 0;
  vec4 tops = vec4(0);
  for (uint quad = thread_index(); quad < quads; quad += kThreads) {
    const vec4 values = input_quad(token, quad);
    squares += dot(values, values);
    tops = max(tops, abs(values * gain_quad(quad)));
  }
  const float factor = factor_for_halves(group_max(max(max(tops.x, tops.y), max(tops.z, tops.w))));
  squares = group_sum(squares);
  if (thread_index() == 0) FloatsOut(job.factors).at[token] = norm_factor(squares) / factor;
  for (uint quad = thread_index(); quad < quads; quad += kThreads) {
    const vec4 values = input_quad(token, quad) * gain_quad(quad) * factor;
    WordPairsOut(job.halves).at[token * quads + quad] = uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
  }
}
