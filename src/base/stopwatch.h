#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

namespace nybble {

/// The quickest of several rounds of `work`, which is the one that other programs disturbed least.
template <class Work>
double least_seconds(int rounds, const Work& work) {
  using Clock = std::chrono::steady_clock;
  double least = std::numeric_limits<double>::infinity();
  for (int round = 0; round < rounds; ++round) {
    const Clock::time_point start = Clock::now();
    work();
    least = std::min(least, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return least;
}

}  // namespace nybble
