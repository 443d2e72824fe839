#pragma once

namespace nybble {

#ifdef __x86_64__
template <class Work>
[[gnu::target("avx2"), gnu::flatten]] auto run_with_avx2(const Work& work) {
  return work();
}
#endif

/// Runs `work`, with all that it calls inlined and compiled for AVX2 if the processor has that. This is for plain loops
/// and vector extensions. Fused multiply-add stays off, so the result has the same bits either way.
template <class Work>
auto vectorized(const Work& work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(work);
#endif
  return work();
}

}  // namespace nybble
