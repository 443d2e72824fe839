// Tells an Attention what it can read before the steps ahead of it have finished.
#include <algorithm>

#include "compiler/patterns.h"
#include "graph/ops/attention.h"
#include "graph/ops/rows.h"

namespace nybble {
namespace {

bool is_computed(const Tensor& tensor) { return tensor.node().owner->kind == Node::Kind::kComputed; }

/// Whether no step changes it.
bool is_settled(const Graph& graph, const Tensor& tensor) {
  return !tensor || (!is_computed(tensor) && graph.writes_to(tensor).empty());
}

/// Whether each key of the cache lies within the table's row of the same number.
bool has_a_key_a_row(const Tensor& table, const Tensor& cache) {
  const int64_t stride = cache.strides()[1];
  return table.node().owner == cache.node().owner && table.node().offset == cache.node().offset &&
         table.is_contiguous() && table.shape().rows() == table.shape()[-2] && table.strides()[2] == stride &&
         cache.shape()[-4] == 1 && cache.node().extent() <= cache.shape()[-3] * stride;
}

/// The indices of the only keys that steps change, which are no tensor if there are none. Nothing if that is not known.
std::optional<Tensor> fresh_rows(const Graph& graph, const Tensor& cache) {
  const std::vector<Tensor> writes = graph.writes_to(cache);
  if (is_computed(cache) || writes.size() > 1) return std::nullopt;
  if (writes.empty()) return Tensor();
  const SetRows* set = writes[0].node().operation.as<SetRows>();
  if (set == nullptr || !set->indices.is_contiguous() || !is_settled(graph, set->indices) ||
      !has_a_key_a_row(writes[0], cache)) {
    return std::nullopt;
  }
  return set->indices;
}

}  // namespace

void foresee_attention(const Graph& graph, const Tensor& start, const Offer& offer) {
  const Attention* plain = start.node().operation.as<Attention>();
  if (plain == nullptr) return;
  Attention op = *plain;
  const Paging paging = op.paging.value_or(Paging{});
  if (!std::ranges::all_of(std::array{op.positions, op.mask, op.sinks, paging.pages, paging.sequences},
                           [&](const Tensor& tensor) { return is_settled(graph, tensor); })) {
    return;
  }
  const std::optional<Tensor> keys = fresh_rows(graph, op.key);
  const std::optional<Tensor> values = fresh_rows(graph, op.value);
  op.foresight = keys && values ? Foresight{true, true, *keys, *values} : Foresight{true};
  offer({{Operation(std::move(op)), {start}}, {start}});
}

}  // namespace nybble
