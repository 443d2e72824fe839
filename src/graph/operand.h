#pragma once

#include <cstddef>

#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble {

enum class Layout : uint8_t {
  kFile,    ///< As GGUF files hold it, with strides.
  kPacked,  ///< In an order that only its device knows.
};

/// A tensor with an address: what kernels take. Axes are padded to four, so 3 is always the last.
struct Operand {
  std::byte* data = nullptr;  ///< Null for an optional tensor that was left out.
  Axes sizes{};
  Axes strides{};  ///< In bytes.
  Type type = Type::F32;
  Layout layout = Layout::kFile;

  constexpr explicit operator bool() const { return data != nullptr; }
  constexpr int64_t rows() const { return sizes[0] * sizes[1] * sizes[2]; }

  template <class T>
  constexpr T* as() const {
    return static_cast<T*>(static_cast<void*>(data));
  }

  constexpr std::byte* row(int64_t i0, int64_t i1, int64_t i2) const {
    return data + i0 * strides[0] + i1 * strides[1] + i2 * strides[2];
  }

  /// The same elements, readable at any index of the axes whose size is one.
  constexpr Operand broadcast() const {
    Operand result = *this;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (sizes[axis] == 1) result.strides[axis] = 0;
    }
    return result;
  }
};

}  // namespace nybble
