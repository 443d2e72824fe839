#include "check/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "graph/float64.h"

namespace nybble::check {
namespace {

/// How many times the tolerance one element may be off by. A wrong one among many would hide in the mean.
constexpr double kOutlier = 6;
constexpr size_t kShownValues = 4;

std::string index_text(const Shape& shape, int64_t flat) {
  std::vector<int64_t> index(shape.rank());
  for (int axis = shape.rank(); axis-- > 0; flat /= shape[axis]) index[axis] = flat % shape[axis];
  return fmt::format("[{}]", fmt::join(index, ", "));
}

std::string values_from(std::span<const double> values, size_t first) {
  return fmt::format("{:.7g}", fmt::join(values.subspan(first, std::min(kShownValues, values.size() - first)), " "));
}

}  // namespace

std::vector<double> to_doubles(Type type, std::span<const std::byte> bytes) {
  const TypeInfo& block = info(type);
  const int64_t count = std::ssize(bytes) / block.block_bytes * block.block_size;
  if (count == 0) return {};
  return float64::read_row(
      {const_cast<std::byte*>(bytes.data()), {1, 1, 1, count}, {0, 0, 0, block.block_bytes}, type});
}

double compare(const Shape& shape, std::span<const double> got, std::span<const double> wanted, double tolerance) {
  double squares = 0;
  double error_squares = 0;
  double finite = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!std::isfinite(wanted[i])) continue;
    squares += wanted[i] * wanted[i];
    error_squares += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    ++finite;
  }
  const double error = error_squares == 0 ? 0 : std::sqrt(error_squares / squares);
  const double typical = std::sqrt(squares / std::max(finite, 1.0));

  const double allowed = error <= tolerance ? kOutlier * tolerance : tolerance;
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    const double size = std::max(typical, std::abs(wanted[i]));
    if (got[i] != wanted[i] && !(std::isfinite(size) && std::abs(got[i] - wanted[i]) <= allowed * size))
      wrong.push_back(i);
  }
  if (wrong.empty()) {
    require(error <= tolerance, "error {:.2e} is over {:.2e}, evenly spread", error, tolerance);
    return error;
  }
  fail("error {:.2e}, allowed {:.2e}; {} of {} wrong, from {} to {}; got {}, wanted {}", error, tolerance, wrong.size(),
       wanted.size(), index_text(shape, wrong.front()), index_text(shape, wrong.back()), values_from(got, wrong[0]),
       values_from(wanted, wrong[0]));
}

double compare_written(const Record::Filled& before, const Bytes& got, const Bytes& wanted, double tolerance) {
  const TypeInfo& block = info(before.tensor.type());
  std::vector<double> got_values = to_doubles(block.type, got);
  std::vector<double> wanted_values = to_doubles(block.type, wanted);
  for (size_t i = 0; i < got.size() / block.block_bytes; ++i) {
    const auto is_as_before = [&](const Bytes& after) {
      return std::memcmp(&after[i * block.block_bytes], &before.bytes[i * block.block_bytes], block.block_bytes) == 0;
    };
    if (!is_as_before(got) || !is_as_before(wanted)) continue;
    for (std::vector<double>* values : {&got_values, &wanted_values})
      std::fill_n(values->data() + i * block.block_size, block.block_size, std::numeric_limits<double>::infinity());
  }
  return compare(before.tensor.shape(), got_values, wanted_values, tolerance);
}

}  // namespace nybble::check
