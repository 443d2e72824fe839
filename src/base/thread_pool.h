#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace nybble {

/// The cores that this process may use: its affinity mask, capped by its control group's quota.
int available_cores();

/// Threads that persist between jobs: they spin briefly, then sleep. A job ends when its tasks are done, whichever
/// threads took them, so a thread that has lost its core holds nobody up unless it is inside a task.
class ThreadPool {
 public:
  /// `threads` counts the caller's. Zero means one for each available core.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `task(index, thread)` for each index below `count` and waits for them all. Rethrows the first exception.
  /// One job runs at a time, and a task does not start another.
  template <class Task>
  void for_each(int64_t count, const Task& task) {
    run({count, &task,
         [](const void* erased, int64_t index, int thread) { (*static_cast<const Task*>(erased))(index, thread); }});
  }

 private:
  struct Job {
    int64_t count = 0;
    const void* task = nullptr;
    void (*call)(const void* task, int64_t index, int thread) = nullptr;
  };

  void run(const Job& job);
  void take_tasks(int thread);
  void serve(int thread);
  void stop();

  // The job is read only by a thread that holds one of its tasks, so it needs no lock.
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  Job job_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace nybble
