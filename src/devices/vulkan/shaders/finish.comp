// Adds up the parts into which `many_tokens` has split the depth, and runs the epilogue. A thread takes a pair.
#version 460
#define JOB ManyTokensJob
#include "common.glsl"
#include "elements.glsl"
#include "functions.glsl"
#include "epilogue.glsl"

void main() {
  const uint pairs = ceil_div(job.weight.rows, 2);
  if (global_index() >= job.tokens * pairs) return;
  const uint first = global_index() % pairs * 2;
  const Extras extras = load_extras(global_index() / pairs, first);
  vec4 totals = vec4(0);
  for (uint part = 0; part < job.parts; ++part)
    totals += FloatQuads(job.partial).at[part * job.tokens * pairs + global_index()];
  finish_pair(first, extras, totals.xy, totals.zw);
}
