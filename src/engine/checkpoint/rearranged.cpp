#include "engine/checkpoint/rearranged.h"

#include <algorithm>
#include <cstring>

namespace nybble {

namespace {

int64_t checked_source(const IndexSource& source, int64_t index, int64_t count) {
  const int64_t found = source(index);
  require(found >= 0 && found < count, "its shape does not suit the model's settings");
  return found;
}

}  // namespace

CheckpointTensor with_rows(const CheckpointTensor& source, const Shape& shape, const IndexSource& source_row) {
  const auto read = [source, source_row](int64_t first_row, std::span<std::byte> rows) {
    const int64_t row_bytes = source.row_bytes();
    const int64_t count = std::ssize(rows) / row_bytes;
    const auto from = [&](int64_t row) { return checked_source(source_row, first_row + row, source.shape.rows()); };
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
      for (end = begin + 1; end < count && from(end) == from(begin) + end - begin;) ++end;
      source.read(from(begin), rows.subspan(begin * row_bytes, (end - begin) * row_bytes));
    }
  };
  return {source.name, source.type, shape, read, source.release};
}

CheckpointTensor with_columns(const CheckpointTensor& source, int64_t columns, const IndexSource& source_column) {
  const auto read = [source, columns, source_column](int64_t row, std::span<std::byte> rows) {
    const int64_t size = info(source.type).block_bytes;
    std::vector<std::byte> stored(source.row_bytes());
    for (; !rows.empty(); rows = rows.subspan(columns * size)) {
      source.read(row++, stored);
      for (int64_t i = 0; i < columns; ++i)
        std::memcpy(&rows[i * size], &stored[checked_source(source_column, i, source.shape[-1]) * size], size);
    }
  };
  return {source.name, source.type, source.shape.with(-1, columns), read, source.release};
}

CheckpointTensor with_values(const CheckpointTensor& source, float (*change)(float value)) {
  std::vector<float> values = source.read_floats(0, source.shape.rows());
  std::ranges::transform(values, values.begin(), change);
  return float_tensor(source.name, source.shape, values);
}

CheckpointTensor transposed(const std::shared_ptr<const TensorFile>& file, const TensorEntry& entry) {
  CheckpointTensor tensor = stored_tensor(file, entry);
  const int64_t height = entry.shape[-1];
  const int64_t width = entry.shape[-2];
  tensor.shape = entry.shape.with(-2, height).with(-1, width);
  tensor.read = [file, entry, height, width](int64_t first_row, std::span<std::byte> rows) {
    const int64_t size = info(entry.type).block_bytes;
    const int64_t count = std::ssize(rows) / (width * size);
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = first_row; row < first_row + count; ++row) {
        const int64_t from = (row / height * width + column) * height + row % height;
        std::memcpy(&rows[((row - first_row) * width + column) * size], &entry.bytes[from * size], size);
      }
    }
  };
  return tensor;
}

CheckpointTensor stacked(std::vector<CheckpointTensor> matrices) {
  const auto parts = std::make_shared<const std::vector<CheckpointTensor>>(std::move(matrices));
  const CheckpointTensor& first = parts->front();
  for (const CheckpointTensor& part : *parts)
    require(part.type == first.type && part.shape == first.shape && part.shape.rank() == 2,
            "its parts are not matrices of one type and shape");
  const auto read = [parts, each = first.shape[0], row_bytes = first.row_bytes()](int64_t row,
                                                                                  std::span<std::byte> rows) {
    while (!rows.empty()) {
      const int64_t count = std::min(std::ssize(rows) / row_bytes, each - row % each);
      (*parts)[row / each].read(row % each, rows.first(count * row_bytes));
      rows = rows.subspan(count * row_bytes);
      row += count;
    }
  };
  const auto release = [parts] {
    for (const CheckpointTensor& part : *parts) part.release();
  };
  return {first.name, first.type, {std::ssize(*parts), first.shape[0], first.shape[1]}, read, release};
}

}  // namespace nybble
