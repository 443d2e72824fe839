// Reductions and running sums. A long row is cut into pieces of a fixed size, which are combined in order, so that the
// result does not depend on the threads.
#include "graph/ops/reduce.h"

#include <cmath>
#include <numeric>

#include "devices/cpu/lower.h"
#include "devices/cpu/streams.h"
#include "devices/cpu/vector/reductions.h"
#include "graph/ops/scalar.h"

namespace nybble::cpu {
namespace {

using Kind = Reduce::Kind;

// It fits the first cache, where a piece is read a second time.
constexpr int64_t kPiece = 4096;
// Up to here, a vector does better with one element of many rows than with many elements of one.
constexpr int64_t kNarrow = 24;

/// Contiguous rows, as pieces numbered through all of them.
struct Pieces {
  explicit Pieces(const Shape& shape) : rows(shape.rows()), width(shape[-1]), in_row(ceil_div(width, kPiece)) {}

  int64_t count() const { return rows * in_row; }
  /// Counted from the start of the tensor.
  Range elements(int64_t index) const {
    const int64_t start = index / in_row * width;
    const Range columns = piece(index % in_row, kPiece, width);
    return {start + columns.first, start + columns.end};
  }

  int64_t rows;
  int64_t width;
  int64_t in_row;
};

class Reducer {
 public:
  Reducer(const Machine& machine, const Reduce& op, const Memory& memory, const Tensor& result)
      : op_(op),
        rows_(machine.rows),
        loops_(kernels<ReductionKernels>(machine.isa)),
        pieces_(op.x.shape()),
        x_(memory[op.x]),
        other_(memory[op.other]),
        result_(memory[result]) {}

  /// A sum, a count, or the greatest key times kPiece plus its place.
  double of_piece(Range elements) const {
    const float* x = x_.as<float>() + elements.first;
    const int64_t count = elements.size();
    switch (op_.kind) {
      case Kind::kLength: return rows_.dot(x, x, count);
      case Kind::kArgmax: {
        const auto [key, index] = loops_.greatest(x, count);
        return static_cast<double>(key * kPiece + index);
      }
      case Kind::kMatches:
        return loops_.count_equal(x_.as<int32_t>() + elements.first, other_.as<int32_t>() + elements.first, count);
      default: return rows_.sum(x, count);
    }
  }

  void finish_row(int64_t row, std::span<const double> parts) const {
    if (op_.kind == Kind::kArgmax) {
      const auto best =
          std::ranges::max_element(parts, {}, [](double part) { return static_cast<int64_t>(part) / kPiece; });
      result_.as<int32_t>()[row] =
          static_cast<int32_t>((best - parts.begin()) * kPiece + static_cast<int64_t>(*best) % kPiece);
      return;
    }
    const double total = std::accumulate(parts.begin(), parts.end(), 0.0);
    if (op_.kind == Kind::kMatches) {
      result_.as<int64_t>()[row] = static_cast<int64_t>(total);
    } else {
      result_.as<float>()[row] =
          op_.kind == Kind::kSum ? total * op_.factor : std::max<float>(std::sqrt(total), op_.least);
    }
  }

