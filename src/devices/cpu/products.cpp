// The products that multiply each of several groups of tokens by its own matrix: batched ones, and experts.
#include "devices/cpu/groups.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/multiplier.h"
#include "graph/ops/expert_product.h"
#include "graph/ops/product.h"

namespace nybble::cpu {
namespace {

/// How groups are cut into tasks, and where those keep their data in the scratch memory.
class GroupedProduct {
 public:
  /// `groups` is about how many there will be, and `most_tokens` how many may share a matrix.
  GroupedProduct(Machine& machine, const Tensor& weights, int64_t tokens, int64_t groups, int64_t most_tokens)
      : machine_(&machine),
        multiplier_(machine, weights.type(), weights.shape()[-1]),
        width_(weights.shape()[-1]),
        outputs_(weights.shape()[-2]),
        tokens_(tokens),
        tile_tokens_(Multiplier::tile_tokens(most_tokens)) {
    const int64_t parts = ceil_div(kTasksPerThread * machine.threads(), groups * ceil_div(most_tokens, tile_tokens_));
    tile_rows_ = multiplier_.tile_rows(outputs_, tile_tokens_, parts);
    thread_bytes_ = std::max(multiplier_.scratch_bytes(tile_rows_, tile_tokens_), padded_floats(width_));
  }

  int64_t tile_tokens() const { return tile_tokens_; }
  int64_t scratch_bytes() const { return multiplier_.input_bytes(tokens_) + machine_->threads() * thread_bytes_; }

  /// Token i of the inputs is row `row_of(i)` of `x`.
  template <class RowOf>
  void prepare(const Operand& x, std::byte* scratch, const RowOf& row_of) const {
    machine_->for_ranges(tokens_, width_, [&](Range tokens, int thread) {
      for (int64_t token = tokens.first; token < tokens.end; ++token) {
        const std::byte* row = row_at(x, row_index(x.sizes, row_of(token)));
        multiplier_.set_token({scratch, tokens_}, token,
                              machine_->read(x, row, {0, width_}, floats_at(thread_scratch(scratch, thread))));
      }
    });
  }

  /// The results of token i go to row `row_of(i)` of `y`.
  template <class GroupAt, class RowOf>
  void multiply(const Operand& weights, int64_t groups, const GroupAt& group_at, const RowOf& row_of, float* y,
                std::byte* scratch) const {
    const int64_t parts = ceil_div(outputs_, tile_rows_);
    machine_->pool.for_each(groups * parts, [&](int64_t task, int thread) {
      const Group group = group_at(task / parts);
      const Range rows = piece(task % parts, tile_rows_, outputs_);
      const Results results = multiplier_.multiply_one(weights, group.matrix, {scratch, tokens_}, {rows, group.tokens},
                                                       thread_scratch(scratch, thread));
      for (int64_t i = 0; i < group.tokens.size(); ++i)
        std::copy_n(results[i], rows.size(), y + row_of(group.tokens.first + i) * outputs_ + rows.first);
    });
  }

 private:
  static constexpr int64_t kTasksPerThread = 8;

  std::byte* thread_scratch(std::byte* scratch, int thread) const {
    return scratch + multiplier_.input_bytes(tokens_) + thread * thread_bytes_;
  }

  Machine* machine_;
  Multiplier multiplier_;
  int64_t width_;
  int64_t outputs_;
  int64_t tokens_;
  int64_t tile_tokens_;
  int64_t tile_rows_;
  int64_t thread_bytes_;
};

}  // namespace

template <>
Kernel lower(Machine& machine, const Product& op, const Step& step) {
  const Axes in = op.x.shape().padded();
  const Axes by = op.weight.shape().padded();
  // Consecutive matrices of x that share a weight count as one.
  const int64_t run = by[1] == 1 ? in[0] / by[0] * in[1] * in[2] : in[1] / by[1] * in[2];
  const int64_t runs = op.x.shape().rows() / run;
  const GroupedProduct product(machine, op.weight, run * runs, runs, run);
  const auto launch = [=, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const int64_t per_run = ceil_div(run, product.tile_tokens());
    const auto group_at = [&](int64_t index) {
      const int64_t first = index / per_run * run;
      const Range tokens = piece(index % per_run, product.tile_tokens(), run);
      const RowIndex at = row_index(in, first);
      return Group{at[0] / (in[0] / by[0]) * by[1] + at[1] / (in[1] / by[1]),
                   {first + tokens.first, first + tokens.end}};
    };
    product.prepare(memory[op.x], scratch, std::identity());
    product.multiply(memory[op.weight], runs * per_run, group_at, std::identity(), memory[result].as<float>(), scratch);
  };
  return {launch, product.scratch_bytes()};
}

template <>
Kernel lower(Machine& machine, const ExpertProduct& op, const Step& step) {
  const int64_t pairs = op.ids.shape().elements();
  const int64_t per_input = op.ids.shape()[-1] / op.x.shape()[-2];
  const GroupedProduct product(machine, op.weights, pairs, std::min(pairs, op.experts()), op.ids.shape()[-2]);
  const auto launch = [=, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const ExpertGroups sorted(memory[op.ids], op.experts(), product.tile_tokens(), scratch + product.scratch_bytes());
    product.prepare(memory[op.x], scratch, [&](int64_t i) { return sorted.pair_at(i) / per_input; });
    product.multiply(
        memory[op.weights], std::ssize(sorted.groups()), [&](int64_t i) { return sorted.groups()[i]; },
        [&](int64_t i) { return sorted.pair_at(i); }, memory[result].as<float>(), scratch);
  };
  return {launch, product.scratch_bytes() + ExpertGroups::scratch_bytes(pairs, op.experts())};
}

}  // namespace nybble::cpu
