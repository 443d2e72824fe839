// argsort and top_k, a row to a thread. Short rows compare all pairs, or go through a sorting network side by side. Of
// long ones, a few of many are sifted out, and the rest take a radix sort.
#include "graph/ops/sort.h"

#include <numeric>

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/moves.h"
#include "devices/cpu/vector/reductions.h"

namespace nybble::cpu {
namespace {

/// Sorts by the upper halves, a byte at a time. It is stable, so the indices in the lower halves stay in order.
void radix_sort(std::span<uint64_t> ranks, std::span<uint64_t> spare) {
  std::array<std::array<uint32_t, 256>, 4> counts{};
  const auto digit = [](uint64_t rank, size_t place) { return rank >> (32 + 8 * place) & 0xff; };
  for (const uint64_t rank : ranks) {
    for (size_t place = 0; place < counts.size(); ++place) ++counts[place][digit(rank, place)];
  }
  for (size_t place = 0; place < counts.size(); ++place) {
    auto& next = counts[place];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (const uint64_t rank : ranks) spare[next[digit(rank, place)]++] = rank;
    std::swap(ranks, spare);
  }
}

// Long enough to hide the cost of finding its greatest key, and short enough to be read again.
constexpr int64_t kStretch = 512;

/// Leaves the ranks of the `count` greatest at the start of `kept`. Whenever that fills up, it is cut down to the best
/// so far, and the last of those sets a bar that vectors skip ahead to. The first bar comes from the stretches'
/// greatest keys, which `tops` has room for twice, and few stretches have anything that passes it.
void sift(const ReductionKernels& loops, std::span<const float> row, int64_t count, std::span<uint64_t> kept,
          std::span<uint64_t> tops) {
  const int64_t stretches = std::ssize(tops) / 2;
  for (int64_t i = 0; i < stretches; ++i) {
    const Range part = piece(i, kStretch, std::ssize(row));
    tops[i] = tops[stretches + i] = loops.greatest(&row[part.first], part.size()).key;
  }
  uint32_t bar = 0;
  if (stretches >= count) {
    std::nth_element(tops.begin() + stretches, tops.end() - count, tops.end());
    bar = tops.end()[-count] - 1;
  }

  auto end = kept.begin();
  for (int64_t stretch = 0; stretch < stretches; ++stretch) {
    if (tops[stretch] <= bar) continue;
    const Range part = piece(stretch, kStretch, std::ssize(row));
    const auto next = [&](int64_t i) { return i + loops.first_above(row.data() + i, part.end - i, bar); };
    for (int64_t i = next(part.first); i < part.end; i = next(i + 1)) {
      *end++ = Sort::rank(row[i], i, true);
      if (end < kept.end()) continue;
      std::nth_element(kept.begin(), kept.begin() + count - 1, end);
      end = kept.begin() + count;
      bar = sort_key(row[static_cast<uint32_t>(end[-1])]);
    }
  }
  std::sort(kept.begin(), end);
}

bool is_short(const Sort& op) { return op.x.shape()[-1] <= ReductionKernels::kShortRow; }
bool wants_few(const Sort& op) { return op.descending && op.count * 32 <= op.x.shape()[-1]; }

int64_t ranks_kept(const Sort& op) { return 2 * op.count + 16; }

int64_t ranks_needed(const Sort& op) {
  if (is_short(op)) return 0;
  return wants_few(op) ? ranks_kept(op) + 2 * ceil_div(op.x.shape()[-1], kStretch) : 2 * op.x.shape()[-1];
}

void sort_row(const ReductionKernels& loops, const Sort& op, std::span<const float> row, std::span<uint64_t> ranks,
              int32_t* indices) {
  if (is_short(op)) return loops.sort_short(row.data(), row.size(), op.descending, indices, op.count);
  if (wants_few(op)) {
    sift(loops, row, op.count, ranks.first(ranks_kept(op)), ranks.subspan(ranks_kept(op)));
  } else {
    for (size_t i = 0; i < row.size(); ++i) ranks[i] = Sort::rank(row[i], i, op.descending);
    radix_sort(ranks.first(row.size()), ranks.last(row.size()));
  }
  for (int64_t i = 0; i < op.count; ++i) indices[i] = static_cast<int32_t>(ranks[i]);
}

/// Takes the greatest few of short rows, as far as those come in whole groups. Gives the first row that is left.
int64_t sort_abreast(const Machine& machine, const Sort& op, const float* x, Range rows, int32_t* indices) {
  constexpr int kAbreast = ReductionKernels::kAbreast;
  const auto& loops = kernels<ReductionKernels>(machine.isa);
  const int width = static_cast<int>(op.x.shape()[-1]);
  if (!is_short(op) || !op.descending || op.count > ReductionKernels::kFew || width < ReductionKernels::kFew)
    return rows.first;
  alignas(64) float turned[ReductionKernels::kShortRow][kAbreast];
  alignas(64) int32_t found[ReductionKernels::kFew][kAbreast];
  for (; rows.size() >= kAbreast; rows.first += kAbreast) {
    kernels<MoveKernels>(machine.isa)
        .transpose({x + rows.first * width, kAbreast, width, width * int64_t{sizeof(float)}}, turned, sizeof turned[0]);
    loops.few_down(turned[0], width, found[0]);
    for (int64_t i = 0, row = rows.first; i < kAbreast; ++i, ++row) {
      for (int64_t rank = 0; rank < op.count; ++rank) indices[row * op.count + rank] = found[rank][i];
      if (found[0][i] < 0) loops.sort_short(x + row * width, width, true, indices + row * op.count, op.count);
    }
  }
  return rows.first;
}

}  // namespace

template <>
Kernel lower(Machine& machine, const Sort& op, const Step& step) {
  const int64_t rows = op.x.shape().rows();
  const int64_t width = op.x.shape()[-1];
  const int64_t bytes = padded(ranks_needed(op) * int64_t{sizeof(uint64_t)});
  const auto launch = [=, &machine, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const float* x = memory[op.x].as<float>();
    auto* indices = memory[result].as<int32_t>();
    constexpr int64_t kPasses = 8;  // About what an element costs.
    machine.for_ranges(rows, kPasses * width, [&](Range some, int thread) {
      for (int64_t row = sort_abreast(machine, op, x, some, indices); row < some.end; ++row) {
        std::byte* own = scratch + (rows < machine.threads() ? row : thread) * bytes;
        sort_row(kernels<ReductionKernels>(machine.isa), op, std::span(x + row * width, width),
                 std::span(reinterpret_cast<uint64_t*>(own), ranks_needed(op)), indices + row * op.count);
      }
    });
  };
  return {launch, std::min<int64_t>(rows, machine.threads()) * bytes};
}

}  // namespace nybble::cpu
