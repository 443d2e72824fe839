// What a Tensor refers to, and how operations make one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fail.h"
#include "graph/operation.h"

namespace nybble {

class Backend;

/// Memory that goes back to its device with its last owner.
using Buffer = std::shared_ptr<std::byte>;

struct Node {
  enum class Kind : uint8_t { kInput, kArray, kWeight, kView, kComputed };

  /// A contiguous value that owns its memory. Throws if its rows are not whole blocks.
  Node(Kind node_kind, Type element_type, const Shape& node_shape);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  Kind kind;
  Type type;
  Shape shape;
  Axes strides;
  uint64_t order;  ///< Nodes take effect in the order in which they were built.
  std::string name;

  std::vector<Tensor> inputs;  ///< What must come first: the operation's inputs, and the tensor viewed or written.
  Operation operation;

  const Node* owner = this;  ///< Whose memory this is. Another node's, for a view or a write in place.
  int64_t offset = 0;        ///< Bytes into that memory.

  // For arrays and weights.
  Buffer buffer;
  const Backend* home = nullptr;
  Layout layout = Layout::kFile;

  bool is_stored() const { return kind == Kind::kArray || kind == Kind::kWeight; }
  bool writes_in_place() const { return kind == Kind::kComputed && owner != this; }
  /// Its size if contiguous.
  int64_t bytes() const { return byte_size(type, shape.elements()); }
  /// The bytes from its first element to the end of its last; the largest int64_t if that overflows.
  int64_t extent() const;
};

Axes contiguous_strides(Type type, const Shape& shape);

/// Whether the elements of each row are side by side.
bool has_contiguous_rows(const Tensor& tensor);

/// The result of an operation, in new memory. Of its inputs, only `weight` may be one of `Device::weight`.
Tensor computed(Operation operation, Type type, const Shape& shape, const Tensor& weight = {});

/// The result of an operation that writes over `destination`.
Tensor computed_in_place(Operation operation, const Tensor& destination);

/// `source`, or a copy of it if it shares memory with `destination`.
Tensor apart_from(const Tensor& destination, const Tensor& source);

/// The shape that NumPy's broadcasting gives. Throws in the operation's name if there is none.
Shape broadcast_shapes(std::string_view operation, const Shape& a, const Shape& b);

/// An axis counted from the front. Throws in the operation's name if the tensor lacks it.
int checked_axis(std::string_view operation, const Tensor& tensor, int axis);

/// Whether `part` goes into `whole` a whole number of times.
constexpr bool divides(int64_t part, int64_t whole) { return part == 0 ? whole == 0 : whole % part == 0; }

}  // namespace nybble

template <>
struct fmt::formatter<nybble::Tensor> : nybble::PlainFormatter {
  static auto format(const nybble::Tensor& tensor, format_context& context) {
    return fmt::format_to(context.out(), "{}", nybble::to_string(tensor));
  }
};
