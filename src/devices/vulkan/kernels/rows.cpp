// The operations over whole rows.
#include "base/arithmetic.h"
#include "devices/vulkan/kernels/kernels.h"
#include "graph/ops/norm.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/reduce.h"
#include "graph/ops/softmax.h"
#include "graph/ops/solve_triangular.h"
#include "graph/ops/sort.h"

namespace nybble::vulkan {
namespace {

template <class Job>
bool add_for_each_row(Program& program, std::string_view shader, const Job& job, const Tensor& x) {
  program.add({shader, {threads_for_row(x.shape()[-1])}}, job, x.shape().rows());
  return true;
}

bool add(Program& program, const Norm& op, const Tensor& result) {
  const NormJob job{
      program.view(op.x), program.at(op.gain), program.at(op.bias), program.at(result), narrowed(op.x.shape().padded()),
      op.epsilon,         op.centered};
  return add_for_each_row(program, "norm", job, op.x);
}

bool add(Program& program, const Reduce& op, const Tensor& result) {
  const ReduceJob job{
      program.at(op.x), program.at(op.other), program.at(result), u32(op.x.shape()[-1]), u32(op.kind), op.factor,
      op.least};
  return add_for_each_row(program, "reduce", job, op.x);
}

bool add(Program& program, const Scan& op, const Tensor& result) {
  const ReduceJob job{.x = program.at(op.x), .result = program.at(result), .width = u32(op.x.shape()[-1])};
  return add_for_each_row(program, "scan", job, op.x);
}

bool add(Program& program, const Softmax& op, const Tensor& result) {
  const SoftmaxJob job{.mask = program.view(op.mask),
                       .x = program.at(op.x),
                       .sinks = program.at(op.sinks),
                       .result = program.at(result),
                       .sizes = narrowed(op.x.shape().padded()),
                       .mask_sizes = narrowed(program.operand(op.mask).sizes),
                       .scale = op.scale,
                       .max_bias = op.max_bias};
  return add_for_each_row(program, "softmax", job, op.x);
}

bool add(Program& program, const Sort& op, const Tensor& result) {
  // Routers' rows are sorted in one pass. For longer ones, counting soon costs more than a merge.
  constexpr int64_t kMostCounted = 512;
  constexpr int64_t kFirstRun = 32;
  const int64_t count = op.x.shape().elements();
  const int64_t width = op.x.shape()[-1];
  const int64_t rank_bytes = count * int64_t{sizeof(uint64_t)};
  if (rank_bytes >> 32 != 0) return false;
  int64_t sorted = width <= kMostCounted ? kMostCounted : kFirstRun;
  std::array<Address, 2> ranks{};
  if (sorted < width) ranks = {program.scratch(rank_bytes), program.scratch(rank_bytes)};
  SortJob job{program.at(op.x), 0,           ranks[0],     program.at(result), u32(count), u32(width),
              u32(op.count),    u32(sorted), op.descending};
  program.add_for_each("sort", job, count);
  for (; sorted < width; sorted *= 2) {
    job.run = u32(sorted);
    job.from = ranks[0];
    job.to = 2 * sorted < width ? ranks[1] : 0;
    program.then();
    program.add_for_each("sort", job, count);
    std::swap(ranks[0], ranks[1]);
  }
  return true;
}

bool add(Program& program, const SolveTriangular& op, const Tensor& result) {
  const Shape& shape = result.shape();
  const SolveJob job{program.at(op.lower), program.at(op.right), program.at(result),
                     u32(shape[-2]),       u32(shape[-1]),       u32(shape.elements() / shape[-2])};
  program.add_for_each("solve", job, job.count);
  return true;
}

bool add(Program& program, const Recurrence& op, const Tensor& result) {
  constexpr int64_t kEach = 8;  // Elements of a row in one thread.
  const int64_t key_size = op.key.shape()[-1];
  const auto team = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(key_size, kEach)));
  if (team > Program::kThreads) return false;
  const RecurrenceJob job{.query = program.rows(op.query),
                          .key = program.rows(op.key),
                          .value = program.rows(op.value),
                          .decay = program.rows(op.decay),
                          .first = program.rows(op.strength ? op.strength : (op.bonus ? op.bonus : op.probe)),
                          .eraser = program.rows(op.eraser),
                          .state = program.at(op.state),
                          .slots = program.at(op.slots),
                          .result = program.at(result),
                          .sizes = narrowed(op.value.shape().padded()),
                          .key_heads = u32(op.key.shape()[-2]),
                          .key_size = u32(key_size),
                          .slot_count = u32(op.state.shape()[0]),
                          .snapshots = u32(op.snapshots),
                          .scale = op.scale};
  program.add_for_each("recurrence", job, op.value.shape().elements() / op.value.shape()[1] * team,
                       {u32(op.rule), u32(team), u32(kEach)});
  return true;
}

}  // namespace

bool add_row_step(Program& program, const Step& step) {
  return add_one_of<Norm, Softmax, Reduce, Scan, Sort, SolveTriangular, Recurrence>(
      step, [&](const auto& op) { return add(program, op, step.results[0]); });
}

}  // namespace nybble::vulkan
