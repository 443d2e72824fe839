// Results that are written past the caches, which spares reading what they overwrite.
#pragma once

#include "devices/cpu/fetch.h"
#include "devices/cpu/machine.h"
#include "devices/cpu/vector/moves.h"

namespace nybble::cpu {

/// Whether so many elements of `result` are better written past the caches.
inline bool is_streamed(const Operand& result, int64_t elements) {
  const int64_t bytes = info(result.type).block_bytes;
  return is_float(result.type) && result.strides[3] == bytes && elements * bytes >= kLeastStreamed;
}

/// As Machine::write, for a result that `is_streamed`.
inline void stream_columns(const Machine& machine, const Operand& result, std::byte* row, Range columns,
                           const float* values) {
  std::byte* to = row + columns.first * result.strides[3];
  if (result.type != Type::F32) return machine.rows.narrow_streamed(result.type, values, to, columns.size());
  kernels<MoveKernels>(machine.isa).stream(values, to, columns.size() * result.strides[3]);
}

/// Ends a thread's task, if it has streamed.
inline void finish_streams(const Machine& machine, bool streams) {
  if (streams) kernels<MoveKernels>(machine.isa).finish_streams();
}

}  // namespace nybble::cpu
