// The recurrent layers. A task takes as much of a sequence's state as stays in the first cache, some rows of one head
// or several small heads, through all the tokens. It works on that state where the result holds it.
#include "graph/ops/recurrence.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/recurrences.h"
#include "graph/ops/rows.h"
#include "graph/ops/scalar.h"

namespace nybble::cpu {
namespace {

constexpr int64_t kTaskFloats = 4096;
constexpr int64_t kMostHeads = 64;

class Recurrer {
 public:
  Recurrer(const Machine& machine, const Recurrence& op, const Memory& memory, const Tensor& result)
      : machine_(machine),
        op_(op),
        query_(memory[op.query]),
        key_(memory[op.key]),
        value_(memory[op.value]),
        decay_(memory[op.decay]),
        state_(memory[op.state]),
        strength_(memory[op.strength]),
        bonus_(memory[op.bonus]),
        probe_(memory[op.probe]),
        eraser_(memory[op.eraser]),
        slots_(memory[op.slots].as<int32_t>()),
        outputs_(memory[result].as<float>()) {}

  void run(int64_t sequence, Range heads, Range rows, float* spare) const {
    const auto [sequences, tokens, all_heads, value_size] = value_.sizes;
    const int64_t key_size = key_.sizes[3];
    const int64_t sequence_floats = all_heads * value_size * key_size;
    const int64_t slot = slots_ != nullptr ? checked_slot(slots_[sequence]) : sequence;
    const auto advance = kernels<RecurrenceKernels>(machine_.isa).advance[static_cast<size_t>(op_.rule)];
    RecurrenceKernels::Update update{.rows = rows.size(),
                                     .key_size = key_size,
                                     .has_one_decay = decay_.sizes[3] == 1,
                                     .scale = op_.scale,
                                     .spare = spare};

    const float* before = state_.as<float>() + slot * sequence_floats;
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t snapshot = std::min(tokens - token, op_.snapshots) - 1;
      float* after = outputs_ + value_.rows() * value_size + (snapshot * sequences + sequence) * sequence_floats;
      const std::array<float, kMostHeads> strengths = strengths_of(sequence, token, heads);
      for (int64_t head = heads.first; head < heads.end; ++head) {
        const int64_t start = head * value_size + rows.first;
        point_at(update, {sequence, token, head});
        update.values += rows.first;
        update.strength = strengths[head - heads.first];
        update.before = before + start * key_size;
        update.after = after + start * key_size;
        update.outputs = outputs_ + (sequence * tokens + token) * all_heads * value_size + start;
        advance(update);
      }
      before = after;
    }
  }

 private:
  static const float* row_of(const Operand& operand, const RowIndex& at) {
    return operand ? floats_at(row_at(operand, at)) : nullptr;
  }

  int64_t checked_slot(int64_t slot) const {
    // The name is a string, which a run that succeeds must not allocate.
    return slot >= 0 && slot < state_.sizes[0] ? slot : checked_index(op_.name(), slot, state_.sizes[0]);
  }

  void point_at(RecurrenceKernels::Update& update, const RowIndex& at) const {
    const RowIndex shared{at[0], at[1], Recurrence::key_head(op_.rule, at[2], value_.sizes[2], key_.sizes[2])};
    update.query = row_of(query_, shared);
    update.key = row_of(key_, shared);
    update.values = row_of(value_, at);
    update.decay = row_of(decay_, at);
    update.bonus = row_of(bonus_, at);
    update.probe = row_of(probe_, at);
    update.eraser = row_of(eraser_, at);
  }

  std::array<float, kMostHeads> strengths_of(int64_t sequence, int64_t token, Range heads) const {
    std::array<float, kMostHeads> strengths;
    for (int64_t i = 0; i < heads.size(); ++i)
      strengths[i] = strength_ ? *row_of(strength_, {sequence, token, heads.first + i}) : 1;
    if (op_.rule == Recurrence::Rule::kSelective)
      machine_.functions.apply({Function::kSoftplus}, strengths.data(), nullptr, strengths.data(), heads.size());
    return strengths;
  }

  const Machine& machine_;
  const Recurrence& op_;
  Operand query_, key_, value_, decay_, state_, strength_, bonus_, probe_, eraser_;
  const int32_t* slots_;
  float* outputs_;
};

}  // namespace

template <>
Kernel lower(Machine& machine, const Recurrence& op, const Step& step) {
  const Axes sizes = op.value.shape().padded();
  const int64_t key_size = op.key.shape()[-1];
  const int64_t rows = std::min(sizes[3], round_up(ceil_div(kTaskFloats, key_size), 4));
  const int64_t heads = std::clamp<int64_t>(kTaskFloats / (sizes[3] * key_size), 1, kMostHeads);
  const Axes tasks{sizes[0], ceil_div(sizes[2], heads), ceil_div(sizes[3], rows)};
  const int64_t spare_bytes = padded_floats(2 * key_size);
  const auto launch = [=, &machine, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const Recurrer recurrer(machine, op, memory, result);
    machine.for_each(tasks[0] * tasks[1] * tasks[2], sizes[1] * kTaskFloats, [&](int64_t task, int thread) {
      const auto [sequence, some_heads, some_rows] = row_index(tasks, task);
      recurrer.run(sequence, piece(some_heads, heads, sizes[2]), piece(some_rows, rows, sizes[3]),
                   floats_at(scratch + thread * spare_bytes));
    });
  };
  return {launch, machine.threads() * spare_bytes};
}

}  // namespace nybble::cpu
