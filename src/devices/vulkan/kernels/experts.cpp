// Experts: one product, or a whole layer.
#include "devices/vulkan/kernels/products.h"
#include "graph/ops/expert_product.h"
#include "graph/ops/mixture.h"

namespace nybble::vulkan {
namespace {

constexpr int64_t kWordBytes = sizeof(uint32_t);

/// Grouping pays once an expert has a few pairs.
bool is_grouped(const Routing& routing) { return routing.pairs > 2 * routing.experts; }

/// Zero if the pairs are not grouped.
Address add_grouping(Program& program, const Routing& routing) {
  if (!is_grouped(routing)) return 0;
  const Address groups = program.scratch((2 * routing.experts + routing.pairs) * kWordBytes);
  program.add({"route", {Program::kThreads}}, RouteJob{routing, groups}, routing.experts);
  return groups;
}

void add_routed(Program& program, const PackedProduct& product, Address groups) {
  if (!is_grouped(product.routing)) return add_few_tokens(program, product, product.lanes());
  const HalvesJob halves = add_halves(program, product.prologue, product.tokens / product.routing.pairs_a_row);
  program.then();
  add_many_tokens(program, product, halves, groups);
}

bool add(Program& program, const ExpertProduct& op, const Tensor& result) {
  if (!is_packed(op.weights)) {
    add_plain_product(program, op.x, op.weights, op.ids, result);
    return true;
  }
  const View ids = program.view(op.ids);
  const int64_t used = op.ids.shape()[-1];
  const int64_t pairs = op.ids.shape().elements();
  const Routing routing{
      ids.at, ids.strides[2], ids.strides[3], u32(used), u32(used / op.x.shape()[-2]), u32(op.experts()), u32(pairs)};
  const PackedProduct product{.prologue = prologue_of(program, program.at(op.x), op.x.shape()[-1]),
                              .weight = packed(program, op.weights),
                              .epilogue = {.result = program.at(result), .result_type = u32(Type::F32)},
                              .routing = routing,
                              .tokens = pairs};
  add_routed(program, product, add_grouping(program, routing));
  return true;
}

Address add_scores(Program& program, const Mixture& op, const Prologue& input) {
  if (!op.router) return program.at(op.scores);
  const RouterJob job{input, program.at(op.router), program.scratch(op.tokens() * op.experts() * kWordBytes),
                      u32(op.tokens()), u32(op.experts())};
  program.add({"router", {Program::kThreads}}, job, ceil_div(op.tokens(), 4) * ceil_div(op.experts(), 4));
  program.then();
  return job.scores;
}

bool add(Program& program, const Mixture& op, const Tensor& result) {
  const int64_t pairs = op.tokens() * op.used;
  const bool fits = (pairs * std::max(op.width(), op.inner()) * kWordBytes) >> 32 == 0 && op.experts() <= kMostExperts;
  if (!fits || !only_scales(op.norm) || !are_alike(op.gate, op.up) || !is_packed(op.down)) return false;
  const Prologue input = prologue_of(program, program.at(op.x), op.width(), op.norm);
  if (op.router && (!input.is_in_quads || program.at(op.router) % sizeof(vec4) != 0)) return false;

  const ChooseJob choice{add_scores(program, op, input),
                         program.scratch(pairs * kWordBytes),
                         program.scratch(pairs * kWordBytes),
                         u32(op.experts()),
                         u32(op.used),
                         op.normalizes};
  program.add({"choose", {op.experts() <= 32 ? 32 : Program::kThreads}}, choice, op.tokens());
  program.then();
  Routing routing{choice.ids,   u32(op.used * kWordBytes), u32(kWordBytes), u32(op.used),
                  u32(op.used), u32(op.experts()),         u32(pairs)};
  const Address groups = add_grouping(program, routing);

  const Address inner = program.scratch(pairs * op.inner() * kWordBytes);
  const Epilogue gating{.result = inner,
                        .constants = op.activation.constants,
                        .activation = u32(op.activation.function),
                        .result_type = u32(Type::F32)};
  add_routed(program,
             {input, packed(program, op.gate), program.at(op.up), gating, activation_of(op.activation), routing, pairs},
             groups);
  program.then();

  const Address outputs = program.scratch(pairs * op.width() * kWordBytes);
  routing.pairs_a_row = 1;
  add_routed(program,
             {.prologue = prologue_of(program, inner, op.inner()),
              .weight = packed(program, op.down),
              .epilogue = {.result = outputs, .result_type = u32(Type::F32)},
              .routing = routing,
              .tokens = pairs},
             groups);
  program.then();

  const MixJob mix{outputs,         choice.shares, program.at(op.residual),      program.at(result),
                   u32(op.width()), u32(op.used),  u32(op.tokens() * op.width())};
  program.add_for_each("mix", mix, mix.count);
  return true;
}

}  // namespace

bool add_expert_step(Program& program, const Step& step) {
  return add_one_of<ExpertProduct, Mixture>(step, [&](const auto& op) { return add(program, op, step.results[0]); });
}

}  // namespace nybble::vulkan
