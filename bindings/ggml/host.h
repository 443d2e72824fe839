// The host's tensors and graphs, in our terms. Operations and types go by name, because their numbers move.
#pragma once

#include <ggml-backend.h>
#include <ggml.h>

#include <functional>
#include <span>
#include <string_view>

#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble::ggml {

/// A whole graph, or a part of one.
struct HostGraph {
  std::span<ggml_tensor* const> nodes;
  uint64_t uid = 0;  ///< If it is not zero, an equal one means the same graph at the same addresses.
  /// How often the whole graph has a tensor as a source.
  std::function<int(const ggml_tensor&)> uses;
};

/// Throws if we have no such type.
Type type_of(const ggml_tensor& tensor);
/// Always of rank four.
Shape shape_of(const ggml_tensor& tensor);
Axes strides_of(const ggml_tensor& tensor);

inline std::byte* address_of(const ggml_tensor& tensor) { return static_cast<std::byte*>(tensor.data); }
/// The tensor whose memory this one is in: itself, unless it is a view or the result of a write in place.
inline const ggml_tensor& root_of(const ggml_tensor& tensor) {
  return tensor.view_src != nullptr ? *tensor.view_src : tensor;
}

/// Whether the node is a leaf or a view, or has no elements.
bool computes_nothing(const ggml_tensor& node);
/// Whether the tensor lies in memory that the host's allocator hands out again as soon as a value is dead.
bool is_transient(const ggml_tensor& tensor);

/// Writes a line to the host's log.
void log(ggml_log_level level, std::string_view line) noexcept;

/// Runs `action`, and tells whether it ended well. If not, the host's log has the cause: no exception may reach C.
template <class Action>
bool succeeds(const Action& action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    log(GGML_LOG_LEVEL_ERROR, error.what());
  } catch (...) {
    log(GGML_LOG_LEVEL_ERROR, "an unknown error");
  }
  return false;
}

}  // namespace nybble::ggml
