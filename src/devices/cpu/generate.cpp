#include "graph/ops/generate.h"

#include "devices/cpu/lower.h"
#include "formats/plain.h"

namespace nybble::cpu {

template <>
Kernel lower(Machine& machine, const Generate& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    using Formats = std::tuple<formats::F32, formats::F16, formats::BF16, formats::Plain<Type::I32, int32_t>>;
    std::byte* data = memory[result].data;
    machine.for_ranges(result.shape().elements(), 1, [&](Range range, int /*thread*/) {
      // The copies tell the compiler that no store changes them.
      formats::with_format<Formats>(result.type(), [values = op, to = data, range]<class F>(F /*format*/) {
        if (values.step == 0) {
          for (int64_t i = range.first; i < range.end; ++i) F::store(to + i * F::kBytes, values.start);
        } else {
          for (int64_t i = range.first; i < range.end; ++i) F::store(to + i * F::kBytes, values.at(i));
        }
      });
    });
  }};
}

}  // namespace nybble::cpu
