// A copy through an index map, as graph/ops/index_map.h defines it. A thread takes an element of the result.
#version 460
#define JOB RearrangeJob
#include "common.glsl"
#include "elements.glsl"

/// Negative for the fill.
int source_index(Window slide, uint divisor, uint place, uint tap) {
  int64_t at = int64_t(place) * slide.stride + int64_t(tap) * slide.dilation - slide.padding;
  if (divisor != 1) at = int64_t(uint64_t(at) / divisor);
  if (at >= 0 && at < slide.size) return int(at);
  if (job.edge == Edge_kConstant) return -1;
  const uint size = slide.size;
  const uint period = job.edge == Edge_kWrap || size == 1 ? size : 2 * size - 2;
  const uint phase = at < 0 ? period - 1 - uint(-at - 1) % period : uint(at) % period;
  return int(phase < size ? phase : period - phase);
}

void main() {
  const uint i = global_index();
  if (i >= job.count) return;
  const uvec4 place =
      unflatten(i / job.columns, uvec4(1, job.slides[1].places, job.slides[2].places, job.slides[3].places));
  const uvec4 tap = unflatten(i % job.columns, uvec4(1, job.slides[1].taps, job.slides[2].taps, job.slides[3].taps));
  ivec4 index;
  [[unroll]] for (uint axis = 0; axis < 4; ++axis)
    index[axis] = source_index(job.slides[axis], job.divisors[axis], place[axis], tap[axis]);
  const int64_t diagonal = int64_t(tap.w) - int64_t(place.z);
  const uint bytes = job.source.block_bytes;
  uint64_t bits = job.fill;
  if (diagonal >= job.lowest && diagonal <= job.highest && all(greaterThanEqual(index, ivec4(0))))
    bits = load_bits(address_of(job.source, uvec4(index)), bytes);
  store_bits(job.result + i * bytes, bytes, bits);
}
