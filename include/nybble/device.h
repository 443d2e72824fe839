#pragma once

#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "nybble/tensor.h"

namespace nybble {

class Backend;

struct DeviceInfo {
  std::string name;         ///< What opens it: "cpu", "cuda:0", "reference".
  std::string description;  ///< The hardware.
  bool is_gpu = false;
  int64_t memory = 0;  ///< Bytes.
  std::vector<std::string> features;
  std::string problem;  ///< Why it cannot be used; empty if it can.
};

struct DeviceOptions {
  int threads = 0;           ///< For the CPU. Zero means one for each core that the process may use.
  int64_t memory_limit = 0;  ///< The most bytes to take of a GPU. Zero means no limit.
};

/// The Type of a C++ element.
template <class T>
inline constexpr Type kTypeOf = T::kIsNotAnElementType;
template <>
inline constexpr Type kTypeOf<float> = Type::F32;
template <>
inline constexpr Type kTypeOf<int32_t> = Type::I32;
template <>
inline constexpr Type kTypeOf<int64_t> = Type::I64;

/// Every device, the best first, with those that cannot be used and why.
std::vector<DeviceInfo> list_devices();

/// Memory and processors that run plans. Copies refer to the same device, which lives as long as any tensor or plan
/// of it. One thread uses it at a time; open it again for another thread.
class Device {
 public:
  /// `name` is one from `list_devices`, its part before the colon, or "auto" for the best that works.
  explicit Device(std::string_view name = "auto", const DeviceOptions& options = {});

  const DeviceInfo& info() const;
  int64_t allocated_bytes() const;
  int64_t free_bytes() const;

  /// Memory that plans may read and write. On the CPU, a page costs nothing until it is written.
  Tensor zeros(const Shape& shape, Type type = Type::F32) const;
  /// The same, filled from bytes in the layout of files, or from a range of float, int32_t or int64_t.
  Tensor array(const Shape& shape, Type type, std::span<const std::byte> bytes) const;
  template <std::ranges::contiguous_range Range>
  Tensor array(const Shape& shape, const Range& values) const {
    return array(shape, kTypeOf<std::ranges::range_value_t<Range>>, std::as_bytes(std::span(values)));
  }

  /// A constant for `linear` and `get_rows` alone, which the device repacks into the order that it reads fastest.
  Tensor weight(const Shape& shape, Type type, std::span<const std::byte> bytes) const;
  /// The same from floats, which are converted or quantized to `type`.
  Tensor weight(const Shape& shape, Type type, std::span<const float> values) const;
  /// The same, for `write` to fill a piece at a time.
  Tensor weight(const Shape& shape, Type type) const;

  /// A piece of a weight starts at a multiple of this many rows, and ends at one or at the last row.
  static constexpr int64_t kPieceRows = 256;

  // These take a whole tensor that this device made, not a view, and use the layout of files. They wait for any run.

  /// Overwrites whole rows, from `first_row` on.
  void write(const Tensor& tensor, std::span<const std::byte> bytes, int64_t first_row = 0) const;
  std::vector<std::byte> read(const Tensor& tensor) const;

  const std::shared_ptr<Backend>& backend() const { return backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

}  // namespace nybble
