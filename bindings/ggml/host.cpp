#include "host.h"

#include <ggml-impl.h>

#include <algorithm>
#include <optional>

namespace nybble::ggml {

Type type_of(const ggml_tensor& tensor) {
  thread_local std::array<std::optional<Type>, 256> known;
  std::optional<Type>& type = known.at(tensor.type);
  if (!type) type = type_named(ggml_type_name(tensor.type));
  return *type;
}

Shape shape_of(const ggml_tensor& tensor) { return {tensor.ne[3], tensor.ne[2], tensor.ne[1], tensor.ne[0]}; }

Axes strides_of(const ggml_tensor& tensor) {
  Axes strides{};
  std::ranges::reverse_copy(tensor.nb, strides.begin());
  return strides;
}

bool computes_nothing(const ggml_tensor& node) {
  constexpr std::array<std::string_view, 5> kIdle = {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
  return std::ranges::count(kIdle, std::string_view(ggml_op_name(node.op))) > 0 || ggml_is_empty(&node);
}

bool is_transient(const ggml_tensor& tensor) {
  return tensor.buffer != nullptr && ggml_backend_buffer_get_usage(tensor.buffer) == GGML_BACKEND_BUFFER_USAGE_COMPUTE;
}

void log(ggml_log_level level, std::string_view line) noexcept {
  ggml_log_internal(level, "nybble: %.*s\n", static_cast<int>(line.size()), line.data());
}

}  // namespace nybble::ggml
