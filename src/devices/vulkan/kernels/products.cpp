#include "devices/vulkan/kernels/products.h"

#include <algorithm>

#include "devices/vulkan/kernels/formats.h"

namespace nybble::vulkan {
namespace {

/// The constants of `many_tokens`.
struct Tile {
  int rows;
  int tokens;
  int threads;
  int teams_down;
  int teams_across;

  int shared_bytes() const { return (rows + tokens) * (2 * static_cast<int>(kTileDepth) + 16 + 8); }
};

Tile choose_tile(const Capabilities& device, const PackedProduct& product, int64_t tokens) {
  if (device.matrix_size == 0) return {64, 64, 128, 8, 16};
  const auto of_size = [&](int rows, int tile_tokens, int threads) {
    const int teams = threads / device.subgroup_size;
    const int down = std::min(teams, 2);
    return Tile{rows, tile_tokens, threads, down, teams / down};
  };
  if (device.matrix_size == 8) return of_size(32, 32, 64);
  for (const Tile& tile : {of_size(128, 128, 256), of_size(64, 64, 128)}) {
    const int64_t groups =
        product.blocks(tile.rows) * (product.is_routed() ? product.routing.experts : ceil_div(tokens, tile.tokens));
    const bool fills = 2 * tokens > tile.tokens && 3 * groups >= 2 * device.processors;
    if (fills && tile.shared_bytes() <= device.shared_bytes && tile.teams_across * device.matrix_size <= tile.rows)
      return tile;
  }
  return of_size(64, 32, 128);
}

uint32_t stages_of(const PackedProduct& product) {
  const Epilogue& epilogue = product.epilogue;
  const auto stage = [](uint32_t name, uint64_t given) { return given != 0 ? name : 0; };
  return stage(kRouting, product.routing.ids) | stage(kBiases, epilogue.bias | epilogue.multiplier_bias) |
         stage(kGate, product.multiplier) | stage(kRope, epilogue.pairs) | stage(kResidual, epilogue.residual) |
         stage(kSetRows, epilogue.rows);
}

}  // namespace

Packed packed(const Program& program, const Tensor& weight) {
  return packed_matrices(weight.type(), weight.shape().padded(), program.at(weight));
}

Prologue prologue_of(const Program& program, Address x, int64_t width, const std::optional<Norm>& norm) {
  Prologue prologue{.x = x, .width = u32(width)};
  if (norm) prologue = {x, program.at(norm->gain), prologue.width, true, norm->epsilon};
  prologue.is_in_quads = (x | prologue.gain | width * sizeof(float)) % sizeof(vec4) == 0;
  return prologue;
}

uint32_t activation_of(const std::optional<Scalar>& scalar) {
  if (!scalar) return kNoActivation;
  return scalar->function == Function::kSilu ? kSiluActivation : kAnyActivation;
}

void add_few_tokens(Program& program, const PackedProduct& product, int64_t all_lanes) {
  constexpr int64_t kThreadsAProcessor = 1024;  // What its registers hold.
  constexpr int64_t kMostFetched = 4;           // Quads of input in a thread's registers.
  const Capabilities& device = program.device;
  const bool in_integers = device.integer_dot && is_quantized(product.type());
  const int64_t tokens = product.tokens == 1 || product.is_routed() ? 1 : 4;
  const int64_t batches = ceil_div(product.tokens, tokens);
  const int64_t ahead = in_integers ? 2 : 1;  // More measures slower.
  const int64_t wished = device.matrix_size == 0 ? 256 : (tokens == 1 ? kThreadsAProcessor : 512);
  const int64_t threads = device.is_software ? 64 : std::min<int64_t>(device.most_threads, wished);

  // A workgroup is slow to start and to end, so each takes enough rows for all of them to run at once.
  const int64_t step = product.multiplier != 0 ? 2 * kStripRows : kStripRows;
  const int64_t at_once =
      device.is_software ? 4 : device.processors * kThreadsAProcessor / (tokens == 1 ? 1 : 2) / threads;
  const int64_t most_lanes = std::min(threads, 2 * threads / tokens);
  const int64_t waves = ceil_div(all_lanes * batches, most_lanes * at_once);
  const int64_t lanes =
      std::min(round_up(ceil_div(all_lanes, std::max<int64_t>(waves * at_once / batches, 1)), step), most_lanes);
  const int64_t slices = threads / lanes;

  // Two sizes serve all widths, so that there are few pipelines.
  const int64_t room =
      (device.shared_bytes - threads * (tokens + 1) * int64_t{sizeof(float)}) / tokens / (in_integers ? 80 : 128);
  const int64_t narrow = threads / 8;
  const int64_t capacity = std::min(
      room, product.weight.units <= narrow && !device.is_software ? narrow : kMostFetched / tokens * threads / 8);
  const int64_t staged =
      product.weight.units <= capacity ? product.weight.units : capacity / (slices * ahead) * (slices * ahead);

  const uint32_t stages = stages_of(product) | (product.prologue.is_normed != 0 ? kNorm : 0) |
                          (product.prologue.gain != 0 ? kGain : 0) | (staged < product.weight.units ? kChunks : 0);
  const FewTokensJob job{product.prologue, product.weight,   product.multiplier,
                         product.routing,  product.epilogue, u32(product.tokens),
                         u32(lanes),       u32(slices),      u32(product.blocks(lanes)),
                         stages,           u32(staged)};
  const Variant variant{
      in_integers ? "few_tokens_dot" : "few_tokens",
      {u32(threads), product.activation, product.prologue.is_in_quads, u32(tokens), u32(ahead), u32(capacity)}};
  program.add(decoding(product.type(), with_stages(device, stages, variant)), job, job.blocks * batches,
              product.multiplications());
}

HalvesJob add_halves(Program& program, const Prologue& prologue, int64_t rows) {
  const HalvesJob job{prologue, program.scratch(rows * 2 * round_up(prologue.width, kTileDepth)),
                      program.scratch(rows * int64_t{sizeof(float)})};
  const bool is_wide = prologue.width > 4096 && !program.device.is_software;
  const uint32_t threads = is_wide ? std::min(program.device.most_threads, 1024) : threads_for_row(prologue.width);
  program.add({"halves", {threads, 0, prologue.is_in_quads}}, job, rows);
  return job;
}

Unfinished add_many_tokens(Program& program, const PackedProduct& product, const HalvesJob& input, Address groups) {
  constexpr int64_t kLeastDepth = 512;       // Of a part.
  constexpr int64_t kMostSplitTokens = 128;  // With more, the partial sums cost what is gained.
  constexpr int64_t kThreadsToFill = 512;    // One processor.
  const Capabilities& device = program.device;
  const int64_t experts = product.routing.experts;
  const Tile tile =
      choose_tile(device, product, product.is_routed() ? ceil_div(product.tokens, experts) : product.tokens);
  const int64_t tiles =
      product.blocks(tile.rows) * (product.is_routed() ? experts : ceil_div(product.tokens, tile.tokens));
  ManyTokensJob job{.halves = input.halves,
                    .factors = input.factors,
                    .weight = product.weight,
                    .multiplier = product.multiplier,
                    .groups = groups,
                    .epilogue = product.epilogue,
                    .tokens = u32(product.tokens),
                    .experts = u32(experts),
                    .pairs_a_row = product.routing.pairs_a_row,
                    .stages = stages_of(product),
                    .parts = 1};
  // Too few tiles would leave the device idle while each went through the whole depth.
  if (!product.is_routed() && product.tokens <= kMostSplitTokens)
    job.parts = std::max<int64_t>(
        std::min(kThreadsToFill * device.processors / (tiles * tile.threads), product.prologue.width / kLeastDepth), 1);
  if (job.parts > 1) {
    job.stages |= kParts;
    job.partial =
        program.scratch(job.parts * product.tokens * ceil_div(product.weight.rows, 2) * int64_t{sizeof(vec4)});
  }
  Variant variant{"many_tokens",
                  {u32(tile.threads), product.activation, u32(tile.rows), u32(tile.tokens), u32(tile.teams_down),
                   u32(tile.teams_across)}};
  if (device.matrix_size > 0) variant = on_matrices(device, {"many_tokens_matrices", variant.constants});
  program.add(decoding(product.type(), with_stages(device, job.stages, std::move(variant))), job, tiles * job.parts,
              product.multiplications());
  return job.parts > 1 ? Unfinished(std::pair(job, product.activation)) : std::nullopt;
}

void add_finish(Program& program, const Unfinished::value_type& product) {
  const auto& [job, activation] = product;
  program.add(with_stages(program.device, job.stages, {"finish", {Program::kThreads, activation}}), job,
              ceil_div(int64_t{job.tokens} * ceil_div(job.weight.rows, 2), Program::kThreads));
}

void add_plain_product(Program& program, const Tensor& x, const Tensor& weight, const Tensor& ids,
                       const Tensor& result) {
  const Shape& shape = result.shape();
  const int64_t width = x.shape()[-1];
  const ProductJob job{program.view(x),    program.view(weight),     program.view(ids),
                       program.at(result), narrowed(shape.padded()), narrowed(weight.shape().padded())};
  const bool has_blocks = is_quantized(weight.type());
  if (ids || (shape[-2] <= 2 && width >= 32)) {
    program.add({"product", {threads_for_row(width / 4), has_blocks, 0}}, job, shape.elements(),
                shape.elements() * width);
    return;
  }
  const int64_t side = std::min(shape[-2], shape[-1]) >= 128 && !program.device.is_software ? 64 : 16;
  program.add({"product", {u32(side * side / 16), has_blocks, u32(side)}}, job,
              shape[-4] * shape[-3] * ceil_div(shape[-2], side) * ceil_div(shape[-1], side), shape.elements() * width);
}

}  // namespace nybble::vulkan
