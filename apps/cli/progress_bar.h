#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "nybble/progress.h"

namespace nybble::cli {

/// One line on standard error, drawn only on a terminal, and erased when the task ends or the bar is destroyed.
class ProgressBar {
 public:
  enum class Unit : uint8_t { kBytes, kItems };

  explicit ProgressBar(Unit unit = Unit::kBytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// Cheap enough to call often, and from any thread.
  void update(std::string_view task, int64_t done, int64_t total);
  /// For the library. It must not outlive the bar.
  Progress callback() { return std::bind_front(&ProgressBar::update, this); }

 private:
  using Clock = std::chrono::steady_clock;

  std::string figures(int64_t done, int64_t total) const;
  void erase();

  Unit unit_;
  bool enabled_;
  bool visible_ = false;
  std::mutex mutex_;
  std::string task_;
  int64_t done_at_start_ = 0;  // A resumed download's first bytes do not count towards its speed.
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace nybble::cli
