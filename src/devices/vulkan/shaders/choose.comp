// Chooses a token's experts, and their shares. A workgroup takes a token, and a thread counts those that beat its
// expert.
#version 460
#define JOB ChooseJob
#include "common.glsl"
#include "elements.glsl"

shared uvec4 keys[kMostExperts / 4];
shared float sorted_scores[kMostExperts];

void main() {
  Words scores = Words(job.scores + 4 * group_index() * job.experts);
  const uint quads = ceil_div(job.experts, 4);
  for (uint quad = thread_index(); quad < quads; quad += kThreads) {
    uvec4 own;
    [[unroll]] for (uint i = 0; i < 4; ++i)
      own[i] = sort_key(scores.at[min(4 * quad + i, job.experts - 1)]) * uint(4 * quad + i < job.experts);
    keys[quad] = own;
  }
  barrier();
  for (uint expert = thread_index(); expert < job.experts; expert += kThreads) {
    const uint bits = scores.at[expert];
    const uint key = sort_key(bits);
    uint place = 0;
    for (uint quad = 0; quad < quads; ++quad) {
      // Of two that tie, the earlier wins.
      [[unroll]] for (uint i = 0; i < 4; ++i)
        place += uint(keys[quad][i] > key - uint(4 * quad + i < expert));
    }
    sorted_scores[place] = uintBitsToFloat(bits);
    if (place < job.used) WordsOut(job.ids).at[group_index() * job.used + place] = expert;
  }
  barrier();
  const uint counted = job.normalizes != 0 ? job.used : job.experts;
  for (uint place = thread_index(); place < job.used; place += kThreads) {
    float total = 0;
    for (uint i = 0; i < counted; ++i) total += exp(sorted_scores[i] - sorted_scores[0]);
    FloatsOut(job.shares).at[group_index() * job.used + place] = exp(sorted_scores[place] - sorted_scores[0]) / total;
  }
}
