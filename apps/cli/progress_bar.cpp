#include "cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/console.h"

namespace nybble::cli {
namespace {

// Also the wait before the first drawing, so that a quick task does not flicker.
constexpr std::chrono::milliseconds kRedrawInterval{100};
constexpr int kBarColumns = 10;

size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void draw(std::string_view line) { std::fputs(fmt::format("{}{}", kClearLine, line).c_str(), stderr); }

}  // namespace

ProgressBar::ProgressBar(Unit unit) : unit_(unit), enabled_(can_redraw()) {}

void ProgressBar::update(std::string_view task, int64_t done, int64_t total) {
  if (!enabled_) return;
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (done >= total) {
    erase();
    task_.clear();
  } else if (task != task_) {
    task_ = task;
    done_at_start_ = done;
    started_ = drawn_ = now;
  } else if (now - drawn_ >= kRedrawInterval) {
    drawn_ = now;
    visible_ = true;
    // A line that wraps cannot be redrawn: the task's name gives way first.
    const size_t columns = terminal_columns() - 1;
    const std::string right = figures(done, total).substr(0, columns);
    draw(fmt::format("{:.{}}{}", printable(task), columns - right.size(), right));
  }
}

std::string ProgressBar::figures(int64_t done, int64_t total) const {
  const double share = std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
  const auto amount = [&](int64_t count) {
    return unit_ == Unit::kBytes ? format_bytes(count) : std::to_string(count);
  };
  std::string text = fmt::format(" [{:{}}] {:2}% of {}", std::string(static_cast<size_t>(share * kBarColumns), '='),
                                 kBarColumns, static_cast<int>(share * 100), amount(total));
  const double rate =
      static_cast<double>(done - done_at_start_) / std::chrono::duration<double>(drawn_ - started_).count();
  if (rate <= 0) return text;
  if (unit_ == Unit::kBytes) text += fmt::format(", {}/s", amount(static_cast<int64_t>(rate)));
  const auto seconds = static_cast<int64_t>(static_cast<double>(total - done) / rate);
  return text + fmt::format(", {}:{:02} left", seconds / 60, seconds % 60);
}

void ProgressBar::erase() {
  if (std::exchange(visible_, false)) std::fputs(kClearLine, stderr);
}

}  // namespace nybble::cli