 private:
  const Reduce& op_;
  const RowKernels& rows_;
  const ReductionKernels& loops_;
  Pieces pieces_;
  Operand x_;
  Operand other_;
  Operand result_;
};

/// Sums or argmax.
void reduce_narrow(Machine& machine, const Reduce& op, const Operand& x, const Operand& result) {
  constexpr int64_t kTurned = ReductionKernels::kTurned;
  const int64_t width = x.sizes[3];
  machine.for_each(ceil_div(x.rows(), kTurned), kTurned * width, [&](int64_t index, int /*thread*/) {
    const Range rows = piece(index, kTurned, x.rows());
    alignas(64) float columns[kNarrow][kTurned];
    kernels<MoveKernels>(machine.isa)
        .transpose({x.as<float>() + rows.first * width, rows.size(), width, width * int64_t{sizeof(float)}}, columns,
                   sizeof columns[0]);
    if (op.kind == Kind::kArgmax)
      return kernels<ReductionKernels>(machine.isa)
          .argmax_down(columns[0], static_cast<int>(width), result.as<int32_t>() + rows.first, rows.size(),
                       {x.as<float>() + rows.end * width, sizeof(float)});
    for (int64_t i = 1; i < width; ++i) machine.rows.add_scaled(columns[i], 1, columns[0], rows.size());
    machine.functions.apply({Function::kScale, {op.factor}}, columns[0], nullptr, result.as<float>() + rows.first,
                            rows.size());
  });
}

/// Long rows go a wave of pieces at a time: first their sums, and then, while the caches hold them, their running sums,
/// during which the next wave is fetched.
void scan_in_waves(Machine& machine, const Pieces& pieces, const float* x, float* y, bool streams) {
  constexpr int64_t kWave = 256;
  std::array<float, kWave> starts{};
  double carried = 0;
  for (int64_t first = 0; first < pieces.count(); first += kWave) {
    const int64_t count = std::min(kWave, pieces.count() - first);
    const auto for_each_piece = [&](const auto& action) {
      machine.for_ranges(count, kPiece, [&](Range some, int /*thread*/) {
        for (int64_t i = some.first; i < some.end; ++i) action(starts[i], pieces.elements(first + i));
        finish_streams(machine, streams);
      });
    };
    for_each_piece([&](float& sum, Range part) { sum = machine.rows.sum(x + part.first, part.size()); });
    for (int64_t i = 0; i < count; ++i) {
      if ((first + i) % pieces.in_row == 0) carried = 0;
      carried += std::exchange(starts[i], static_cast<float>(carried));
    }
    for_each_piece([&](float start, Range part) {
      kernels<ReductionKernels>(machine.isa)
          .running_sums(x + part.first, start, y + part.first, part.size(), streams,
                        {x + part.first + kWave * kPiece, sizeof(float)});
    });
  }
}

}  // namespace

template <>
Kernel lower(Machine& machine, const Reduce& op, const Step& step) {
  const Pieces pieces(op.x.shape());
  const auto launch = [&machine, op, pieces, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    if (pieces.width <= kNarrow && (op.kind == Kind::kSum || op.kind == Kind::kArgmax))
      return reduce_narrow(machine, op, memory[op.x], memory[result]);
    const Reducer reducer(machine, op, memory, result);
    if (pieces.in_row == 1) {
      return machine.for_each(pieces.rows, pieces.width, [&](int64_t row, int /*thread*/) {
        reducer.finish_row(row, std::array{reducer.of_piece({row * pieces.width, (row + 1) * pieces.width})});
      });
    }
    const std::span parts(reinterpret_cast<double*>(scratch), pieces.count());
    machine.for_each(pieces.count(), kPiece,
                     [&](int64_t i, int /*thread*/) { parts[i] = reducer.of_piece(pieces.elements(i)); });
    machine.for_each(pieces.rows, pieces.in_row, [&](int64_t row, int /*thread*/) {
      reducer.finish_row(row, parts.subspan(row * pieces.in_row, pieces.in_row));
    });
  };
  return {launch, pieces.in_row == 1 ? 0 : pieces.count() * int64_t{sizeof(double)}};
}

template <>
Kernel lower(Machine& machine, const Scan& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    const Pieces pieces(op.x.shape());
    const float* x = memory[op.x].as<float>();
    auto* y = memory[result].as<float>();
    // No line may be written partly past the caches and partly through them.
    const int64_t row_bytes = pieces.width * int64_t{sizeof(float)};
    const bool streams =
        result.node().bytes() >= kLeastStreamed && (row_bytes % kCacheLine == 0 || kCacheLine % row_bytes == 0);
    if (pieces.in_row > 1) return scan_in_waves(machine, pieces, x, y, streams);
    machine.for_ranges(pieces.rows, pieces.width, [&](Range rows, int /*thread*/) {
      const int64_t first = rows.first * pieces.width;
      kernels<ReductionKernels>(machine.isa)
          .running_sums_of_rows(x + first, y + first, rows.size(), pieces.width, streams);
      finish_streams(machine, streams);
    });
  }};
}

}  // namespace nybble::cpu
