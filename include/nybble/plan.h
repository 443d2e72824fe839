#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nybble/device.h"

namespace nybble {

/// The memory for plans' inputs, results and intermediate values. Plans that never run at once may share one, which
/// then grows to the size of the largest. A run of any of them ends the life of the others' results.
class Workspace;
std::shared_ptr<Workspace> make_workspace(const Device& device);

struct CompileOptions {
  bool fuse = true;  ///< Off, each operation is a step by itself: slower, and the same within rounding.
  /// For testing a device: memory starts as NaN, and a run fails if a kernel writes outside its results. It is slow.
  bool guard = false;
  std::shared_ptr<Workspace> workspace;  ///< If empty, the plan has its own.
};

/// The contents of one input: a range of float, int32_t or int64_t, or bytes in the layout of files.
struct Feed {
  Feed(Tensor tensor, std::span<const std::byte> contents)
      : input(std::move(tensor)), type(input.type()), bytes(contents) {}
  template <std::ranges::contiguous_range Range, class Element = std::ranges::range_value_t<Range>>
    requires std::is_arithmetic_v<Element>
  Feed(Tensor tensor, const Range& values)
      : input(std::move(tensor)), type(kTypeOf<Element>), bytes(std::as_bytes(std::span(values))) {}

  Tensor input;
  Type type;
  std::span<const std::byte> bytes;
};

/// A graph compiled for one device, to be run any number of times.
class Plan {
 public:
  struct State;
  explicit Plan(std::unique_ptr<State> state);
  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  /// Starts a run, given every input that the outputs depend on. It may return before the device is done.
  void run(std::span<const Feed> feeds);
  void run(std::initializer_list<Feed> feeds = {}) { run(std::span(feeds.begin(), feeds.size())); }
  /// Waits for the run, and throws if it failed.
  void wait() const;
  /// For timing: does the last run's work so many times more, copying neither inputs nor results, and waits.
  void repeat(int times);

  /// Waits for the run and gives one output, in row-major order. The span lasts until the workspace's next run.
  template <class Element = float>
  std::span<const Element> result(const Tensor& output) const {
    const std::span<const std::byte> bytes = result_bytes(output, kTypeOf<Element>);
    return {reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }
  /// The same for any type, which must be the output's.
  std::span<const std::byte> result_bytes(const Tensor& output, Type type) const;

  int64_t workspace_bytes() const;
  /// A line for each step: what it does, what it writes, and which earlier steps it has to wait for.
  std::string describe() const;

 private:
  std::unique_ptr<State> state_;
};

/// Fuses and orders the operations that `outputs` depend on, and assigns their memory. An output that writes into a
/// device's array, as `set_rows` does, is run for its effect: read it with `Device::read`.
Plan compile(const Device& device, const std::vector<Tensor>& outputs, const CompileOptions& options = {});

}  // namespace nybble
