#include "backend/host_bandwidth.h"

#include <cstring>

#include "base/stopwatch.h"
#include "base/thread_pool.h"

namespace nybble {

// The C library's functions are the yardstick, since they are tuned for each processor and owe nothing to our kernels.
double measure_host_bandwidth(int threads) {
  constexpr int64_t kBytes = int64_t{256} << 20;
  constexpr int64_t kPiece = int64_t{4} << 20;
  constexpr int kRounds = 5;
  ThreadPool pool(threads);
  std::vector<char> memory(kBytes, 1);
  std::atomic<bool> found = false;
  const auto read = [&](int64_t piece, int /*thread*/) {
    if (std::memchr(&memory[piece * kPiece], 0, kPiece) != nullptr) found = true;
  };
  const auto copy = [&](int64_t piece, int /*thread*/) {
    std::memcpy(&memory[piece * kPiece], &memory[kBytes / 2 + piece * kPiece], kPiece);
  };
  return kBytes / std::min(least_seconds(kRounds, [&] { pool.for_each(kBytes / kPiece, read); }),
                           least_seconds(kRounds, [&] { pool.for_each(kBytes / kPiece / 2, copy); }));
}

}  // namespace nybble
