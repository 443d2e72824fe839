// Chooses an Attention's kernel, its form and its grid.
#include "devices/cuda/lower.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "devices/cuda/attention/decode/lower.h"
#include "graph/ops/attention.h"

namespace nybble::cuda {
namespace attention {
namespace {

// Kernels count keys, tokens and heads in 32 bits.
constexpr int64_t kMostCount = 1 << 30;
// Up to this many rows a sequence, the narrow form reads the cache again for less than the wide one wastes.
constexpr int64_t kMostNarrowRows = 32;

/// All that a block takes but its buffers.
int64_t other_bytes(Form form, int64_t key_size) {
  return kSlackBytes + form.rows() * round_up(key_size, form.chunk) * 2;
}

int buffers_for(const Context& context, Form form, int64_t key_size) {
  const int64_t room = context.shared_limit() - kStaticSharedBytes - other_bytes(form, key_size);
  return static_cast<int>(std::min<int64_t>(room / form.piece_bytes(), form.most_buffers()));
}

bool fits(const Context& context, Form form, int64_t key_size) {
  return buffers_for(context, form, key_size) > form.lag();
}

bool is_readable(const Tensor& cache) {
  constexpr std::array kTypes = {Type::F32,  Type::F16,  Type::BF16, Type::Q8_0,  Type::Q4_0,
                                 Type::Q4_1, Type::Q5_0, Type::Q5_1, Type::IQ4_NL};
  return std::ranges::count(kTypes, cache.type()) > 0 && cache.node().layout == Layout::kFile;
}

Cache cache_of(const Operand& cache) {
  return {cache, static_cast<int>(byte_size(cache.type, 32)), is_quantized(cache.type),
          cache.type == Type::F16 && alignment_of(cache) == 16 && cache.sizes[3] % 8 == 0};
}

/// Everything but the addresses and the cutting.
Job describe(const Attention& op) {
  const Paging paging = op.paging.value_or(Paging{});
  Job job{.most_keys = static_cast<int>(op.most_keys()),
          .window = static_cast<int>(op.window > 0 ? std::min(op.window, op.most_keys()) : op.most_keys()),
          .scale = op.scale.value_or(1),
          .soft_cap = op.soft_cap,
          .max_bias = op.max_bias,
          .knows_keys_early = op.foresight.knows_keys,
          .group = static_cast<int>(op.query.shape()[-2] / op.key.shape()[-2])};
  if (op.paging) {
    job.pages = {.sequence_count = static_cast<int>(paging.pages.shape()[0]),
                 .table_width = static_cast<int>(paging.pages.shape()[1]),
                 .shift = std::countr_zero(static_cast<unsigned>(paging.size)),
                 .count = static_cast<int>(op.key.shape()[-3] / paging.size)};
  }
  return job;
}

Job bound(Job job, const Attention& op, const Memory& memory) {
  job.query = memory[op.query];
  job.keys = cache_of(memory[op.key]);
  job.values = cache_of(memory[op.value]);
  job.mask = memory[op.mask];
  job.positions = memory[op.positions].as<const int>();
  job.sinks = memory[op.sinks].as<const float>();
  if (op.paging) {
    job.pages.table = memory[op.paging->pages].as<const int>();
    job.pages.sequences = memory[op.paging->sequences].as<const int>();
  }
  return job;
}

Lowered lower(Context& context, const Attention& op, const Tensor& result) {
  const auto [batches, tokens, heads, key_size] = op.query.shape().padded();
  const int64_t value_size = result.shape()[-1];
  if (!is_readable(op.key) || !is_readable(op.value) ||
      std::max({op.most_keys(), op.key.shape()[-3], result.shape().rows(), value_size}) > kMostCount) {
    return std::nullopt;
  }
  Job job = describe(op);
  const int64_t sequences = std::clamp<int64_t>(job.pages.sequence_count, 1, tokens);
  Form form{std::max(key_size, value_size) <= 64 ? 64 : 128, tokens * job.group > kMostNarrowRows * sequences};
  form.is_wide = form.is_wide && fits(context, form, key_size);
  if (!fits(context, form, key_size)) return std::nullopt;

  job.buffers = buffers_for(context, form, key_size);
  job.block_heads = std::min(job.group, form.rows());
  job.block_tokens = form.rows() / job.block_heads;
  job.token_stride = job.pages.sequence_count > 1 ? 1 : job.block_tokens;
  job.key_chunks = static_cast<int>(ceil_div(key_size, form.chunk));
  job.value_chunks = static_cast<int>(ceil_div(value_size, form.chunk));
  const int64_t blocks_a_start = batches * heads / job.group * ceil_div(job.group, job.block_heads) * job.value_chunks;
  const int64_t blocks = blocks_a_start * ceil_div(tokens, job.token_stride);
  const int64_t busy_blocks = blocks_a_start * std::max(ceil_div(tokens, job.block_tokens), sequences);
  if (blocks <= Context::kCounters) {
    const int64_t wanted = std::min((form.is_wide ? 1 : 2) * context.multiprocessors() / busy_blocks,
                                    op.most_keys() / kTileKeys / form.least_split_tiles());
    job.splits = static_cast<int>(std::clamp<int64_t>(wanted, 1, form.most_splits()));
  }

  const Grid grid{dim3(grid_size(blocks), job.splits), form.threads(),
                  other_bytes(form, key_size) + job.buffers * form.piece_bytes()};
  // GCC 12 warns falsely about a lambda that holds the Attention itself.
  const auto run = [=, &context, held = Operation(op)](const Memory& memory, std::byte* scratch) {
    const Attention& same = *held.as<Attention>();
    Job whole = bound(job, same, memory);
    whole.result = memory[result];
    whole.records = reinterpret_cast<float*>(scratch);
    whole.counters = context.counters();
    whole.fault = context.fault();
    const Foresight& known = same.foresight;
    if (!decode::try_launch(context, whole, known.knows_caches, memory[known.fresh_keys], memory[known.fresh_values]))
      launch(context, form, grid, whole);
  };
  return Kernel{run, job.splits == 1 ? 0 : result.shape().rows() * job.value_chunks * job.splits * form.record() * 4};
}

}  // namespace
}  // namespace attention

Lowered lower(Context& context, const Attention& op, const Tensor& result) {
  return attention::lower(context, op, result);
}

}  // namespace nybble::cuda
