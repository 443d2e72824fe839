// full and arange. A thread takes an element.
#version 460
#define JOB GenerateJob
#include "common.glsl"
#include "elements.glsl"
#include "doubles.glsl"

void main() {
  const uint i = global_index();
  if (i >= job.count) return;
  const Address at = job.result.at + i * job.result.block_bytes;
  if (job.step == 0) {
    store_bits(at, job.result.block_bytes, job.bits);
  } else {
    store_double(at, job.result.type, job.result.block_bytes,
                 integer_to_double(job.start + job.step * int64_t(i), job.exponent));
  }
}
