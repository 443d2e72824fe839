// The stages of a projection that take a whole head: its norm, RoPE of either pairing, and the write to a cache. A
// workgroup takes a head of a token, and a thread a pair.
#version 460
#define JOB HeadsJob
#include "common.glsl"
#include "elements.glsl"
#include "prologue.glsl"
#include "result_row.glsl"
#include "workgroup.glsl"

void main() {
  const uint size = job.prologue.width;
  const uint pairs = job.epilogue.pairs;
  const uint token = group_index() / job.heads;
  const int row = result_row(token);
  Floats head = Floats(job.prologue.x + 4 * group_index() * size);
  float squares = 0;
  if (job.prologue.is_normed != 0) {
    for (uint i = thread_index(); i < size; i += kThreads) squares += head.at[i] * head.at[i];
    squares = group_sum(squares);
  }
  if (row < 0) return;
  const uint type = job.epilogue.result_type;
  const Address to = job.epilogue.result + (row * job.heads + group_index() % job.heads) * size * float_bytes(type);
  for (uint i = thread_index(); 2 * i < size; i += kThreads) {
    const uvec2 at = i < pairs && job.by_halves != 0 ? uvec2(i, i + pairs) : uvec2(2 * i, min(2 * i + 1, size - 1));
    vec2 values = vec2(head.at[at.x], head.at[at.y]) * norm_factor(squares);
    if (job.prologue.gain != 0) values *= vec2(Floats(job.prologue.gain).at[at.x], Floats(job.prologue.gain).at[at.y]);
    if (i < pairs) {
      const uint angle = token * pairs + i;
      values = values * Floats(job.epilogue.cosines).at[angle] +
               vec2(-values.y, values.x) * Floats(job.epilogue.sines).at[angle];
    }
    store_float(to + at.x * float_bytes(type), type, values.x);
    store_float(to + at.y * float_bytes(type), type, values.y);
  }
}
