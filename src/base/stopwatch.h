#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

namespace nybble {

/// Starts when it is made.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The quickest of several rounds of `work`, which is the one that other programs disturbed least.
template <class Work>
double least_seconds(int rounds, const Work& work) {
  double least = std::numeric_limits<double>::infinity();
  for (int round = 0; round < rounds; ++round) {
    const Stopwatch stopwatch;
    work();
    least = std::min(least, stopwatch.seconds());
  }
  return least;
}

}  // namespace nybble
