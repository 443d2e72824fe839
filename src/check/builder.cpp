#include "check/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "formats/random.h"
#include "graph/float64.h"
#include "graph/memory.h"

namespace nybble::check {
namespace {

/// Larger tensors repeat after about this many elements, which makes them quick to fill.
constexpr int64_t kLongestPeriod = 1 << 21;

Bytes encoded(Type type, std::span<const float> values) {
  Bytes bytes(byte_size(type, std::ssize(values)));
  encode(type, values, bytes);
  return bytes;
}

template <class T>
std::vector<T> repeated(std::vector<T> period, size_t size) {
  const size_t length = period.size();
  period.resize(size);
  for (size_t done = length; done < size; done += length)
    std::copy_n(period.data(), std::min(length, size - done), period.data() + done);
  return period;
}

Axes strides_of(const Shape& shape, Type type, Order order) {
  Axes sizes = shape.padded();
  sizes[3] /= info(type).block_size;
  std::array inner_first = {3, 2, 1, 0};
  if (order == Order::kPermuted) inner_first = {3, 1, 2, 0};
  if (order == Order::kTransposed) inner_first = {2, 3, 1, 0};
  Axes strides{};
  int64_t blocks = order == Order::kStepped ? 2 : 1;
  for (const int axis : inner_first) {
    strides[axis] = blocks * info(type).block_bytes;
    blocks = blocks * sizes[axis] + (order == Order::kPadded ? 3 : 0);
  }
  return strides;
}

void scatter(const Bytes& bytes, const Operand& to) {
  const TypeInfo& block = info(to.type);
  const int64_t row_bytes = byte_size(to.type, to.sizes[3]);
  const int64_t run = to.strides[3] == block.block_bytes ? row_bytes : block.block_bytes;
  const std::byte* from = bytes.data();
  float64::for_each_row(to, [&](const float64::RowIndex& at) {
    for (int64_t i = 0; i * run < row_bytes; ++i, from += run)
      std::memcpy(to.row(at[0], at[1], at[2]) + i * to.strides[3], from, run);
  });
}

}  // namespace

std::string_view name(Order order) {
  return std::array{"contiguous", "padded", "permuted", "transposed", "stepped"}[static_cast<size_t>(order)];
}

Range weight_range(int64_t width) {
  const float most = std::sqrt(3 / static_cast<float>(std::max<int64_t>(width, 1)));
  return {-most, most};
}

Builder::Builder(Device device, uint64_t seed, std::string_view case_name, Purpose purpose)
    : device_(std::move(device)), state_(seed), purpose_(purpose) {
  for (const char letter : case_name) state_ = next() + static_cast<unsigned char>(letter);
}

// SplitMix64. The standard's distributions differ from one library to the next.
uint64_t Builder::next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

int64_t Builder::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(next() % static_cast<uint64_t>(high - low + 1));
}

Shape Builder::shape() {
  std::vector<int64_t> sizes(between(0, 3));
  for (int64_t& size : sizes) size = between(1, 7);
  sizes.push_back(chance() ? between(1, 300) : 8 * between(1, 40));
  return Shape(sizes);
}

std::vector<float> Builder::uniform(int64_t count, Range range) {
  std::vector<float> values(count);
  for (float& value : values)
    value = range.low + (range.high - range.low) * static_cast<float>(next() >> 40) * 0x1p-24F;
  return values;
}

std::vector<float> Builder::shuffled(int64_t count) {
  std::vector<float> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  for (int64_t i = 1; i < count; ++i) std::swap(numbers[i], numbers[between(0, i)]);
  return numbers;
}

Bytes Builder::random_bytes(Type type, int64_t count, Range range) {
  // An odd number of blocks, so that rows seldom line up with the period.
  const int64_t fresh = std::min(count, kLongestPeriod + info(type).block_size);
  if (!is_quantized(type)) return repeated(encoded(type, uniform(fresh, range)), byte_size(type, count));
  Bytes period(byte_size(type, fresh));
  formats::fill_random(type, period, next(), (range.high - range.low) / std::sqrt(12.0F));
  return repeated(std::move(period), byte_size(type, count));
}

