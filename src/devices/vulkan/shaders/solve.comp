// Forward substitution. A thread takes a column.
#version 460
#define JOB SolveJob
#include "common.glsl"

void main() {
  if (global_index() >= job.count) return;
  const uint matrix = global_index() / job.columns;
  const uint first = matrix * job.size * job.columns + global_index() % job.columns;
  FloatsOut solved = FloatsOut(job.result);
  for (uint i = 0; i < job.size; ++i) {
    Floats factors = Floats(job.lower + 4 * (matrix * job.size + i) * job.size);
    float rest = Floats(job.right).at[first + i * job.columns];
    for (uint j = 0; j < i; ++j) rest -= factors.at[j] * solved.at[first + j * job.columns];
    solved.at[first + i * job.columns] = rest / factors.at[i];
  }
}
