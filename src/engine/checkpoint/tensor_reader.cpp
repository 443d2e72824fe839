#include "engine/checkpoint/tensor_reader.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "nybble/device.h"

namespace nybble {
namespace {

// A piece is long enough to hide a transfer's latency, and adds little to peak memory even from an F32 file.
constexpr int64_t kPieceElements = 8 << 20;
// A thread's share stays in its cache while it is converted.
constexpr int64_t kShareElements = 32 << 10;

}  // namespace

void TensorReader::read(const CheckpointTensor& tensor, const Sink& sink) {
  if (tensor.shape.elements() == 0) return;
  const int64_t rows = tensor.shape.rows();
  const int64_t piece_rows = round_up(ceil_div(kPieceElements, tensor.shape[-1]), Device::kPieceRows);
  for (int64_t row = 0; row < rows; row += piece_rows) {
    const std::span<const std::byte> piece = read_piece(tensor, row, std::min(piece_rows, rows - row));
    tensor.release();
    sink(row, piece);
    done_ += std::ssize(piece);
    if (task_.progress) task_.progress(task_.name, done_, task_.bytes);
  }
}

std::span<const std::byte> TensorReader::read_piece(const CheckpointTensor& tensor, int64_t first_row, int64_t rows) {
  const int64_t row_bytes = tensor.row_bytes();
  buffer_.resize(std::max<size_t>(buffer_.size(), rows * row_bytes));
  const std::span piece = std::span(buffer_).first(rows * row_bytes);
  const int64_t share = round_up(ceil_div(kShareElements, tensor.shape[-1]), CheckpointTensor::kRunRows);
  with_context(checkpoint_.describe(tensor.name), [&] {
    pool_.for_each(ceil_div(rows, share), [&](int64_t index, int /*thread*/) {
      const int64_t row = index * share;
      tensor.read(first_row + row, piece.subspan(row * row_bytes, std::min(share, rows - row) * row_bytes));
    });
  });
  return piece;
}

}  // namespace nybble
