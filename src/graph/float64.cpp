#include "graph/float64.h"

#include <numeric>

#include "formats/plain.h"
#include "formats/rounding.h"

namespace nybble::float64 {

Row read_row(const Operand& operand, const RowIndex& index) {
  const Axes& sizes = operand.sizes;
  Row row(sizes[3]);
  const std::byte* from = operand.row(index[0] % sizes[0], index[1] % sizes[1], index[2] % sizes[2]);
  const bool plain = formats::with_format<formats::AllPlain>(operand.type, [&]<class F>(F /*format*/) {
    for (int64_t i = 0; i < sizes[3]; ++i) row[i] = F::template load<double>(from + i * operand.strides[3]);
  });
  if (plain) return row;
  std::vector<float> floats(sizes[3]);
  decode(operand.type, std::span(from, byte_size(operand.type, sizes[3])), floats);
  return {floats.begin(), floats.end()};
}

void write_row(const Operand& operand, const RowIndex& index, std::span<const double> row) {
  std::byte* to = operand.row(index[0], index[1], index[2]);
  const bool plain = formats::with_format<formats::AllPlain>(operand.type, [&]<class F>(F /*format*/) {
    for (int64_t i = 0; i < std::ssize(row); ++i) F::store(to + i * operand.strides[3], row[i]);
  });
  if (plain) return;
  const std::vector<float> floats(row.begin(), row.end());
  if (formats::round_blocks(operand.type, floats.data(), std::ssize(floats), to)) return;
  encode(operand.type, floats, std::span(to, byte_size(operand.type, std::ssize(row))));
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace nybble::float64
