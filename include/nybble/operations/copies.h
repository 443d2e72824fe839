// Operations that move elements. Those that write in place take effect in the order in which they were built, and only
// if the plan's outputs depend on the tensor that they return.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// A contiguous copy.
Tensor copy(const Tensor& x);
/// `x` itself if it is contiguous, else a copy.
Tensor contiguous(const Tensor& x);
/// `x` itself if it has this type, else a converted copy. Integers round toward zero and saturate.
Tensor cast(const Tensor& x, Type type);

/// Writes `value`, broadcast and converted, over `destination`, which may be a view. Returns the written destination.
Tensor assign(const Tensor& destination, const Tensor& value);
/// The same for `part`, a view that was taken from `whole`. Returns the written whole.
Tensor assign_part(const Tensor& whole, const Tensor& part, const Tensor& value);

/// Rows of a table [..., rows, width] in any format, chosen by I32 or I64 `indices` [..., count]. The result is
/// [..., count, width], in F32 unless the table holds integers. An index outside the table fails the run.
Tensor get_rows(const Tensor& table, const Tensor& indices);

/// Writes F32 `rows` [..., count, width] into `table` at `indices` [..., count], whose leading axes repeat as needed.
/// The indices must differ from each other. Returns the written table.
Tensor set_rows(const Tensor& table, const Tensor& indices, const Tensor& rows);

}  // namespace nybble
