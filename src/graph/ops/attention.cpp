#include "graph/ops/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "graph/float64.h"
#include "graph/node.h"
#include "graph/ops/alibi.h"
#include "graph/ops/arguments.h"
#include "graph/ops/rows.h"
#include "nybble/operations/copies.h"

namespace nybble {
namespace {

constexpr int kSmallestPage = 64;
constexpr double kHidden = -std::numeric_limits<double>::infinity();

Tensor checked_vector(std::string_view role, const Tensor& tensor, Type type, int64_t size) {
  require(tensor && tensor.type() == type && tensor.shape() == Shape{size}, "attention: the {} must be {}[{}], not {}",
          role, type, size, tensor);
  return contiguous(tensor);
}

void check_heads(const Tensor& query, const Tensor& key, const Tensor& value) {
  const Shape& q = query.shape();
  const Shape& k = key.shape();
  const auto is_cache = [](Type type) { return is_float(type) || is_quantized(type); };
  require(query.type() == Type::F32 && is_cache(key.type()) && is_cache(value.type()) && q.rank() >= 3 &&
              k.rank() >= 3 && q[-1] == k[-1] && q[-1] > 0 && divides(k[-2], q[-2]) && divides(k[-4], q[-4]) &&
              value.shape().with(-1, k[-1]) == k,
          "attention: the query {}, key {} and value {} do not match", query, key, value);
}

Paging checked_paging(const Paging& paging, const Tensor& query, const Tensor& key) {
  require(paging.size >= kSmallestPage && std::has_single_bit(static_cast<unsigned>(paging.size)) &&
              key.shape()[-3] % paging.size == 0,
          "attention: the page size {} must be a power of two, at least {}, that divides the keys of {}", paging.size,
          kSmallestPage, key);
  require(paging.pages.type() == Type::I32 && paging.pages.shape().rank() == 2,
          "attention: the pages must be I32 [sequences, most pages], not {}", paging.pages);
  require(query.shape()[-4] == 1, "attention: a paged query has no batch axis, unlike {}", query);
  return {contiguous(paging.pages), checked_vector("sequences", paging.sequences, Type::I32, query.shape()[-3]),
          paging.size};
}

Tensor checked_mask(const Tensor& mask, const Tensor& query, int64_t keys) {
  const Shape& q = query.shape();
  const Shape& m = mask.shape();
  require((mask.type() == Type::F16 || mask.type() == Type::F32) && m[-1] == keys && m[-2] == q[-3] &&
              divides(m[-3], q[-2]) && divides(m[-4], q[-4]),
          "attention: the mask {} is not F16 or F32 [..., heads, tokens, {}] for the query {}", mask, keys, query);
  return with_contiguous_rows(mask);
}

struct Seen {
  int64_t key;
  int64_t row;  ///< Where the key and its value are stored.
};

/// The keys in a token's range.
std::vector<Seen> keys_in_range(const Attention& op, const Memory& memory, int64_t token) {
  const auto entry = [&](const Tensor& tensor, int64_t index) { return memory[tensor].as<const int32_t>()[index]; };
  const int64_t end =
      op.positions ? checked_index("attention", entry(op.positions, token), op.most_keys()) + 1 : op.most_keys();
  std::vector<Seen> seen;
  for (int64_t key = op.window > 0 ? std::max<int64_t>(end - op.window, 0) : 0; key < end; ++key) {
    seen.push_back({key, key});
    if (!op.paging) continue;
    const auto& [pages, sequences, size] = *op.paging;
    const int64_t sequence = checked_index("attention", entry(sequences, token), pages.shape()[0]);
    const int64_t page = entry(pages, sequence * pages.shape()[1] + key / size);
    seen.back().row = checked_index("attention", page, op.key.shape()[-3] / size) * size + key % size;
  }
  return seen;
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  check_heads(query, key, value);
  const Shape& q = query.shape();
  Attention op{options, with_contiguous_rows(query), with_contiguous_rows(key), with_contiguous_rows(value)};
  op.scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(q[-1])));
  if (op.positions || op.paging || op.window > 0)
    op.positions = checked_vector("positions", op.positions, Type::I32, q[-3]);
  if (op.paging) op.paging = checked_paging(*op.paging, query, key);
  if (op.mask) op.mask = checked_mask(op.mask, query, op.most_keys());
  if (op.sinks) op.sinks = checked_vector("sinks", op.sinks, Type::F32, q[-2]);
  require(op.mask || op.max_bias <= 0, "attention: ALiBi needs a mask to scale");
  return computed(Operation(std::move(op)), Type::F32, q.with(-1, value.shape()[-1]));
}

std::vector<Tensor> Attention::inputs() const {
  const Paging pages = paging.value_or(Paging{});
  return {query,
          key,
          value,
          positions,
          mask,
          sinks,
          pages.pages,
          pages.sequences,
          foresight.fresh_keys,
          foresight.fresh_values};
}

void Attention::define(const Memory& memory, const Operand& result) const {
  const Operand keys = memory[key];
  const Operand values = memory[value];
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const auto [batch, token, head] = at;
    const int64_t key_batch = batch / (result.sizes[0] / keys.sizes[0]);
    const int64_t key_head = head / (result.sizes[2] / keys.sizes[2]);
    const float64::Row q = float64::read_row(memory[query], at);
    const float64::Row masks = mask ? float64::read_row(memory[mask], {batch, head, token}) : float64::Row();
    const std::vector<Seen> seen = keys_in_range(*this, memory, token);

    float64::Row scores;
    for (const auto& [index, row] : seen) {
      const double bias = mask ? masks[index] * alibi_slope(max_bias, head, result.sizes[2]) : 0;
      double score = float64::dot(q, float64::read_row(keys, {key_batch, row, key_head})) * scale.value_or(1);
      if (soft_cap > 0) score = soft_cap * std::tanh(score / soft_cap);
      scores.push_back(bias == kHidden ? kHidden : score + bias);
    }
    scores.push_back(sinks ? memory[sinks].as<const float>()[head] : kHidden);

    float64::Row sum(result.sizes[3]);
    const double top = std::ranges::max(scores);
    double total = 0;
    for (const double score : scores) total += std::exp(score - top);
    for (size_t j = 0; j < seen.size(); ++j) {
      if (scores[j] == kHidden) continue;
      const double share = std::exp(scores[j] - top) / total;
      const float64::Row row = float64::read_row(values, {key_batch, seen[j].row, key_head});
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += share * row[i];
    }
    return sum;
  });
}

}  // namespace nybble
