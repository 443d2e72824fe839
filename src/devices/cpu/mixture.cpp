// A layer of experts whose scores are given. Tokens are grouped by expert, so each expert is read once. A task of the
// last product takes some outputs through all the experts, in their order, and adds to the result as it goes: nothing
// is kept for each expert, and a token's sum depends on no other token.
#include "graph/ops/mixture.h"

#include <cmath>

#include "devices/cpu/groups.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/multiplier.h"
#include "graph/ops/sort.h"

namespace nybble::cpu {
namespace {

// Enough to even out the threads, and few enough that each reads long streams.
constexpr int64_t kTasksPerThread = 4;

class Mixer {
 public:
  Mixer(Machine& machine, const Mixture& op, Tensor result)
      : machine_(&machine),
        op_(op),
        result_(std::move(result)),
        first_(machine, op.gate.type(), op.width()),
        last_(machine, op.down.type(), op.inner()),
        pairs_(op.tokens() * op.used),
        tile_tokens_(Multiplier::tile_tokens(std::min(op.tokens(), round_up(3 * ceil_div(pairs_, op.experts()), 32)))),
        first_rows_(first_.tile_rows(op.inner(), tile_tokens_, ceil_div(kTasksPerThread * machine.threads(), op.used))),
        last_rows_(last_.tile_rows(op.width(), tile_tokens_, kTasksPerThread * machine.threads())),
        product_bytes_(first_.scratch_bytes(first_rows_, tile_tokens_)),
        thread_bytes_(std::max({2 * product_bytes_, last_.scratch_bytes(last_rows_, tile_tokens_),
                                padded(op.experts() * sizeof(uint64_t))})) {
    const auto take = [&](int64_t bytes) { return std::exchange(scratch_bytes_, scratch_bytes_ + bytes); };
    take(machine.threads() * thread_bytes_);
    ids_ = take(padded(pairs_ * sizeof(int32_t)));
    shares_ = take(padded_floats(pairs_));
    groups_ = take(ExpertGroups::scratch_bytes(pairs_, op.experts()));
    tokens_ = take(first_.input_bytes(op.tokens()));
    inputs_ = take(std::max(first_.input_bytes(pairs_), last_.input_bytes(pairs_)));
    hidden_ = take(padded_floats(pairs_ * op.inner()));
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void operator()(const Memory& memory, std::byte* scratch) const {
    const Inputs tokens{scratch + tokens_, op_.tokens()};
    const Inputs inputs{scratch + inputs_, pairs_};
    const auto* x = memory[op_.x].as<const float>();
    const auto* scores = memory[op_.scores].as<const float>();
    machine_->for_each(op_.tokens(), op_.width(), [&](int64_t token, int thread) {
      choose(scores + token * op_.experts(), token, scratch, thread);
      first_.set_token(tokens, token, x + token * op_.width());
    });
    const Operand ids{.data = scratch + ids_,
                      .sizes = {1, 1, op_.tokens(), op_.used},
                      .strides = {0, 0, op_.used * int64_t{sizeof(int32_t)}, sizeof(int32_t)},
                      .type = Type::I32};
    const ExpertGroups sorted(ids, op_.experts(), tile_tokens_, scratch + groups_);
    machine_->for_each(pairs_, op_.width() / 4, [&](int64_t place, int /*thread*/) {
      first_.copy_token(tokens, sorted.pair_at(place) / op_.used, inputs, place);
    });
    apply_gates(memory, sorted, scratch);
    machine_->for_each(pairs_, op_.inner(), [&](int64_t place, int /*thread*/) {
      last_.set_token(inputs, place, floats_at(scratch + hidden_) + place * op_.inner());
    });
    add_up(memory, sorted, scratch);
  }

 private:
  /// Finds a token's experts and their shares.
  void choose(const float* scores, int64_t token, std::byte* scratch, int thread) const {
    const std::span ranks(reinterpret_cast<uint64_t*>(scratch + thread * thread_bytes_), op_.experts());
    for (uint32_t i = 0; i < ranks.size(); ++i) ranks[i] = Sort::rank(scores[i], i, true);
    std::ranges::partial_sort(ranks, ranks.begin() + op_.used);
    const auto expert_of = [](uint64_t rank) { return static_cast<int32_t>(rank); };
    const auto weight_of = [&](uint64_t rank) {
      return std::exp(scores[expert_of(rank)] - scores[expert_of(ranks[0])]);
    };
    float total = 0;
    for (const uint64_t rank : ranks.first(op_.normalizes ? op_.used : op_.experts())) total += weight_of(rank);
    for (int64_t slot = 0, pair = token * op_.used; slot < op_.used; ++slot, ++pair) {
      reinterpret_cast<int32_t*>(scratch + ids_)[pair] = expert_of(ranks[slot]);
      floats_at(scratch + shares_)[pair] = weight_of(ranks[slot]) / total;
    }
  }

  void apply_gates(const Memory& memory, const ExpertGroups& sorted, std::byte* scratch) const {
    const std::array weights{memory[op_.gate], memory[op_.up]};
    const int64_t parts = ceil_div(op_.inner(), first_rows_);
    machine_->pool.for_each(std::ssize(sorted.groups()) * parts, [&](int64_t task, int thread) {
      const Group& group = sorted.groups()[task / parts];
      const Range rows = piece(task % parts, first_rows_, op_.inner());
      const auto product = [&](int which) {
        return first_.multiply_one(weights[which], group.matrix, {scratch + inputs_, pairs_}, {rows, group.tokens},
                                   scratch + thread * thread_bytes_ + which * product_bytes_);
      };
      const Results gates = product(0);
      const Results values = product(1);
      for (int64_t i = 0; i < group.tokens.size(); ++i) {
        float* hidden = floats_at(scratch + hidden_) + (group.tokens.first + i) * op_.inner() + rows.first;
        machine_->functions.apply(op_.activation, gates[i], nullptr, gates[i], rows.size());
        machine_->functions.apply({Function::kMultiply}, gates[i], values[i], hidden, rows.size());
      }
    });
  }

  void add_up(const Memory& memory, const ExpertGroups& sorted, std::byte* scratch) const {
    const Operand weights = memory[op_.down];
    const auto* residual = memory[op_.residual].as<const float>();
    auto* y = memory[result_].as<float>();
    const int64_t width = op_.width();
    machine_->pool.for_each(ceil_div(width, last_rows_), [&](int64_t task, int thread) {
      const Range rows = piece(task, last_rows_, width);
      for (int64_t at = rows.first; at < op_.tokens() * width; at += width) {
        residual != nullptr ? std::copy_n(residual + at, rows.size(), y + at) : std::fill_n(y + at, rows.size(), 0);
      }
      for (const Group& group : sorted.groups()) {
        const Results results = last_.multiply_one(weights, group.matrix, {scratch + inputs_, pairs_},
                                                   {rows, group.tokens}, scratch + thread * thread_bytes_);
        for (int64_t i = 0; i < group.tokens.size(); ++i) {
          const int64_t pair = sorted.pair_at(group.tokens.first + i);
          machine_->rows.add_scaled(results[i], floats_at(scratch + shares_)[pair],
                                    y + pair / op_.used * width + rows.first, rows.size());
        }
      }
    });
  }

  Machine* machine_;
  Mixture op_;
  Tensor result_;
  Multiplier first_;  ///< For the gate and the matrix that it gates.
  Multiplier last_;
  int64_t pairs_;        ///< Of a token and one of its experts.
  int64_t tile_tokens_;  ///< Room for about three times an even share.
  int64_t first_rows_;
  int64_t last_rows_;
  int64_t product_bytes_;
  int64_t thread_bytes_;

  // Where things lie in the scratch memory, after each thread's part.
  int64_t ids_ = 0;
  int64_t shares_ = 0;
  int64_t groups_ = 0;
  int64_t tokens_ = 0;
  int64_t inputs_ = 0;  ///< For each pair, in the order of the groups.
  int64_t hidden_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

template <>
Kernel lower(Machine& machine, const Mixture& op, const Step& step) {
  const Mixer mixer(machine, op, step.results[0]);
  return {mixer, mixer.scratch_bytes()};
}

}  // namespace nybble::cpu
