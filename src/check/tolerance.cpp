#include "check/tolerance.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph.h"
#include "graph/ops/attention.h"
#include "graph/ops/expert_product.h"
#include "graph/ops/map.h"
#include "graph/ops/product.h"
#include "graph/ops/rearrange.h"
#include "graph/ops/rows.h"

namespace nybble::check {
namespace {

// Each is two to three times the error that its arithmetic is expected to have, since a few results scatter about that.
// Rounding in steps of s leaves an error of s / sqrt(12), and a product's sum has the relative error of its terms.

/// A sum of 14,336 terms in the worst order: 2^-24 * sqrt(14336) / 2.
constexpr double kF32Error = 1e-5;
/// Two operands rounded to 11 bits, twice over in attention.
constexpr double kHalfError = 1.5e-3;
/// The input rounded to BF16, as the instructions that multiply it take it. A step is 2^-7 of the power of two below a
/// value, which is 0.74 of the value in the root mean square: 0.74 * 2^-7 / sqrt(12) = 1.7e-3.
constexpr double kBfloatError = 5e-3;
/// Steps of 1/127 of a span's largest value. Of 256 normal values that is 3.1 times their root mean square:
/// 3.1 / 127 / sqrt(12) = 7e-3.
constexpr double kInt8Error = 1.5e-2;

bool only_moves(const Operation& operation) {
  const Map* map = operation.as<Map>();
  return (map != nullptr && map->links.empty()) || operation.as<GetRows>() != nullptr ||
         operation.as<SetRows>() != nullptr || operation.as<Rearrange>() != nullptr;
}

bool reads(const Operation& operation, bool (*is_wanted)(Type)) {
  return std::ranges::any_of(operation.inputs(), is_wanted, &Tensor::type);
}

bool has_bfloat_weights(const Operation& operation) {
  if (const auto* product = operation.as<Product>()) return product->weight.type() == Type::BF16;
  const auto* experts = operation.as<ExpertProduct>();
  return experts != nullptr && experts->weights.type() == Type::BF16;
}

double arithmetic_error(const Node& node, const DeviceInfo& device) {
  // Decoding a block may round, since it is a product and a sum.
  if (only_moves(node.operation) && !reads(node.operation, is_quantized)) return 0;
  switch (arithmetic_of(node)) {
    case Arithmetic::kF32: return kF32Error;
    case Arithmetic::kHalf: return !device.is_gpu && has_bfloat_weights(node.operation) ? kBfloatError : kHalfError;
    case Arithmetic::kBlocks: return device.is_gpu ? kHalfError : kInt8Error;
  }
  return 0;
}

/// What storing adds to a value that already has an error: the least difference can move it by a whole step.
double storage_error(const Node& node, double error) {
  if (is_quantized(node.type)) {
    // Two good quantizers need not choose the same scale, even for equal values.
    const TypeInfo& block = info(node.type);
    return 2.5 * std::exp2(0.5 - 8.0 * block.block_bytes / block.block_size);
  }
  if (error == 0) return 0;
  return node.type == Type::F16 ? 0x1p-10 : (node.type == Type::BF16 ? 0x1p-7 : 0);
}

bool copies_bits(const Node& node) {
  const Map* map = node.operation.as<Map>();
  return map != nullptr && map->links.empty() && map->source.type() == node.type;
}

/// Whether the relative errors of its inputs add up: a(1 + d) * b(1 + e) is off by d + e. Independent ones do so in
/// quadrature, and those of two products of one input are independent, as their weights are. In a sum they only
/// average.
bool multiplies_inputs(const Node& node) {
  const Map* map = node.operation.as<Map>();
  return map != nullptr && std::ranges::any_of(map->links, [](const Map::Link& link) {
           const Function function = link.scalar.function;
           return function == Function::kMultiply || function == Function::kDivide ||
                  function == Function::kMultiplyClamped;
         });
}

}  // namespace

Arithmetic arithmetic_of(const Node& node) {
  const Operation& operation = node.operation;
  if (only_moves(operation) || operation.as<Map>() != nullptr) return Arithmetic::kF32;
  if (reads(operation, is_quantized)) return Arithmetic::kBlocks;
  const bool reads_halves = reads(operation, [](Type type) { return type == Type::F16 || type == Type::BF16; });
  return reads_halves || operation.as<Attention>() != nullptr ? Arithmetic::kHalf : Arithmetic::kF32;
}

std::vector<double> tolerances(const std::vector<Tensor>& outputs, const DeviceInfo& device) {
  const Graph graph(outputs);
  std::vector<double> errors;
  for (const Tensor& tensor : graph.tensors()) {
    const Node& node = tensor.node();
    double error = 0;
    for (const Tensor& input : node.inputs) {
      const double given = errors[graph.position(input)];
      error = multiplies_inputs(node) ? std::hypot(error, given) : std::max(error, given);
    }
    if (node.operation && !copies_bits(node)) {
      error = std::hypot(error, arithmetic_error(node, device));
      error = std::hypot(error, storage_error(node, error));
    }
    errors.push_back(is_integer(node.type) ? 0 : error);
  }
  std::vector<double> chosen;
  chosen.reserve(outputs.size());
  for (const Tensor& output : outputs) chosen.push_back(errors[graph.position(output)]);
  return chosen;
}

}  // namespace nybble::check
