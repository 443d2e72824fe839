// The fused product, in two jobs. The first normalizes each token and puts it in the forms that the weights take. In
// the second, a task multiplies one tile of one branch, and runs its epilogue while the results are in the cache.
#include "graph/ops/projection.h"

#include <numeric>

#include "devices/cpu/fetch.h"
#include "devices/cpu/indexed_rows.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/multiplier.h"
#include "devices/cpu/norm.h"
#include "devices/cpu/rope.h"

namespace nybble::cpu {
namespace {

// How far ahead of the epilogue its memory is fetched.
constexpr int64_t kTokensAhead = 6;

constexpr Scalar kAdd{Function::kAdd};
constexpr Scalar kMultiply{Function::kMultiply};

/// A branch with addresses.
struct Bound {
  Bound() = default;
  Bound(const Projection::Branch& branch, const Memory& memory)
      : weights{memory[branch.linear.weight], memory[branch.multiplier.weight]},
        biases{memory[branch.linear.bias].as<const float>(), memory[branch.multiplier.bias].as<const float>()},
        residual(memory[branch.residual].as<const float>()),
        rows(memory[branch.rows]),
        result(memory[branch.result]) {
    if (branch.rope) rotator.emplace(*branch.rope, memory);
  }

  std::array<Operand, 2> weights;
  std::array<const float*, 2> biases{};
  std::optional<Rotator> rotator;
  const float* residual = nullptr;
  Operand rows;
  Operand result;
};

class Projector {
 public:
  Projector(Machine& machine, const Projection& op) : machine_(&machine), op_(op), factors_(op.branches.size()) {
    for (size_t branch = 0; branch < op.branches.size(); ++branch) {
      for (const Tensor& weight : {op.branches[branch].linear.weight, op.branches[branch].multiplier.weight}) {
        if (weight) add_factor(branch, Multiplier(machine, weight.type(), op.width()));
      }
    }
    plan_tasks();
  }

  int64_t scratch_bytes() const { return inputs_bytes_ + machine_->threads() * thread_bytes(); }

  void operator()(const Memory& memory, std::byte* scratch) const {
    prepare_inputs(memory, scratch);
    std::array<Bound, Projection::kMaxBranches> bound;
    for (size_t i = 0; i < op_.branches.size(); ++i) bound[i] = Bound(op_.branches[i], memory);
    machine_->pool.for_each(std::ssize(tasks_), [&](int64_t index, int thread) {
      const Task& task = tasks_[index];
      run(task, bound[task.branch], scratch, thread_scratch(scratch, thread));
    });
  }

 private:
  /// One weight's product, and where in the scratch memory its inputs lie.
  struct Factor {
    Multiplier multiplier;
    int64_t inputs;
  };

  struct Task {
    size_t branch;
    Tile tile;
  };

  int64_t thread_bytes() const { return std::max(2 * product_bytes_, padded_floats(op_.width())); }
  std::byte* thread_scratch(std::byte* scratch, int thread) const {
    return scratch + inputs_bytes_ + thread * thread_bytes();
  }

  void add_factor(size_t branch, const Multiplier& multiplier) {
    auto form = std::ranges::find_if(
        forms_, [&](const Factor& known) { return multiplier.takes_same_inputs(known.multiplier); });
    if (form == forms_.end()) {
      form = forms_.insert(form, {multiplier, inputs_bytes_});
      inputs_bytes_ += multiplier.input_bytes(op_.tokens());
    }
    factors_[branch].push_back({multiplier, form->inputs});
  }

  /// Tasks shrink toward the end, so that the threads start long streams and still finish together.
  void plan_tasks() {
    int64_t left = 0;
    for (size_t branch = 0; branch < factors_.size(); ++branch)
      left += op_.branches[branch].outputs() * op_.tokens() * std::ssize(factors_[branch]);
    const int64_t tile_tokens = Multiplier::tile_tokens(op_.tokens());
    for (int64_t block = 0; block * tile_tokens < op_.tokens(); ++block) {
      for (size_t branch = 0; branch < factors_.size(); ++branch)
        plan_branch(branch, piece(block, tile_tokens, op_.tokens()), left);
    }
  }

  void plan_branch(size_t index, Range tokens, int64_t& left) {
    const Projection::Branch& branch = op_.branches[index];
    const Multiplier& first = factors_[index][0].multiplier;
    const int64_t multiple = std::lcm<int64_t>(first.panel_rows(), branch.rope ? branch.rope->head_size() : 1);
    const int64_t row_cost = tokens.size() * std::ssize(factors_[index]);
    for (Range rows; rows.end < branch.outputs(); left -= rows.size() * row_cost) {
      const int64_t share = 2 * left / (3 * machine_->threads() * row_cost);
      const int64_t size = std::min(std::max(share, first.least_rows(tokens.size())), first.most_rows(tokens.size()));
      rows = {rows.end, std::min(rows.end + round_up(size, multiple), branch.outputs())};
      tasks_.push_back({index, {rows, tokens}});
      for (const Factor& factor : factors_[index])
        product_bytes_ = std::max(product_bytes_, factor.multiplier.scratch_bytes(rows.size(), tokens.size()));
    }
  }

