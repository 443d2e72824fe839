#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <system_error>
#include <utility>

#include "base/fail.h"

namespace nybble {
namespace {

constexpr int kMaxThreads = 1024;
// Longer than the pause between two tokens, in which the caller samples; far too short to matter when idle.
constexpr auto kSpinTime = std::chrono::microseconds(500);
// A few microseconds of spinning between offers to give the core to a thread that has work.
constexpr int kSpinsPerYield = 128;

/// Spins for a moment, and tells whether `done` became true.
template <class Done>
bool spin(const Done& done) {
  for (int i = 0; i < kSpinsPerYield; ++i) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

int available_cores() {
  int cores = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
  double quota = 0;
  double period = 0;
  const bool limited = std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period ||
                       (std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota &&
                        std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period);
  if (limited && quota > 0 && period > 0) cores = std::min(cores, static_cast<int>(std::ceil(quota / period)));
#endif
  return std::max(cores, 1);
}

ThreadPool::ThreadPool(int threads) {
  require(threads >= 0 && threads <= kMaxThreads, "the thread count must be from 1 to {}, not {}", kMaxThreads,
          threads);
  if (threads == 0) threads = available_cores();
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads ({}); ask for fewer", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Job& job) {
  if (job.count <= 1 || workers_.empty()) {
    for (int64_t index = 0; index < job.count; ++index) job.call(job.task, index, 0);
    return;
  }
  job_ = job;
  unfinished_.store(job.count, std::memory_order_relaxed);
  unclaimed_ = job.count;
  if (sleepers_ > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  take_tasks(0);
  while (!spin([this] { return unfinished_ == 0; })) {
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  int64_t finished = 0;
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--, ++finished) {
    try {
      job_.call(job_.task, job_.count - left, thread);
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }
  if (finished > 0) unfinished_ -= finished;
}

void ThreadPool::serve(int thread) {
  using Clock = std::chrono::steady_clock;
  auto bedtime = Clock::now() + kSpinTime;
  while (!stopping_) {
    if (spin([this] { return unclaimed_.load(std::memory_order_relaxed) > 0; })) {
      take_tasks(thread);
    } else if (Clock::now() < bedtime) {
      continue;
    } else {
      const uint32_t seen = alarm_;
      ++sleepers_;
      if (unclaimed_ <= 0 && !stopping_) alarm_.wait(seen);
      --sleepers_;
    }
    bedtime = Clock::now() + kSpinTime;
  }
}

}  // namespace nybble
