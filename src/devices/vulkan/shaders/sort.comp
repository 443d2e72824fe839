// One pass of a merge sort of ranks (see graph/ops/sort.h). A thread takes an element and counts those that come before
// it: in the first pass by looking at its whole run, and later by a binary search of the run that its own merges with.
#version 460
#define JOB SortJob
#include "common.glsl"
#include "elements.glsl"

uint64_t rank_of(uint row_start, uint index) {
  const uint key = sort_key(Words(job.x).at[row_start + index]);
  return uint64_t(job.is_descending != 0 ? ~key : key) << 32 | index;
}

void main() {
  if (global_index() >= job.count) return;
  const uint row = global_index() / job.width;
  const uint start = row * job.width;
  const uint index = global_index() - start;
  const uint run_start = index & ~(job.run - 1);
  uint64_t rank;
  uint place;
  if (job.from == 0) {
    rank = rank_of(start, index);
    place = run_start;
    for (uint i = run_start; i < min(run_start + job.run, job.width); ++i) place += uint(rank_of(start, i) < rank);
  } else {
    rank = Longs(job.from).at[start + index];
    const uint other = min(run_start ^ job.run, job.width);
    uint low = other;
    for (uint high = min(other + job.run, job.width); low < high;) {
      const uint middle = (low + high) / 2;
      if (Longs(job.from).at[start + middle] < rank) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    place = (index & ~job.run) + low - other;
  }
  if (job.to != 0) {
    LongsOut(job.to).at[start + place] = rank;
  } else if (place < job.kept) {
    WordsOut(job.result).at[row * job.kept + place] = uint(rank);
  }
}
