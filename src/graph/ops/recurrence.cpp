#include "graph/ops/recurrence.h"

#include <algorithm>
#include <cmath>

#include "graph/float64.h"
#include "graph/ops/arguments.h"
#include "graph/ops/rows.h"
#include "graph/ops/scalar.h"

namespace nybble {
namespace {

using Rule = Recurrence::Rule;
using float64::Row;

/// Checks the tensors that every rule has, and brings them into the kernels' form.
void prepare(Recurrence& op) {
  const std::string name = op.name();
  for (Tensor* tensor : {&op.query, &op.key, &op.value}) *tensor = with_contiguous_rows(as_f32(name, *tensor));
  const Shape& keys = op.key.shape();
  const Shape& values = op.value.shape();
  require(keys.rank() == 4 && op.query.shape() == keys && values.with(-1, keys[3]).with(-2, keys[2]) == keys &&
              divides(keys[2], values[2]) && keys[3] > 0,
          "{}: the queries {}, keys {} and values {} do not match", name, op.query, op.key, op.value);
  require(!op.slots || (op.slots.type() == Type::I32 && op.slots.shape() == Shape{keys[0]}),
          "{}: the slots must be I32[{}], not {}", name, keys[0], op.slots);
  const Shape states{op.slots ? op.state.shape()[-4] : keys[0], values[2], values[3], keys[3]};
  require(op.state.shape() == states, "{}: the state {} does not match the keys {} and values {}", name, op.state,
          op.key, op.value);
  require(op.snapshots >= 1 && op.snapshots <= std::max<int64_t>(keys[1], 1), "{}: {} tokens cannot give {} snapshots",
          name, keys[1], op.snapshots);
  op.state = as_contiguous_f32(name, op.state);
  if (op.slots) op.slots = contiguous(op.slots);
}

/// `given` as a row of `width` for every head of every token.
Tensor for_each_head(const Recurrence& op, std::string_view role, const Tensor& given, int64_t width) {
  const Shape shape = op.value.shape().with(-1, width);
  require(given.shape()[-1] == width && broadcast_shapes(op.name(), given.shape(), shape) == shape,
          "{}: the {} {} does not fit {}", op.name(), role, given, shape);
  return with_contiguous_rows(as_f32(op.name(), given)).broadcast_to(shape);
}

Recurrent recur(Recurrence op) {
  prepare(op);
  const auto [sequences, tokens, heads, value_size] = op.value.shape().padded();
  const int64_t key_size = op.key.shape()[-1];
  const bool has_strength = op.rule == Rule::kSelective || op.rule == Rule::kDelta;
  op.decay = for_each_head(op, "decay", op.decay, has_strength && op.decay.shape()[-1] == 1 ? 1 : key_size);
  if (has_strength) {
    require(op.strength.shape().rank() < kMaxRank, "{}: {} is not [sequences, tokens, heads]", op.name(), op.strength);
    op.strength = for_each_head(op, "strength", with_unit_axis(op.strength), 1);
  }
  if (op.rule == Rule::kRwkv6) op.bonus = for_each_head(op, "bonus", op.bonus, key_size);
  if (op.rule == Rule::kRwkv7) {
    op.probe = for_each_head(op, "vector a", op.probe, key_size);
    op.eraser = for_each_head(op, "vector b", op.eraser, key_size);
  }

  const Shape states{op.snapshots * sequences, heads, value_size, key_size};
  if (tokens == 0) {
    const Tensor rows = op.state.reshape({op.state.shape()[0], heads * value_size * key_size});
    return {op.value, (op.slots ? get_rows(rows, op.slots) : rows).reshape(states)};
  }
  const int64_t outputs = op.value.shape().elements();
  const Tensor both = computed(Operation(op), Type::F32, {outputs + states.elements()});
  return {both.slice(0, 0, outputs).reshape(op.value.shape()), both.slice(0, outputs, both.shape()[0]).reshape(states)};
}

Recurrent recur_transposed(Recurrence op) {
  require(op.state.shape().rank() == 4, "{}: the state {} is not [sequences, heads, key size, value size]", op.name(),
          op.state);
  op.state = op.state.transpose();
  const Recurrent result = recur(std::move(op));
  return {result.output, result.state.transpose()};
}

/// What one head is given for one token.
struct Token {
  Row query, key, value, decay, strength, bonus, probe, eraser;
};

Token read_token(const Recurrence& op, const Memory& memory, const float64::RowIndex& at) {
  const auto read = [&](const Tensor& tensor) { return tensor ? float64::read_row(memory[tensor], at) : Row(1); };
  const int64_t key_head = Recurrence::key_head(op.rule, at[2], op.value.shape()[2], op.key.shape()[2]);
  const auto read_shared = [&](const Tensor& tensor) {
    return float64::read_row(memory[tensor], {at[0], at[1], key_head});
  };
  Token token{read_shared(op.query), read_shared(op.key), read(op.value), read(op.decay),
              read(op.strength),     read(op.bonus),      read(op.probe), read(op.eraser)};
  token.decay.resize(token.key.size(), double{token.decay[0]});
  if (op.rule == Rule::kSelective) {
    const double step = Scalar{Function::kSoftplus}(token.strength[0]);
    for (double& decay : token.decay) decay *= step;
    for (double& value : token.value) value *= step;
  }
  if (op.rule == Rule::kSelective || op.rule == Rule::kDelta) {
    for (double& decay : token.decay) decay = std::exp(decay);
  }
  return token;
}

/// Updates one row of the state and gives its output.
double advance(Rule rule, const Token& token, double value, Row& row) {
  const Row before = row;
  const auto add = [](Row& to, double factor, const Row& from) {
    for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
  };
  for (size_t i = 0; i < row.size(); ++i) row[i] *= token.decay[i];
  if (rule == Rule::kDelta) value = token.strength[0] * (value - float64::dot(row, token.key));
  if (rule == Rule::kRwkv7) add(row, float64::dot(before, token.probe), token.eraser);
  add(row, value, token.key);
  if (rule != Rule::kRwkv6) return float64::dot(row, token.query);
  double output = 0;
  for (size_t i = 0; i < row.size(); ++i)
    output += (before[i] + value * token.bonus[i] * token.key[i]) * token.query[i];
  return output;
}

}  // namespace

Recurrent ssm_scan(const Tensor& x, const Tensor& step, const Tensor& a, const Tensor& b, const Tensor& c,
                   const Tensor& state, const StateOptions& options) {
  return recur({options, Rule::kSelective, c, b, x, a, state, step});
}

Recurrent gated_delta_net(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& gate,
                          const Tensor& beta, const Tensor& state, const StateOptions& options) {
  Recurrence op{options, Rule::kDelta, query, key, value, gate, state, beta};
  op.scale = 1 / std::sqrt(static_cast<float>(key.shape()[-1]));
  return recur(std::move(op));
}

Recurrent gated_linear_attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& decay,
                                 const Tensor& state, float scale) {
  Recurrence op{{}, Rule::kGated, query, key, value, decay, state};
  op.scale = scale;
  return recur_transposed(std::move(op));
}

