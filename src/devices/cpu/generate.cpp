#include "graph/ops/generate.h"

#include "base/vectorized.h"
#include "devices/cpu/lower.h"
#include "formats/plain.h"

namespace nybble::cpu {
namespace {

template <class F>
void fill(const Generate op, Range range, std::byte* to) {  // A copy, which no store can change.
  const auto count = static_cast<int32_t>(range.size());
  if (op.step == 0) {
    for (int64_t i = 0; i < count; ++i) F::store(to + i * F::kBytes, op.start);
  } else {
    for (int32_t i = 0; i < count; ++i)
      F::store(to + int64_t{i} * F::kBytes, op.start + op.step * (static_cast<double>(range.first) + i));
  }
}

}  // namespace

template <>
Kernel lower(Machine& machine, const Generate& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    using Formats = std::tuple<formats::F32, formats::F16, formats::BF16, formats::Plain<Type::I32, int32_t>>;
    std::byte* data = memory[result].data;
    // Within a piece, indices are 32-bit, which vectors can convert to floats.
    constexpr int64_t kPiece = 8192;
    const int64_t count = result.shape().elements();
    machine.for_each(ceil_div(count, kPiece), kPiece, [&](int64_t index, int /*thread*/) {
      const Range range = piece(index, kPiece, count);
      formats::with_format<Formats>(result.type(), [&]<class F>(F /*format*/) {
        vectorized([&] { fill<F>(op, range, data + range.first * F::kBytes); });
      });
    });
  }};
}

}  // namespace nybble::cpu
