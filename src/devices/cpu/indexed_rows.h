#pragma once

#include <string_view>

#include "graph/operand.h"
#include "graph/ops/rows.h"

namespace nybble::cpu {

/// The I32 or I64 at `address`, one of `indices`. Throws in the operation's name unless it is below `size`.
inline int64_t index_at(std::string_view operation, const Operand& indices, const std::byte* address, int64_t size) {
  const int64_t index = indices.type == Type::I32 ? *reinterpret_cast<const int32_t*>(address)
                                                  : *reinterpret_cast<const int64_t*>(address);
  return checked_index(operation, index, size);
}

}  // namespace nybble::cpu