Tensor Builder::filled_in_pieces(const Tensor& tensor, Range range) {
  const int64_t rows = tensor.shape().rows();
  const int64_t width = tensor.shape()[-1];
  const int64_t piece_rows = std::min(rows, round_up(ceil_div(kLongestPeriod, width), Device::kPieceRows));
  const Bytes piece = random_bytes(tensor.type(), piece_rows * width, range);
  for (int64_t row = 0; row < rows; row += piece_rows)
    device_.write(tensor, std::span(piece).first(byte_size(tensor.type(), std::min(piece_rows, rows - row) * width)),
                  row);
  return noted(tensor);
}

Tensor Builder::input(const Shape& shape, Type type, Range range) {
  return input_of_bytes(shape, type, random_bytes(type, shape.elements(), range));
}

Tensor Builder::array(const Shape& shape, Type type, Range range, Order order) {
  if (is_timing_gpu() && order == Order::kContiguous) return filled_in_pieces(device_.zeros(shape, type), range);
  return array_of_bytes(shape, type, random_bytes(type, shape.elements(), range), order);
}

Tensor Builder::strided(const Shape& shape, Type type, Range range) {
  return array(shape, type, range, pick(std::span(kOrders).first(is_quantized(type) ? 3 : kOrders.size())));
}

Tensor Builder::weight(const Shape& shape, Type type) {
  if (is_timing_gpu()) return filled_in_pieces(device_.weight(shape, type), weight_range(shape[-1]));
  return noted(device_.weight(shape, type, random_bytes(type, shape.elements(), weight_range(shape[-1]))));
}

Tensor Builder::indices(const Shape& shape, int64_t limit, Type type) {
  std::vector<float> values(shape.elements());
  for (float& value : values) value = static_cast<float>(between(0, limit - 1));
  return input_of(shape, values, type);
}

Tensor Builder::distinct_indices(const Shape& shape, int64_t limit, Type type) {
  std::vector<float> values;
  for (int64_t row = 0; row < shape.rows(); ++row)
    std::copy_n(shuffled(limit).begin(), shape[-1], std::back_inserter(values));
  return input_of(shape, values, type);
}

Tensor Builder::input_of(const Shape& shape, const std::vector<float>& values, Type type) {
  return input_of_bytes(shape, type, encoded(type, repeated(values, shape.elements())));
}

Tensor Builder::array_of(const Shape& shape, const std::vector<float>& values, Type type, Order order) {
  return array_of_bytes(shape, type, encoded(type, repeated(values, shape.elements())), order);
}

Tensor Builder::weight_of(const Shape& shape, const std::vector<float>& values, Type type) {
  return noted(device_.weight(shape, type, encoded(type, repeated(values, shape.elements()))));
}

Tensor Builder::input_of_bytes(const Shape& shape, Type type, Bytes bytes) {
  return noted(record_.inputs.emplace_back(Record::Filled{nybble::input(shape, type), std::move(bytes)}).tensor);
}

Tensor Builder::array_of_bytes(const Shape& shape, Type type, const Bytes& bytes, Order order) {
  if (purpose_ == Purpose::kTiming && order == Order::kContiguous) return noted(device_.array(shape, type, bytes));
  const TypeInfo& block = info(type);
  const Axes strides = strides_of(shape, type, order);
  const int64_t margin = std::lcm(Memory::kAlignment, block.block_bytes);
  const int64_t start = margin + (order == Order::kPadded ? block.block_bytes : 0);
  Bytes memory(start + strides[0] * shape[-4] + margin, kPoison);
  scatter(bytes, {memory.data() + start, shape.padded(), strides, type});
  const Tensor whole = device_.array({std::ssize(memory) / block.block_bytes * block.block_size}, type, memory);
  record_.arrays.push_back({whole, std::move(memory)});
  return noted(whole.as_strided(shape, strides, start));
}

Tensor Builder::expect(const Tensor& output, std::vector<double> values, double tolerance) {
  record_.expected.push_back({output, repeated(std::move(values), output.shape().elements()), tolerance});
  return output;
}

}  // namespace nybble::check
