#include "engine/engine.h"

#include <algorithm>

#include "engine/capacity.h"
#include "engine/weight_loader.h"

namespace nybble {
namespace {

// Page tables come in few widths, so that one plan serves a sequence for thousands of tokens.
constexpr int64_t kNarrowestTable = 64;
constexpr int64_t kTableGrowth = 8;

int64_t pages_after(const Extension& extension) {
  return pages_for(extension.sequence.size() + extension.tokens.size());
}

}  // namespace

Engine::Engine(const Checkpoint& checkpoint, const ModelOptions& options)
    : device_(options.device, {options.threads, options.gpu_memory}), text_(checkpoint.metadata) {
  const Settings settings(checkpoint.metadata);
  WeightLoader weights(checkpoint, device_);
  architecture_ = load_architecture(settings, weights);
  const Dimensions& size = architecture_->dimensions();
  check_options(options, size);
  weights.fill(options.threads, options.progress);
  memory_.weights = device_.allocated_bytes();

  const Capacity capacity = fit_capacity(device_, *architecture_, options);
  const int64_t before_cache = device_.allocated_bytes();
  plans_.emplace(device_, *architecture_, allocate_cache(device_, size, options.cache, capacity.pages),
                 capacity.workspace);
  memory_.cache = device_.allocated_bytes() - before_cache;
  pages_ = PagePool(capacity.pages);
  info_ = {.name = checkpoint.name(),
           .architecture = settings.architecture(),
           .device = device_.info(),
           .parameters = checkpoint.parameters(),
           .vocabulary = static_cast<int>(size.vocabulary),
           .context = capacity.context,
           .step_tokens = capacity.step_tokens,
           .logit_rows = capacity.logit_rows};
}

MemoryUse Engine::memory() const {
  return {memory_.weights, memory_.cache, device_.allocated_bytes() - memory_.weights - memory_.cache};
}

void Engine::require_fits(size_t tokens) const {
  require(std::cmp_less_equal(tokens, info_.context),
          "{} tokens do not fit the context of {}; use a larger context or less text", tokens, info_.context);
}

Logits Engine::step(std::span<const Extension> extensions) {
  check(extensions);
  try {
    const StepShape shape = lay_out(extensions, reserve_pages(extensions));
    const std::span<const float> logits = plans_->get(shape).run(data_);
    // From our copy, since the caller's tokens may be a view of the sequence's own.
    auto next = data_.tokens.begin();
    for (const auto& [sequence, tokens, rows] : extensions) {
      sequence.tokens_.insert(sequence.tokens_.end(), next, next + std::ssize(tokens));
      next += std::ssize(tokens);
    }
    return {logits, static_cast<size_t>(info_.vocabulary)};
  } catch (...) {
    for (const Extension& extension : extensions) trim(extension.sequence);
    throw;
  }
}

void Engine::trim(Sequence& sequence) { pages_.shrink(sequence.pages_, pages_for(sequence.size())); }

void Engine::check(std::span<const Extension> extensions) const {
  require(!extensions.empty(), "a step needs at least one sequence");
  size_t total = 0;
  for (size_t i = 0; i < extensions.size(); ++i) {
    const auto& [sequence, tokens, logits] = extensions[i];
    require(sequence.engine_.get() == this, "a step was given a sequence that belongs to another model, or was moved");
    for (const Extension& earlier : extensions.first(i))
      require(&earlier.sequence != &sequence, "a step was given the same sequence twice");
    require(!tokens.empty(), "a step needs at least one token for each of its sequences");
    require(logits <= tokens.size(), "{} rows of logits were asked of {} tokens", logits, tokens.size());
    for (const Token token : tokens) {
      require(token >= 0 && token < info_.vocabulary, "the token {} is outside the vocabulary, which is 0 to {}", token,
              info_.vocabulary - 1);
    }
    require_fits(sequence.size() + tokens.size());
    total += tokens.size();
  }
  require(std::cmp_less_equal(total, info_.step_tokens), "a step takes at most {} tokens, not {}", info_.step_tokens,
          total);
}

/// Gives the width of page table that the longest sequence needs.
int64_t Engine::reserve_pages(std::span<const Extension> extensions) {
  int64_t needed = 0;
  for (const Extension& extension : extensions)
    needed += pages_after(extension) - std::ssize(extension.sequence.pages_);
  require(needed <= pages_.free(),
          "the cache is full: this step needs room for {} more tokens, and {} of {} are free; end a sequence, or load "
          "the model with room for more",
          needed * kPageSize, pages_.free() * kPageSize, pages_.size() * kPageSize);
  int64_t width = kNarrowestTable;
  for (const Extension& extension : extensions) {
    pages_.grow(extension.sequence.pages_, pages_after(extension));
    while (width < pages_after(extension)) width *= kTableGrowth;
  }
  return std::min(width, pages_for(info_.context));
}

StepShape Engine::lay_out(std::span<const Extension> extensions, int64_t table_width) {
  data_.clear();
  data_.pages.resize(extensions.size() * table_width);
  for (int32_t row = 0; row < std::ssize(extensions); ++row) {
    const auto& [sequence, tokens, logits] = extensions[row];
    std::ranges::copy(sequence.pages_, data_.pages.begin() + row * table_width);
    for (size_t i = 0; i < tokens.size(); ++i) {
      const auto position = static_cast<int32_t>(sequence.size() + i);
      if (i + logits >= tokens.size()) data_.wanted.push_back(static_cast<int32_t>(data_.tokens.size()));
      data_.tokens.push_back(tokens[i]);
      data_.positions.push_back(position);
      data_.slots.push_back(sequence.pages_[position / kPageSize] * kPageSize + position % kPageSize);
      data_.sequences.push_back(row);
    }
  }
  return {std::ssize(data_.tokens), std::ssize(extensions), std::ssize(data_.wanted), table_width};
}

}  // namespace nybble
