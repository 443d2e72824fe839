#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <numeric>

#include "nybble/error.h"

namespace nybble {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWhateverTheCoresAndPauses) {
  for (const int threads : {1, 2, 4 * available_cores() + 1}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 300; ++count) {
      // Long enough for the workers to fall asleep.
      if (count % 100 == 50) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      std::vector<int> runs(count);
      std::vector<int> by_thread(threads);
      pool.for_each(count, [&](int64_t index, int thread) {
        ++runs[index];
        ++by_thread.at(thread);
      });
      ASSERT_EQ(runs, std::vector(count, 1));
      ASSERT_EQ(std::reduce(by_thread.begin(), by_thread.end()), count);
    }
  }
}

TEST(ThreadPool, RethrowsATasksErrorAndGoesOn) {
  ThreadPool pool(3);
  const auto throw_some = [](int64_t index, int /*thread*/) {
    if (index % 7 == 3) throw Error("a task failed");
  };
  EXPECT_THROW(pool.for_each(100, throw_some), Error);
  EXPECT_NO_THROW(pool.for_each(3, throw_some));
}

TEST(ThreadPool, RefusesAnAbsurdCount) {
  EXPECT_THROW(ThreadPool(-1), Error);
  EXPECT_THROW(ThreadPool(1 << 20), Error);
}

}  // namespace
}  // namespace nybble