Recurrent rwkv6(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& decay, const Tensor& bonus,
                const Tensor& state) {
  return recur_transposed({{}, Rule::kRwkv6, query, key, value, decay, state, {}, bonus});
}

Recurrent rwkv7(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& decay, const Tensor& a,
                const Tensor& b, const Tensor& state) {
  return recur({{}, Rule::kRwkv7, query, key, value, decay, state, {}, {}, a, b});
}

std::string Recurrence::name() const {
  constexpr std::array kNames = {"gated_linear_attention", "rwkv6", "rwkv7", "ssm_scan", "gated_delta_net"};
  return kNames[static_cast<size_t>(rule)];
}

void Recurrence::define(const Memory& memory, const Operand& result) const {
  const auto [sequences, tokens, heads, value_size] = value.shape().padded();
  const int64_t key_size = key.shape()[-1];
  auto* outputs = result.as<float>();
  float* states = outputs + value.shape().elements();
  for (int64_t pair = 0; pair < sequences * heads; ++pair) {
    const int64_t sequence = pair / heads;
    const int64_t head = pair % heads;
    const int64_t slot =
        slots ? checked_index(name(), memory[slots].as<const int32_t>()[sequence], state.shape()[0]) : sequence;
    std::vector<Row> rows(value_size);
    for (int64_t j = 0; j < value_size; ++j) rows[j] = float64::read_row(memory[state], {slot, head, j});
    for (int64_t t = 0; t < tokens; ++t) {
      const Token token = read_token(*this, memory, {sequence, t, head});
      const int64_t age = tokens - 1 - t;
      for (int64_t j = 0; j < value_size; ++j) {
        outputs[((sequence * tokens + t) * heads + head) * value_size + j] =
            static_cast<float>(scale * advance(rule, token, token.value[j], rows[j]));
        if (age < snapshots)
          std::ranges::copy(rows[j], states + ((age * sequences * heads + pair) * value_size + j) * key_size);
      }
    }
  }
}

}  // namespace nybble
