#include "devices/cpu/machine.h"

#include <cstring>

#include "base/vectorized.h"
#include "devices/cpu/vector/moves.h"
#include "formats/plain.h"
#include "formats/rounding.h"

namespace nybble::cpu {
namespace {

bool holds_floats(const Operand& operand) { return operand.type == Type::F32 && operand.strides[3] == sizeof(float); }
bool holds_halves(const Operand& operand) {
  return (operand.type == Type::F16 || operand.type == Type::BF16) && operand.strides[3] == sizeof(uint16_t);
}

}  // namespace

Machine::Machine(Isa chosen, int threads)
    : isa(chosen),
      rows(kernels<RowKernels>(isa)),
      functions(kernels<FunctionKernels>(isa)),
      floats(kernels<FloatKernels>(isa)),
      integers(kernels<IntegerKernels>(isa)),
      pool(threads) {}

const float* Machine::read(const Operand& operand, const std::byte* row, Range columns, float* buffer) const {
  if (holds_floats(operand)) return reinterpret_cast<const float*>(row) + columns.first;
  read_into(operand, row, columns, buffer);
  return buffer;
}

void Machine::read_into(const Operand& operand, const std::byte* row, Range columns, float* to) const {
  const Type type = operand.type;
  const int64_t count = columns.size();
  if (is_quantized(type)) {
    const std::byte* blocks = row + byte_size(type, columns.first);
    if (!rows.decode(type, blocks, to, count))
      decode(type, std::span(blocks, byte_size(type, count)), std::span(to, count));
    return;
  }
  const int64_t stride = operand.strides[3];
  const std::byte* from = row + columns.first * stride;
  if (holds_halves(operand)) return rows.widen(type, from, to, count);
  formats::with_format<formats::AllPlain>(type, [&]<class F>(F /*format*/) {
    if (holds_floats(operand)) {
      std::memcpy(to, from, count * sizeof(float));
    } else if (stride == 0 && count > 0) {
      vectorized([to, count, value = F::template load<float>(from)] { std::fill_n(to, count, value); });
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = F::template load<float>(from + i * stride);
    }
  });
}

float* Machine::place(const Operand& operand, std::byte* row, Range columns, float* buffer) {
  return holds_floats(operand) ? floats_at(row) + columns.first : buffer;
}

void Machine::write(const Operand& operand, std::byte* row, Range columns, const float* values) const {
  const Type type = operand.type;
  const int64_t count = columns.size();
  if (is_quantized(type)) {
    std::byte* blocks = row + byte_size(type, columns.first);
    if (type == Type::Q8_0) return kernels<MoveKernels>(isa).round_to_bytes(values, count, blocks);
    if (formats::round_blocks(type, values, count, blocks)) return;
    return encode(type, std::span(values, count), std::span(blocks, byte_size(type, count)));
  }
  const int64_t stride = operand.strides[3];
  std::byte* to = row + columns.first * stride;
  if (holds_floats(operand)) {
    if (floats_at(to) != values) std::memcpy(to, values, count * sizeof(float));
  } else if (holds_halves(operand)) {
    rows.narrow(type, values, to, count);
  } else {
    formats::with_format<formats::AllPlain>(type, [&]<class F>(F /*format*/) {
      for (int64_t i = 0; i < count; ++i) F::store(to + i * stride, values[i]);
    });
  }
}

void copy_columns(const Operand& from, const std::byte* from_row, const Operand& to, std::byte* to_row, Range columns) {
  const TypeInfo& block = info(to.type);
  const int64_t from_stride = from.strides[3];
  const int64_t to_stride = to.strides[3];
  const int64_t count = columns.size() / block.block_size;
  from_row += columns.first / block.block_size * from_stride;
  to_row += columns.first / block.block_size * to_stride;
  const auto one_by_one = [&](auto bytes) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to_row + i * to_stride, from_row + i * from_stride, bytes);
  };
  if (from_stride == block.block_bytes && to_stride == block.block_bytes) {
    std::memcpy(to_row, from_row, count * block.block_bytes);
  } else if (block.block_bytes == 4) {
    one_by_one(std::integral_constant<size_t, 4>());
  } else if (block.block_bytes == 2) {
    one_by_one(std::integral_constant<size_t, 2>());
  } else {
    one_by_one(block.block_bytes);
  }
}

}  // namespace nybble::cpu
