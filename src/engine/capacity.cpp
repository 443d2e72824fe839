#include "engine/capacity.h"

#include <algorithm>
#include <limits>

namespace nybble {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// With a large vocabulary, logits for a whole step would be most of the workspace.
constexpr int64_t kLogitBytes = 64 * kMebibyte;
// What a default context leaves free, for the device's libraries and for other programs.
constexpr int64_t kMostSpareBytes = 1024 * kMebibyte;
// Slots are I32.
constexpr int64_t kMostPages = std::numeric_limits<int32_t>::max() / kPageSize;

double mebibytes(double bytes) { return bytes / kMebibyte; }

int preferred_step(const Device& device, const ModelOptions& options) {
  if (options.step_tokens > 0) return options.step_tokens;
  return std::max(device.info().is_gpu ? kGpuStepTokens : kCpuStepTokens, options.sequences);
}

class Fitter {
 public:
  Fitter(const Device& device, const Architecture& architecture, const CacheLayout& layout, const ModelOptions& options)
      : device_(device), architecture_(architecture), layout_(layout), options_(options) {
    capacity_.context = options.context > 0 ? options.context : static_cast<int>(architecture.dimensions().context);
  }

  Capacity fit() && {
    fit_step();
    fit_context();
    return std::move(capacity_);
  }

 private:
  CacheSize cache_for(int64_t context) const {
    return layout_.size_for(context, options_.sequences, capacity_.step_tokens);
  }

  /// The longest context, up to the one that is wanted, whose cache takes at most so many bytes.
  int64_t context_within(int64_t bytes) const {
    int64_t fits = 0;
    for (int64_t too_many = std::min(pages_for(capacity_.context), kMostPages / options_.sequences) + 1;
         fits + 1 < too_many;) {
      const int64_t pages = (fits + too_many) / 2;
      (layout_.bytes(cache_for(pages * kPageSize)) <= bytes ? fits : too_many) = pages;
    }
    return std::min<int64_t>(fits * kPageSize, capacity_.context);
  }

  /// Compiles the largest step, against the least of caches, into a new workspace. Gives that workspace's size.
  int64_t reserve_workspace() {
    const int64_t row_bytes = byte_size(Type::F32, output_width(architecture_));
    const int64_t rows = std::max<int64_t>(kLogitBytes / row_bytes, options_.sequences);
    capacity_.logit_rows = std::min<int64_t>(rows, capacity_.step_tokens);
    capacity_.workspace = make_workspace(device_);
    StepShape largest{.tokens = capacity_.step_tokens,
                      .sequences = std::min(options_.sequences, capacity_.step_tokens),
                      .logit_rows = capacity_.logit_rows,
                      .table_width = std::max<int64_t>(pages_for(context_within(device_.free_bytes())), 1)};
    largest.runs = {{1, largest.tokens - largest.sequences + 1}};
    if (largest.sequences > 1) largest.runs.push_back({largest.sequences - 1, 1});
    const StepPlan probe(device_, architecture_, layout_.allocate(device_, {1, 1, largest.sequences}), largest,
                         capacity_.workspace);
    return probe.plan().workspace_bytes();
  }

  /// Halves a default step until its workspace takes no more than half of the free memory.
  void fit_step() {
    int& step = capacity_.step_tokens;
    step = std::min<int64_t>(preferred_step(device_, options_), int64_t{capacity_.context} * options_.sequences);
    const int64_t budget = device_.free_bytes() / 2;
    for (;; step = std::max(step / 2, options_.sequences)) {
      const bool can_shrink = options_.step_tokens == 0 && step > options_.sequences;
      try {
        if (reserve_workspace() <= budget || !can_shrink) return;
      } catch (const Error&) {
        if (!can_shrink) throw;
      }
    }
  }

  void fit_context() {
    const int64_t free = device_.free_bytes();
    const int64_t room = context_within(options_.context > 0 ? free : free - std::min(free / 8, kMostSpareBytes));
    if (room < capacity_.context) {
      const std::string reason =
          fmt::format("a context of {} tokens needs {:.1f} MiB of cache, and {} has {:.1f} MiB free", capacity_.context,
                      mebibytes(layout_.bytes(cache_for(capacity_.context))), device_.info().name, mebibytes(free));
      require(room > 0, "{}, which is too little for any context; use a smaller model", reason);
      require(options_.context == 0, "{}; use a context of at most {}, or a smaller cache type", reason, room);
      if (options_.log) options_.log(fmt::format("the context is reduced to {} tokens: {}", room, reason));
      capacity_.context = room;
    }
    capacity_.cache = cache_for(capacity_.context);
  }

  const Device& device_;
  const Architecture& architecture_;
  const CacheLayout& layout_;
  const ModelOptions& options_;
  Capacity capacity_;
};

}  // namespace

void check_options(const ModelOptions& options, const Dimensions& size) {
  require(options.context >= 0 && options.step_tokens >= 0 && options.sequences >= 1,
          "the context ({}) and step ({}) must not be negative, and there must be a sequence ({})", options.context,
          options.step_tokens, options.sequences);
  if (options.context <= size.context) return;
  require(!size.context_is_limit, "a context of {} tokens is longer than the {} positions that this model has",
          options.context, size.context);
  if (options.log) {
    options.log(fmt::format("a context of {} tokens is longer than the {} that this model was trained for",
                            options.context, size.context));
  }
}

Capacity fit_capacity(const Device& device, const Architecture& architecture, const CacheLayout& layout,
                      const ModelOptions& options) {
  return Fitter(device, architecture, layout, options).fit();
}

}  // namespace nybble
