#include "graph/ops/solve_triangular.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/recurrences.h"

namespace nybble::cpu {

template <>
Kernel lower(Machine& machine, const SolveTriangular& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    // Columns are independent. So many of them, of the usual 64 rows, stay in the first cache.
    constexpr int64_t kColumns = 64;
    const float* lower = memory[op.lower].as<float>();
    const float* right = memory[op.right].as<float>();
    const Operand solved = memory[result];
    const int64_t size = solved.sizes[2];
    const int64_t width = solved.sizes[3];
    const int64_t pieces = ceil_div(width, kColumns);
    machine.for_each(solved.rows() / size * pieces, size * size * 4, [&](int64_t task, int /*thread*/) {
      const int64_t matrix = task / pieces;
      const Range columns = piece(task % pieces, kColumns, width);
      const int64_t start = matrix * size * width + columns.first;
      kernels<RecurrenceKernels>(machine.isa)
          .substitute(lower + matrix * size * size, size, right + start, solved.as<float>() + start, width,
                      columns.size());
    });
  }};
}

}  // namespace nybble::cpu
