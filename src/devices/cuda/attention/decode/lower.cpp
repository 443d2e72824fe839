// Decides whether the kernel for decoding takes an Attention, and lays it out.
#include "devices/cuda/attention/decode/lower.h"

#include <bit>

#include "devices/cuda/attention/decode/job.h"

namespace nybble::cuda::attention::decode {
namespace {

constexpr int64_t kMostStride = 1 << 30;
constexpr int64_t kMostGridSize = 65535;
constexpr int kMostSplits = 64;

bool fits_strips(const attention::Cache& cache, Form form, int64_t batches) {
  const auto [batch_stride, key_stride, head_stride, element_stride] = cache.strides;
  const int64_t lead = 16 - alignment_of(cache);
  const bool is_in_blocks = (cache.type == Type::Q8_0 || cache.type == Type::Q4_0) && cache.sizes[3] == form.size &&
                            key_stride % 16 == 0 && lead + cache.bytes(form.size) <= form.pitch();
  return cache.type == form.type && (cache.is_direct || is_in_blocks) &&
         std::max(key_stride, head_stride) <= kMostStride && (cache.sizes[0] == 1 || cache.sizes[0] == batches);
}

/// Whether it has one row for each token, which can be read a strip at a time.
bool is_plain_mask(const attention::Job& job) {
  const Operand& mask = job.mask;
  return mask.type == Type::F16 && job.max_bias <= 0 && job.most_keys % kStripKeys == 0 &&
         alignment_of(mask.broadcast()) == 16 && mask.sizes[1] == 1 &&
         (mask.sizes[0] == 1 || mask.sizes[0] == job.query.sizes[0]);
}

/// Tokens of the same sequence would each read its cache again.
bool suits(const Context& context, const attention::Job& job, Form form) {
  const auto [batches, tokens, heads, size] = job.query.sizes;
  return tokens <= std::max(job.pages.sequence_count, 1) && std::max(batches * tokens, heads) <= kMostGridSize &&
         size <= form.size && size == job.values.sizes[3] && job.query.strides[2] <= kMostStride &&
         fits_strips(job.keys, form, batches) && fits_strips(job.values, form, batches) &&
         (!job.mask || is_plain_mask(job)) && form.shared_bytes() + kStaticBytes <= context.shared_limit();
}

int64_t count_of(const Operand& indices) { return indices.rows() * indices.sizes[3]; }

Cache cache_of(const Operand& cache, const Operand& fresh) {
  return {.data = cache.data,
          .fresh = fresh.as<const int>(),
          .token_stride = cache.broadcast().strides[0],
          .key_stride = static_cast<unsigned>(cache.strides[1]),
          .head_stride = static_cast<unsigned>(cache.strides[2]),
          .fresh_count = static_cast<uint8_t>(std::min<int64_t>(count_of(fresh), kMostFreshRows)),
          .fresh_step = static_cast<uint8_t>(fresh.type == Type::I64 ? 2 : 1)};
}

}  // namespace

bool try_launch(const Context& context, const attention::Job& job, bool knows_caches, const Operand& fresh_keys,
                const Operand& fresh_values) {
  const auto [batches, tokens, heads, size] = job.query.sizes;
  const Form form{job.keys.type, static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(size, 64, 256)))};
  if (!suits(context, job, form)) return false;

  const int group_shift = std::bit_width<unsigned>((job.group - 1) / kRows);
  const int64_t head_blocks = job.keys.sizes[2] << group_shift;
  // Splits wait for each other, so all of them have to run at once.
  const int64_t room = std::min(context.multiprocessors(), Context::kCounters * 4 / form.mail_bytes());
  const int64_t wanted =
      std::min<int64_t>(room / (head_blocks * batches * tokens), ceil_div(job.most_keys, form.warps() * kStripKeys));
  const dim3 blocks(std::clamp<int64_t>(wanted, 1, kMostSplits), head_blocks, batches * tokens);
  const bool has_batches = batches > 1;
  launch(context, form, {blocks, form.threads(), form.shared_bytes()},
         {.positions = job.positions,
          .position_step = has_batches ? 0 : 1,
          .most_keys = job.most_keys,
          .pages = job.pages,
          .mask = job.mask.data,
          .mask_stride = job.mask.broadcast().strides[has_batches ? 0 : 2],
          .window = job.window,
          .row_bytes = job.keys.bytes(static_cast<int>(size)),
          .knows_keys = job.knows_keys_early,
          .knows_caches = knows_caches && std::max(count_of(fresh_keys), count_of(fresh_values)) <= kMostFreshRows,
          .block_heads = static_cast<uint8_t>(ceil_div(job.group, 1 << group_shift)),
          .group_shift = static_cast<uint8_t>(group_shift),
          .group = job.group,
          .keys = cache_of(job.keys, fresh_keys),
          .values = cache_of(job.values, fresh_values),
          .query = job.query.data,
          .token_stride = job.query.strides[has_batches ? 0 : 1],
          .head_stride = static_cast<unsigned>(job.query.strides[2]),
          .heads = static_cast<int>(heads),
          .size = static_cast<int>(size),
          .scale = job.scale,
          .soft_cap = job.soft_cap,
          .sinks = job.sinks,
          .result = job.result.as<float>(),
          .mail = reinterpret_cast<uint4*>(context.counters()),
          .fault = job.fault});
  return true;
}

}  // namespace nybble::cuda::attention::decode