  void prepare_inputs(const Memory& memory, std::byte* scratch) const {
    const auto* x = memory[op_.x].as<const float>();
    const auto how = op_.norm ? std::optional(normalization(*op_.norm, memory)) : std::nullopt;
    const int64_t width = op_.width();
    const int64_t count = op_.tokens();
    machine_->for_ranges(count, width, [&](Range tokens, int thread) {
      float* normalized = floats_at(thread_scratch(scratch, thread));
      for (int64_t token = tokens.first; token < tokens.end; ++token) {
        if (how) machine_->rows.normalize(*how, x + token * width, normalized, width);
        for (const Factor& form : forms_)
          form.multiplier.set_token({scratch + form.inputs, count}, token, how ? normalized : x + token * width);
      }
    });
  }

  void run(const Task& task, const Bound& bound, std::byte* inputs, std::byte* scratch) const {
    const std::vector<Factor>& factors = factors_[task.branch];
    std::array<Results, 2> products{};
    const auto [rows, tokens] = task.tile;
    const int64_t width = bound.weights[0].sizes[2];
    const int64_t corner = (tokens.first * width + rows.first) * int64_t{sizeof(float)};
    const auto tile_of = [&](const float* all) { return Ahead{all, width * int64_t{sizeof(float)}}.moved(corner); };
    const std::array wanted{tile_of(bound.rows ? nullptr : bound.result.as<float>()), tile_of(bound.residual)};
    for (size_t i = 0; i < factors.size(); ++i) {
      products[i] = factors[i].multiplier.multiply(bound.weights[i], {inputs + factors[i].inputs, op_.tokens()},
                                                   task.tile, scratch + i * product_bytes_,
                                                   i + 1 == factors.size() ? wanted : std::span<const Ahead>());
    }
    for (int64_t i = -kTokensAhead; i < tokens.size(); ++i) {
      if (const int64_t later = i + kTokensAhead; later < tokens.size())
        fetch_outputs(bound, tokens.first + later, rows, products[0][later]);
      if (i >= 0) finish(op_.branches[task.branch], bound, tokens.first + i, rows, products[0][i], products[1][i]);
    }
  }

  /// A tile's share of each token is too short for the processor to see a stream in it. A second product may have
  /// pushed `y` out of the cache.
  static void fetch_outputs(const Bound& bound, int64_t token, Range outputs, const float* y) {
    fetch(y, outputs.size() * sizeof(float));
    const int64_t first = token * bound.weights[0].sizes[2] + outputs.first;
    if (bound.residual != nullptr) fetch(bound.residual + first, outputs.size() * sizeof(float));
    if (!bound.rows) fetch(bound.result.as<float>() + first, outputs.size() * sizeof(float));
  }

  /// The epilogue, for some outputs of one token.
  void finish(const Projection::Branch& branch, const Bound& bound, int64_t token, Range outputs, float* y,
              float* gated) const {
    const int64_t count = outputs.size();
    const int64_t width = bound.weights[0].sizes[2];
    const auto apply = [&](const Scalar& scalar, float* values, const float* others) {
      machine_->functions.apply(scalar, values, others, values, count);
    };
    if (bound.biases[0] != nullptr) apply(kAdd, y, bound.biases[0] + outputs.first);
    if (branch.activation) apply(*branch.activation, y, nullptr);
    if (bound.biases[1] != nullptr) apply(kAdd, gated, bound.biases[1] + outputs.first);
    if (gated != nullptr) apply(kMultiply, y, gated);
    if (bound.rotator) bound.rotator->turn(*machine_, token, y, count);
    if (bound.residual != nullptr) apply(kAdd, y, bound.residual + token * width + outputs.first);
    const int64_t element_bytes = info(bound.result.type).block_bytes;
    const int64_t row =
        bound.rows ? index_at("set_rows", bound.rows, bound.rows.data + token * info(bound.rows.type).block_bytes,
                              bound.result.sizes[2])
                   : token;
    const Operand flat{.strides = {0, 0, 0, element_bytes}, .type = bound.result.type};
    machine_->write(flat, bound.result.data + row * width * element_bytes, outputs, y);
  }

  Machine* machine_;
  Projection op_;
  std::vector<std::vector<Factor>> factors_;  ///< For each branch, one or two.
  std::vector<Factor> forms_;                 ///< One for each form of the inputs.
  std::vector<Task> tasks_;
  int64_t inputs_bytes_ = 0;
  int64_t product_bytes_ = 0;
};

}  // namespace

template <>
Kernel lower(Machine& machine, const Projection& op, const Step& /*step*/) {
  Projector projector(machine, op);
  const int64_t scratch_bytes = projector.scratch_bytes();
  return {std::move(projector), scratch_bytes};
}

}  // namespace nybble::cpu
