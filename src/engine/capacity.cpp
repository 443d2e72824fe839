#include "engine/capacity.h"

#include <algorithm>
#include <limits>

namespace nybble {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// Products stop gaining speed at about these sizes, while the workspace keeps growing.
constexpr int kGpuStepTokens = 2048;
constexpr int kCpuStepTokens = 512;
// With a large vocabulary, logits for a whole step would be most of the workspace.
constexpr int64_t kLogitBytes = 64 * kMebibyte;
// What a default context leaves free, for the device's libraries and for other programs.
constexpr int64_t kMostSpareBytes = 1024 * kMebibyte;
// Slots are I32.
constexpr int64_t kMostPages = std::numeric_limits<int32_t>::max() / kPageSize;

double mebibytes(double bytes) { return bytes / kMebibyte; }

int64_t page_bytes(const Dimensions& size, const CacheTypes& types) {
  return size.layers * kPageSize *
         (byte_size(types.keys, size.key_width()) + byte_size(types.values, size.key_width()));
}

int preferred_step(const Device& device, const ModelOptions& options) {
  if (options.step_tokens > 0) return options.step_tokens;
  return std::max(device.info().is_gpu ? kGpuStepTokens : kCpuStepTokens, options.sequences);
}

/// Compiles the largest step, against a cache of one page, into a new workspace. Gives that workspace's size.
int64_t reserve_workspace(Capacity& capacity, const Device& device, const Architecture& architecture,
                          const ModelOptions& options) {
  const Dimensions& size = architecture.dimensions();
  const int64_t rows = std::max<int64_t>(kLogitBytes / byte_size(Type::F32, size.vocabulary), options.sequences);
  capacity.logit_rows = std::min<int64_t>(rows, capacity.step_tokens);
  capacity.workspace = make_workspace(device);
  const int64_t most_pages = device.free_bytes() / page_bytes(size, options.cache) + 1;
  const StepShape largest{.tokens = capacity.step_tokens,
                          .sequences = std::min(options.sequences, capacity.step_tokens),
                          .logit_rows = capacity.logit_rows,
                          .table_width = std::min(pages_for(capacity.context), most_pages)};
  const StepPlan probe(device, architecture, allocate_cache(device, size, options.cache, 1), largest,
                       capacity.workspace);
  return probe.plan().workspace_bytes();
}

/// Halves a default step until its workspace takes no more than half of the free memory.
void fit_step(Capacity& capacity, const Device& device, const Architecture& architecture, const ModelOptions& options) {
  capacity.step_tokens =
      std::min<int64_t>(preferred_step(device, options), int64_t{capacity.context} * options.sequences);
  const int64_t budget = device.free_bytes() / 2;
  for (;; capacity.step_tokens = std::max(capacity.step_tokens / 2, options.sequences)) {
    const bool can_shrink = options.step_tokens == 0 && capacity.step_tokens > options.sequences;
    try {
      if (reserve_workspace(capacity, device, architecture, options) <= budget || !can_shrink) return;
    } catch (const Error&) {
      if (!can_shrink) throw;
    }
  }
}

void fit_context(Capacity& capacity, const Device& device, const Dimensions& size, const ModelOptions& options) {
  const int64_t free = device.free_bytes();
  const int64_t usable = options.context > 0 ? free : free - std::min(free / 8, kMostSpareBytes);
  const int64_t page = page_bytes(size, options.cache);
  const int64_t room = std::min(usable / page, kMostPages) / options.sequences * kPageSize;
  if (room < capacity.context) {
    const double needed = static_cast<double>(pages_for(capacity.context)) * options.sequences * page;
    const std::string reason =
        fmt::format("a context of {} tokens needs {:.1f} MiB of cache, and {} has {:.1f} MiB free", capacity.context,
                    mebibytes(needed), device.info().name, mebibytes(free));
    require(room > 0, "{}, which is too little for any context; use a smaller model", reason);
    require(options.context == 0, "{}; use a context of at most {}, or a smaller cache type", reason, room);
    if (options.log) options.log(fmt::format("the context is reduced to {} tokens: {}", room, reason));
    capacity.context = room;
  }
  capacity.pages = pages_for(capacity.context) * options.sequences;
}

}  // namespace

void check_options(const ModelOptions& options, const Dimensions& size) {
  require(options.context >= 0 && options.step_tokens >= 0 && options.sequences >= 1,
          "the context ({}) and step ({}) must not be negative, and there must be a sequence ({})", options.context,
          options.step_tokens, options.sequences);
  for (const Type type : {options.cache.keys, options.cache.values}) {
    require(is_float(type) || type == Type::Q8_0 || type == Type::Q4_0,
            "the cache cannot be {}; use F16, F32, BF16, Q8_0 or Q4_0", type);
    require(size.head_size % info(type).block_size == 0,
            "a {} cache needs a head size that is a multiple of {}, not {}; use F16", type, info(type).block_size,
            size.head_size);
  }
  if (options.context <= size.context) return;
  require(!size.context_is_limit, "a context of {} tokens is longer than the {} positions that this model has",
          options.context, size.context);
  if (options.log) {
    options.log(fmt::format("a context of {} tokens is longer than the {} that this model was trained for",
                            options.context, size.context));
  }
}

Capacity fit_capacity(const Device& device, const Architecture& architecture, const ModelOptions& options) {
  const Dimensions& size = architecture.dimensions();
  Capacity capacity{.context = options.context > 0 ? options.context : static_cast<int>(size.context)};
  fit_step(capacity, device, architecture, options);
  fit_context(capacity, device, size, options);
  return capacity;
}

std::vector<LayerCache> allocate_cache(const Device& device, const Dimensions& size, const CacheTypes& types,
                                       int64_t pages) {
  const Shape table{pages * kPageSize, size.key_width()};
  std::vector<LayerCache> cache(size.layers);
  for (LayerCache& layer : cache) layer = {device.zeros(table, types.keys), device.zeros(table, types.values)};
  return cache;
}

}  // namespace nybble
