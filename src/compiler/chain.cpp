#include "compiler/chain.h"

namespace nybble {

std::optional<Map::Link> Chain::next_link() const {
  const Map* map = next<Map>();
  if (map == nullptr || map->links.size() != 1) return std::nullopt;
  const Tensor user = next_tensor();
  if (user.type() != tip_.type() || user.shape().padded() != tip_.shape().padded()) return std::nullopt;
  return link_from(*map, tip_);
}

void Chain::advance() { members_.push_back(tip_ = next_tensor()); }

void Chain::skip_reshapes() {
  for (Tensor user = next_tensor(); user; user = next_tensor()) {
    if (user.node().kind != Node::Kind::kView || !is_contiguous_f32(user, tip_.shape().elements())) return;
    tip_ = user;
  }
}

Tensor Chain::take_row(Function function) {
  const std::optional<Map::Link> link = next_link();
  if (!link || link->scalar.function != function) return {};
  const Tensor& row = link->other;
  if (row.shape().rows() != 1 || !is_contiguous_f32(row, tip_.shape()[-1]) || !graph_->is_constant(row)) return {};
  advance();
  return row;
}

Norm take_gain_and_bias(Chain& chain, Norm norm) {
  norm.gain = chain.take_row(Function::kMultiply);
  norm.bias = chain.take_row(Function::kAdd);
  return norm;
}

Map::Link link_from(const Map& map, const Tensor& operand) {
  return map.source.is(operand) ? map.links[0] : Map::Link{map.links[0].scalar, map.source, true};
}

bool is_contiguous_f32(const Tensor& tensor, int64_t elements) {
  return tensor.type() == Type::F32 && tensor.shape().elements() == elements && tensor.is_contiguous();
}

}  // namespace nybble
