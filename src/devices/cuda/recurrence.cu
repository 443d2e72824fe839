// The recurrent layers. A team holds one row of a head's state in registers from the first token to the last, and all
// rows run at once. It reads the next token while it works on this one, since the tokens' chain is what takes the time.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/recurrence.h"
#include "graph/ops/scalar.h"

namespace nybble::cuda {
namespace {

constexpr int kHeld = 8;
using Part = Share<kHeld>;
using Vector = Part::Items<float>;
using Rule = Recurrence::Rule;

struct RecurrenceJob {
  Teams teams;  ///< Over the states.
  Operand query, key, value, decay, state, strength;
  Operand first_extra;  ///< The bonus or the probe.
  Operand eraser;
  const int32_t* slots;
  float* outputs;
  float* states;
  int64_t snapshots;
  float scale;
  Fault* fault;
};

/// What one member is given for one token. Each rule leaves some of it unread.
struct Token {
  Vector query, key, decay, first_extra, eraser;
  float value, strength;
};

template <Rule rule>
class TokenReader {
 public:
  static constexpr bool kHasStrength = rule == Rule::kSelective || rule == Rule::kDelta;

  __device__ TokenReader(const RecurrenceJob& job, const Part& part, const RowIndex& at) : job_(job), part_(part) {
    const auto [sequence, head, row] = at;
    const int64_t key_head = Recurrence::key_head(rule, head, job.value.sizes[2], job.key.sizes[2]);
    query_ = job.query.row(sequence, 0, key_head);
    key_ = job.key.row(sequence, 0, key_head);
    value_ = job.value.row(sequence, 0, head) + row * sizeof(float);
    decay_ = job.decay.row(sequence, 0, head);
    strength_ = job.strength.row(sequence, 0, head);
    first_extra_ = job.first_extra.row(sequence, 0, head);
    eraser_ = job.eraser.row(sequence, 0, head);
  }

  __device__ bool has_one_decay() const { return kHasStrength && job_.decay.sizes[3] == 1; }

  __device__ __forceinline__ Token next() {
    Token token{vector(query_, job_.query), vector(key_, job_.key)};
    token.value = number(value_, job_.value);
    if (has_one_decay()) {
      token.decay[0] = number(decay_, job_.decay);
    } else {
      token.decay = vector(decay_, job_.decay);
    }
    if (kHasStrength) token.strength = number(strength_, job_.strength);
    if (rule == Rule::kRwkv6 || rule == Rule::kRwkv7) token.first_extra = vector(first_extra_, job_.first_extra);
    if (rule == Rule::kRwkv7) token.eraser = vector(eraser_, job_.eraser);
    return token;
  }

 private:
  __device__ __forceinline__ Vector vector(const std::byte*& at, const Operand& operand) const {
    return part_.load<float>(std::exchange(at, at + operand.strides[1]));
  }
  __device__ __forceinline__ static float number(const std::byte*& at, const Operand& operand) {
    return *reinterpret_cast<const float*>(std::exchange(at, at + operand.strides[1]));
  }

  const RecurrenceJob& job_;
  const Part& part_;
  const std::byte *query_, *key_, *value_, *decay_, *strength_, *first_extra_, *eraser_;
};

__device__ __forceinline__ float dot(const Member& member, const Vector& a, const Vector& b) {
  float sum = 0;
  for (int i = 0; i < kHeld; ++i) sum += a[i] * b[i];
  return member.combine(sum, Sum{});
}

__device__ __forceinline__ void add(Vector& to, float factor, const Vector& from) {
  for (int i = 0; i < kHeld; ++i) to[i] += factor * from[i];
}

/// Updates the row and gives its output.
template <Rule rule>
__device__ __forceinline__ float advance(const Member& member, Token token, bool has_one_decay, Vector& row) {
  if (TokenReader<rule>::kHasStrength) {
    const float step = rule == Rule::kSelective ? Scalar{Function::kSoftplus}(token.strength) : 1;
    token.value *= step;
    token.decay[0] = expf(step * token.decay[0]);
    if (has_one_decay) {
      for (int i = 1; i < kHeld; ++i) token.decay[i] = token.decay[0];
    } else {
      for (int i = 1; i < kHeld; ++i) token.decay[i] = expf(step * token.decay[i]);
    }
  }
  Vector before = row;
  for (int i = 0; i < kHeld; ++i) row[i] *= token.decay[i];
  if (rule == Rule::kDelta) token.value = token.strength * (token.value - dot(member, row, token.key));
  if (rule == Rule::kRwkv7) add(row, dot(member, before, token.first_extra), token.eraser);
  add(row, token.value, token.key);
  for (int i = 0; i < kHeld; ++i) before[i] += token.value * token.first_extra[i] * token.key[i];
  return dot(member, rule == Rule::kRwkv6 ? before : row, token.query);
}

template <Rule rule>
__device__ int64_t slot_of(const RecurrenceJob& job, int64_t sequence) {
  if (job.slots == nullptr) return sequence;
  const int64_t slot = job.slots[sequence];
  const bool exists = rule == Rule::kDelta ? check_index(job.fault, "gated_delta_net", slot, job.state.sizes[0])
                                           : check_index(job.fault, "ssm_scan", slot, job.state.sizes[0]);
  return exists ? slot : 0;
}

template <Rule rule>
__global__ void __launch_bounds__(Teams::kUsualThreads) recur(const __grid_constant__ RecurrenceJob job) {
  const Member member(job.teams);
  const Part part = member.share<kHeld>(true);
  const RowIndex at = index_of(job.teams.rows, member.row);
  const auto [sequences, tokens, heads, value_size] = job.value.sizes;
  TokenReader<rule> reader(job, part, at);
  float* output = job.outputs + (at[0] * tokens * heads + at[1]) * value_size + at[2];
  begin_kernel();
  Vector row = part.load<float>(job.state.row(slot_of<rule>(job, at[0]), at[1], at[2]));
  Token next = reader.next();
  for (int64_t age = tokens - 1; age >= 0; --age, output += heads * value_size) {
    const Token token = next;
    if (age > 0) next = reader.next();
    const float result = advance<rule>(member, token, reader.has_one_decay(), row);
    if (member.leads()) *output = job.scale * result;
    if (age < job.snapshots) part.store(row, job.states + (age * job.teams.rows.count + member.row) * job.teams.width);
  }
}

}  // namespace

Lowered lower(Context& context, const Recurrence& op, const Tensor& result) {
  const Shape& values = op.value.shape();
  const Teams teams({values[0], values[2], values[3], op.key.shape()[-1]}, kHeld, Teams::kUsualThreads);
  if (teams.is_cut()) return std::nullopt;
  return Kernel{[&context, op, result, teams](const Memory& memory, std::byte* /*scratch*/) {
    constexpr std::array kByRule = {recur<Rule::kGated>, recur<Rule::kRwkv6>, recur<Rule::kRwkv7>,
                                    recur<Rule::kSelective>, recur<Rule::kDelta>};
    float* outputs = memory[result].as<float>();
    context.launch(
        kByRule[static_cast<size_t>(op.rule)], teams.grid(),
        {teams, memory[op.query], memory[op.key], memory[op.value], memory[op.decay], memory[op.state],
         memory[op.strength], memory[op.bonus ? op.bonus : op.probe], memory[op.eraser], memory[op.slots].as<int32_t>(),
         outputs, outputs + op.value.shape().elements(), op.snapshots, op.scale, context.fault()});
  }};
}

}  // namespace nybble::cuda
