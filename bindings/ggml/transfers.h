#pragma once

#include "backend/backend.h"

namespace nybble::ggml {

/// Copies between the host and a device, with as few waits as the host can tell from none. For each token it writes
/// half a dozen small inputs, and asks for a wait before each. Those go through pinned memory, and the device takes
/// them in order, so nothing has to wait for them.
class Transfers {
 public:
  explicit Transfers(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  /// The host may reuse `from` at once.
  void write(std::byte* to, std::span<const std::byte> from);
  void fill(std::span<std::byte> memory, std::byte value);
  /// `to` is filled by the time that `finish` returns.
  void start_read(std::span<std::byte> to, const std::byte* from);

  /// Notes that the device has been given other work.
  void expect_work() { is_busy_ = true; }
  /// Waits for everything whose end the host could notice. Throws if any of it failed.
  void finish();

 private:
  void wait();

  std::shared_ptr<Backend> backend_;
  Buffer staging_;
  size_t staged_ = 0;
  bool is_busy_ = false;
};

}  // namespace nybble::ggml
