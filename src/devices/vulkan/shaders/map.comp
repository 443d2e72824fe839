// A chain of scalar functions. A thread takes an element.
#version 460
#define JOB MapJob
#include "common.glsl"
#include "elements.glsl"
#include "functions.glsl"

void main() {
  if (global_index() >= element_count(job.sizes)) return;
  const uvec4 index = unflatten(global_index(), job.sizes);
  float value = load_float(job.source, index);
  vec2 others = vec2(0);
  [[unroll]] for (uint i = 0; i < kMostOthers; ++i) {
    if (job.others[i].at != 0) others[i] = load_float(job.others[i], index);
  }
  [[dont_unroll]] for (uint i = 0; i < job.link_count; ++i) {
    const uint link = job.links[i];
    const vec2 arguments = (link & kOtherIsFirst) != 0 ? vec2(others.x, value) : vec2(value, others.x);
    value = apply_function(link % kTakesOther, job.constants[i], arguments.x, arguments.y);
    if ((link & kTakesOther) != 0) others = others.yx;
  }
  store_float(address_of(job.result, index), job.result.type, value);
}
