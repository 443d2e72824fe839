// A rule says what one of the host's operations is in ours. It throws if it does not cover the node.
#pragma once

#include <bit>

#include "nybble/operations.h"
#include "translator.h"

namespace nybble::ggml {

/// The same elements with more or fewer leading axes of size one. Nothing stays nothing.
Tensor with_rank(const Tensor& tensor, int rank);

/// Whether it is one of the block formats that hosts keep caches in.
bool is_cache_format(Type type);
/// Throws if a conversion would not give the blocks that the host's does. Ours does so for the formats of caches.
void require_hosts_rounding(Type from, Type to);

/// A node's arguments.
struct Call {
  Translator& translator;
  const ggml_tensor& node;

  /// A source, or nothing if it was left out. Leading axes of size one may be missing.
  Tensor operator[](int index) const {
    return node.src[index] != nullptr ? translator.read(*node.src[index]) : Tensor();
  }
  Tensor source(int index, int rank = kMaxRank) const { return with_rank((*this)[index], rank); }
  /// A source that holds floats or blocks, converted.
  Tensor f32(int index) const;
  Tensor f32(int index, int rank) const { return with_rank(f32(index), rank); }

  int32_t integer(int index) const { return node.op_params[index]; }
  float real(int index) const { return std::bit_cast<float>(node.op_params[index]); }

  Shape shape() const { return shape_of(node); }
  Type type() const { return type_of(node); }
};

struct Rule {
  std::string_view name;
  // How many of the node's slots the rule knows the meaning of.
  int sources;
  int parameters;
  /// Gives the node's elements, in any shape and type, or writes them in place.
  Tensor (*translate)(const Call& call);
};

std::span<const Rule> array_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> gradient_rules();
std::span<const Rule> layer_rules();
std::span<const Rule> window_rules();

}  // namespace nybble::ggml
