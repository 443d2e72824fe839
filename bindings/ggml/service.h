#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "host.h"
#include "nybble/device.h"

namespace nybble::ggml {

/// One of our devices, as the host uses it: from any thread, and with no exceptions. It is opened at its first use.
/// Where the host has no way to hear of a failure, the failure is logged and the next graph fails.
class Service {
 public:
  Service(std::string name, DeviceInfo info);
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  const std::string& name() const { return name_; }
  const DeviceInfo& info() const { return info_; }
  const std::string& description() const { return description_; }
  size_t free_bytes() noexcept;

  /// Memory on the device, or pinned memory on the host. Null if there is no room.
  std::byte* allocate(size_t bytes, bool on_host) noexcept;
  void release(void* memory) noexcept;
  /// The bytes to set aside for a tensor.
  size_t room_for(const ggml_tensor& tensor) noexcept;

  void write(const ggml_tensor& tensor, size_t offset, std::span<const std::byte> from) noexcept;
  void fill(std::span<std::byte> memory, uint8_t value) noexcept;
  /// `to` is filled by the time that `finish` returns.
  void start_read(const ggml_tensor& tensor, size_t offset, std::span<std::byte> to) noexcept;

  bool supports(const ggml_tensor& node) noexcept;
  /// `threads` is for the CPU, and zero leaves the choice to it.
  bool start(const HostGraph& graph, int threads) noexcept;
  void finish() noexcept;

 private:
  struct State;

  template <class Action>
  bool attempt(const Action& action) noexcept;
  template <class Action>
  void attempt_or_fail_later(const Action& action) noexcept;

  std::string name_;
  DeviceInfo info_;
  std::string description_;
  std::mutex mutex_;
  std::unique_ptr<State> state_;
  bool has_failed_ = false;
};

/// One for each device that can be used, the best first. They last as long as the process.
std::span<const std::unique_ptr<Service>> services();

}  // namespace nybble::ggml
