#include "graph/ops/attention.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "devices/vulkan/kernels/formats.h"
#include "devices/vulkan/kernels/kernels.h"

namespace nybble::vulkan {
namespace {

constexpr int64_t kHeadsAtOnce = 4;
constexpr int64_t kLeastPart = 128;  // Of the keys: fewer take less time than merging does.
constexpr int64_t kMostSize = 640;   // Of a head: its queries fill shared memory.

bool is_in_sixteens(const View& view) {
  return (view.at | view.strides[0] | view.strides[1] | view.strides[2]) % 16 == 0;
}

Cache cache_of(const View& view) { return {view.at, view.strides[0], view.strides[1], view.strides[2], view.type}; }

AttentionJob job_of(const Program& program, const Attention& op, const Tensor& result) {
  const Shape& query = op.query.shape();
  const Shape& key = op.key.shape();
  AttentionJob job{.query = program.rows(op.query),
                   .key = cache_of(program.view(op.key)),
                   .value = cache_of(program.view(op.value)),
                   .mask = program.view(op.mask),
                   .positions = program.at(op.positions),
                   .sinks = program.at(op.sinks),
                   .result = program.at(result),
                   .tokens = u32(query[-3]),
                   .heads = u32(query[-2]),
                   .key_heads = u32(key[-2]),
                   .batches_a_cache = u32(query[-4] / key[-4]),
                   .most_keys = u32(op.most_keys()),
                   .window = u32(std::clamp<int64_t>(op.window, 0, op.most_keys())),
                   .sequence_count = 1,
                   .parts = 1,
                   .scale = op.scale.value_or(1),
                   .soft_cap = op.soft_cap,
                   .max_bias = op.max_bias};
  job.stages =
      (op.paging ? kPages : 0) | (op.mask ? kMask : 0) | (op.sinks ? kSinks : 0) | (op.soft_cap > 0 ? kSoftCap : 0);
  if (op.mask) {
    job.mask.strides[3] = u32(op.mask.shape()[-4]);
    job.mask.block_bytes = u32(op.mask.shape()[-3]);
  }
  if (op.paging) {
    job.pages = program.at(op.paging->pages);
    job.sequences = program.at(op.paging->sequences);
    job.page_shift = std::countr_zero(u32(op.paging->size));
    job.page_count = u32(key[-3] / op.paging->size);
    job.sequence_count = u32(op.paging->pages.shape()[0]);
  }
  return job;
}

bool holds_halves(const Program& program, const Attention& op) {
  return std::ranges::all_of(std::array{op.key, op.value}, [&](const Tensor& cache) {
    return cache.type() == Type::F16 && cache.shape()[-1] % 8 == 0 && is_in_sixteens(program.view(cache));
  });
}

/// The constants of shaders/keys.glsl come after the threads, and the shader's own last.
Variant variant_of(const Program& program, const Attention& op, const AttentionJob& job, Variant own) {
  own.constants.insert(own.constants.begin() + 1,
                       {u32(op.key.shape()[-1]), u32(op.value.shape()[-1]), holds_halves(program, op)});
  return with_stages(program.device, job.stages, std::move(own));
}

bool add_tiles(Program& program, const Attention& op, const AttentionJob& job) {
  constexpr int64_t kLeastRows = 32;  // Of each sequence.
  const Capabilities& device = program.device;
  const int64_t side = device.matrix_size;
  const int64_t key_size = op.key.shape()[-1];
  const int64_t value_size = op.value.shape()[-1];
  const int64_t all_rows = int64_t{job.tokens} * job.heads / job.key_heads;
  // Wider floats might not fit F16.
  const auto fits_halves = [](const Tensor& cache) { return cache.type() == Type::F16 || is_quantized(cache.type()); };
  if (side == 0 || job.tokens < 4 * job.sequence_count || all_rows < kLeastRows * job.sequence_count ||
      !fits_halves(op.key) || !fits_halves(op.value) || (key_size | value_size) % 8 != 0 ||
      !is_in_sixteens(program.view(op.query)))
    return false;

  constexpr int64_t kSubgroups = 4;
  const int64_t lanes = device.subgroup_size / side;
  const int64_t rows = kSubgroups * side;
  const int64_t keys = std::max(key_size, value_size) <= 128 ? 2 * side : side;
  const auto row_bytes = [&](int64_t size) { return 2 * round_up(size, side) + 16; };
  const int64_t shared_bytes =
      std::max(keys * (row_bytes(key_size) + row_bytes(value_size)), rows * row_bytes(key_size)) +
      rows * (6 * keys + 44) + 4 * kSubgroups * device.subgroup_size;
  if (lanes == 0 || side < 4 * lanes || keys < 8 * lanes || shared_bytes > device.shared_bytes || key_size > 256)
    return false;
  program.add(
      on_matrices(device, variant_of(program, op, job,
                                     {"attention_matrices", {u32(kSubgroups * device.subgroup_size), u32(keys)}})),
      job, op.query.shape()[-4] * job.key_heads * ceil_div(all_rows, rows),
      op.query.shape().rows() * op.most_keys() * (key_size + value_size));
  return true;
}

bool add_by_token(Program& program, const Attention& op, AttentionJob job) {
  const Capabilities& device = program.device;
  const int64_t value_size = op.value.shape()[-1];
  if (std::max(op.key.shape()[-1], value_size) > kMostSize) return false;
  const int64_t threads = device.is_software ? 128 : Program::kThreads;
  const int64_t heads = op.query.shape().rows();
  job.units = heads / job.heads * job.key_heads * ceil_div<int64_t>(job.heads / job.key_heads, kHeadsAtOnce);
  // Long caches are shared out until the device is full.
  const int64_t keys = job.window > 0 ? job.window : job.most_keys;
  if (device.has_device_fences && job.units <= kCounters)
    job.parts = std::max<int64_t>(std::min<int64_t>(ceil_div(keys, kLeastPart), 2 * device.processors / job.units), 1);
  if (job.parts > 1) {
    job.partial = program.scratch(int64_t{job.units} * job.parts * (value_size + 2) * int64_t{sizeof(vec4)});
    job.counters = program.counters(job.units);
  }
  program.add(variant_of(program, op, job,
                         {"attention", {u32(threads), u32(kLeastPart), job.key_heads, job.heads / job.key_heads}}),
              job, int64_t{job.units} * job.parts, heads * keys * (op.key.shape()[-1] + value_size));
  return true;
}

}  // namespace

bool add_attention_step(Program& program, const Step& step) {
  const auto* op = step.operation.as<Attention>();
  if (op == nullptr) return false;
  const AttentionJob job = job_of(program, *op, step.results[0]);
  return add_tiles(program, *op, job) || add_by_token(program, *op, job);
}

}  // namespace nybble::vulkan
