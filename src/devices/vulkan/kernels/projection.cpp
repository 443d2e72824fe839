// Chooses how a Projection runs. Each branch is a dispatch of its own, made for its format; nothing stands between
// them, so they overlap.
#include "graph/ops/projection.h"

#include <algorithm>

#include "devices/vulkan/kernels/products.h"
#include "graph/ops/product.h"

namespace nybble::vulkan {
namespace {

/// Up to here, reading the weights once for every four tokens beats decoding them for a tile.
int64_t most_few_tokens(const Capabilities& device) { return device.matrix_size > 0 ? 4 : 8; }

constexpr uint32_t kHeadThreads = 64;

/// Whether the stages from the head's norm on take a second pass, since the product's kernel has only pairs at hand.
bool needs_heads(const Projection::Branch& branch) {
  return branch.head_norm ||
         (branch.rope && (branch.rope->pairing != Pairing::kAdjacent || branch.rope->head_size() % 2 != 0));
}

int64_t head_size(const Projection::Branch& branch) {
  return branch.rope ? branch.rope->head_size() : branch.head_norm->x.shape()[-1];
}

bool is_fusable(const Projection::Branch& branch) {
  const Tensor& weight = branch.linear.weight;
  if (branch.head_norm && (!only_scales(branch.head_norm) || branch.head_norm->x.shape()[-1] != head_size(branch)))
    return false;
  if (needs_heads(branch) && (branch.residual || branch.outputs() % head_size(branch) != 0)) return false;
  return is_float(branch.result.type()) &&
         are_alike(weight, branch.multiplier.weight ? branch.multiplier.weight : weight);
}

Epilogue epilogue_of(const Program& program, const Projection::Branch& branch) {
  const Scalar activation = branch.activation.value_or(Scalar{});
  Epilogue epilogue{.bias = program.at(branch.linear.bias),
                    .multiplier_bias = program.at(branch.multiplier.bias),
                    .residual = program.at(branch.residual),
                    .rows = program.at(branch.rows),
                    .result = program.at(branch.result),
                    .constants = activation.constants,
                    .activation = u32(activation.function),
                    .rows_type = program.view(branch.rows).type,
                    .result_type = u32(branch.result.type()),
                    .result_rows = u32(branch.result.shape().rows())};
  if (branch.rope) {
    epilogue.cosines = program.at(branch.rope->rotation.cos);
    epilogue.sines = program.at(branch.rope->rotation.sin);
    epilogue.pairs = u32(branch.rope->pairs());
    epilogue.head_size = u32(branch.rope->head_size());
  }
  return epilogue;
}

/// Takes the late stages away from `epilogue`, which then writes to scratch.
HeadsJob split_off_heads(Program& program, const Projection::Branch& branch, int64_t tokens, Epilogue& epilogue) {
  const Address raw = program.scratch(tokens * branch.outputs() * int64_t{sizeof(float)});
  const HeadsJob job{prologue_of(program, raw, head_size(branch), branch.head_norm), epilogue,
                     u32(branch.outputs() / head_size(branch)),
                     branch.rope && branch.rope->pairing == Pairing::kHalves};
  epilogue.result = raw;
  epilogue.result_type = u32(Type::F32);
  epilogue.rows = 0;
  epilogue.pairs = 0;
  return job;
}

bool add(Program& program, const Projection& op, const Tensor& /*first_result*/) {
  if (!only_scales(op.norm) || !std::ranges::all_of(op.branches, is_fusable)) return false;
  const Prologue prologue = prologue_of(program, program.at(op.x), op.width(), op.norm);
  std::optional<HalvesJob> halves;
  if (op.tokens() > most_few_tokens(program.device)) {
    halves = add_halves(program, prologue, op.tokens());
    program.then();
  }
  int64_t all_lanes = 0;
  for (const Projection::Branch& branch : op.branches)
    all_lanes += branch.outputs() * (branch.multiplier.weight ? 2 : 1);
  std::vector<Unfinished::value_type> unfinished;
  std::vector<HeadsJob> second_pass;
  for (const Projection::Branch& branch : op.branches) {
    PackedProduct product{.prologue = prologue,
                          .weight = packed(program, branch.linear.weight),
                          .multiplier = program.at(branch.multiplier.weight),
                          .epilogue = epilogue_of(program, branch),
                          .activation = activation_of(branch.activation),
                          .tokens = op.tokens()};
    if (needs_heads(branch)) second_pass.push_back(split_off_heads(program, branch, op.tokens(), product.epilogue));
    if (!halves) {
      add_few_tokens(program, product, all_lanes);
    } else if (const Unfinished parts = add_many_tokens(program, product, *halves)) {
      unfinished.push_back(*parts);
    }
  }
  if (!unfinished.empty()) program.then();
  for (const auto& parts : unfinished) add_finish(program, parts);
  if (!second_pass.empty()) program.then();
  for (const HeadsJob& job : second_pass) program.add({"heads", {kHeadThreads}}, job, op.tokens() * job.heads);
  return true;
}

bool add(Program& program, const Product& op, const Tensor& result) {
  if (is_packed(op.weight)) return false;
  add_plain_product(program, op.x, op.weight, {}, result);
  return true;
}

}  // namespace

bool add_projection_step(Program& program, const Step& step) {
  return add_one_of<Projection, Product>(step, [&](const auto& op) { return add(program, op, step.results[0]); });
}

}  // namespace nybble::vulkan
