// Tensors that are made of others' elements as they are read.
#pragma once

#include "engine/checkpoint/checkpoint.h"

namespace nybble {

/// From an index of the result to that of the source. One that falls outside the source is an error when it is read.
using IndexSource = std::function<int64_t(int64_t index)>;

/// Rows are counted through all the leading axes.
CheckpointTensor with_rows(const CheckpointTensor& source, const Shape& shape, const IndexSource& source_row);
/// For a type that has no blocks.
CheckpointTensor with_columns(const CheckpointTensor& source, int64_t columns, const IndexSource& source_column);
/// As an F32 tensor in memory.
CheckpointTensor with_values(const CheckpointTensor& source, float (*change)(float value));
/// Swaps the last two axes of a tensor whose type has no blocks.
CheckpointTensor transposed(const std::shared_ptr<const TensorFile>& file, const TensorEntry& entry);
/// Matrices of one type and shape, along a new first axis.
CheckpointTensor stacked(std::vector<CheckpointTensor> matrices);

}  // namespace nybble
