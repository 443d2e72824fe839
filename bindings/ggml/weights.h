#pragma once

#include <map>

#include "storage.h"

namespace nybble::ggml {

/// Which of the host's tensors are repacked. The host must always see the layout of files, so a weight is repacked
/// where it lies when a product first needs it, and restored when anything else touches it.
class Weights {
 public:
  explicit Weights(Device device) : device_(std::move(device)) {}

  /// Repacks a tensor that has `packed_room`, unless it has to stay plain, and tells whether it is now packed. If
  /// `contents` are given, they take the place of what it holds.
  bool pack(const ggml_tensor& root, std::span<const std::byte> contents = {});
  /// Restores every weight that overlaps this memory, for the host to read or write.
  void restore(std::span<std::byte> memory);
  /// The same for good, because a plan uses the tensor in the layout of files.
  void keep_plain(const ggml_tensor& root);
  /// For memory whose contents no longer matter.
  void forget(std::span<std::byte> memory);

  /// Changes whenever a plan may have become wrong.
  uint64_t version() const { return version_; }

 private:
  struct Entry {
    int64_t bytes = 0;
    Tensor packed;  ///< Nothing while it is plain.
    int packings_left = 0;
  };
  using Entries = std::map<std::byte*, Entry>;

  std::ranges::subrange<Entries::iterator> overlapping(std::span<std::byte> memory);

  Device device_;
  Entries entries_;  // They never overlap.
  uint64_t version_ = 0;
};

}  // namespace nybble::ggml
