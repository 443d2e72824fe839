#include "engine/engine.h"

#include <algorithm>

#include "engine/capacity.h"
#include "engine/weight_loader.h"

namespace nybble {
namespace {

// Page tables come in few widths, so that one plan serves a sequence for thousands of tokens.
constexpr int64_t kNarrowestTable = 64;
constexpr int64_t kTableGrowth = 8;

// Texts for an encoder are short, and each takes a page, so a full step needs room for many.
constexpr int kEncoderSequences = 32;

/// An encoder takes each text in one step.
ModelOptions suited_to(const Architecture& architecture, ModelOptions options) {
  if (architecture.pooling() == Pooling::kNotAnEncoder) return options;
  if (options.context == 0) options.context = static_cast<int>(architecture.dimensions().context);
  options.sequences = std::max(options.sequences, kEncoderSequences);
  if (options.step_tokens > 0 || options.context > kCpuStepTokens)
    options.step_tokens = std::max(options.step_tokens, options.context);
  return options;
}

/// Adds one sequence's row of the page table, and the slots of its tokens.
void place(const std::vector<int32_t>& pages, const Growth& growth, int64_t table_width, StepData::Places& places) {
  const size_t row = places.pages.size();
  places.pages.resize(row + table_width);
  // No token looks at a page that has gone, so any other can stand in for it.
  std::ranges::transform(pages, &places.pages[row], [](int32_t page) { return std::max(page, 0); });
  for (int64_t position = growth.holding->size; position < growth.holding->size + growth.tokens; ++position)
    places.slots.push_back(pages[position / kPageSize] * kPageSize + position % kPageSize);
}

}  // namespace

Engine::Engine(const Checkpoint& checkpoint, const ModelOptions& options)
    : device_(options.device, {options.threads, options.gpu_memory}), text_(checkpoint.metadata) {
  const Settings settings(checkpoint.metadata);
  WeightLoader weights(checkpoint, device_);
  architecture_ = load_architecture(settings, weights);
  const Dimensions& size = architecture_->dimensions();
  check_options(options, size);
  const CacheLayout& layout = layout_.emplace(architecture_->needs(), options.cache);
  weights.fill(options.threads, options.progress);
  memory_.weights = device_.allocated_bytes();

  const Capacity capacity = fit_capacity(device_, *architecture_, layout, suited_to(*architecture_, options));
  const int64_t before_cache = device_.allocated_bytes();
  plans_.emplace(device_, *architecture_, layout.allocate(device_, capacity.cache), capacity.workspace);
  memory_.cache = device_.allocated_bytes() - before_cache;
  ledger_ = CacheLedger(layout, capacity.cache);
  info_ = {.name = checkpoint.name(),
           .architecture = settings.architecture(),
           .device = device_.info(),
           .parameters = checkpoint.parameters(),
           .vocabulary = static_cast<int>(size.vocabulary),
           .context = capacity.context,
           .step_tokens = capacity.step_tokens,
           .logit_rows = capacity.logit_rows,
           .embedding = pooling() == Pooling::kNotAnEncoder ? 0 : static_cast<int>(size.width)};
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
  for (const Extension& extension : extensions) catch_up(extension.sequence);
  const std::span<const float> logits = run(extensions);
  // From our copy, since the caller's tokens may be a view of the sequence's own.
  auto next = data_.tokens.begin();
  for (const auto& [sequence, tokens, rows] : extensions) {
    sequence.tokens_.insert(sequence.tokens_.end(), next, next + std::ssize(tokens));
    next += std::ssize(tokens);
  }
  return {logits, static_cast<size_t>(output_width(*architecture_))};
}

/// Reads again the tokens that a truncation left without their cache.
void Engine::catch_up(Sequence& sequence) {
  while (sequence.cached() < sequence.size()) {
    const size_t count = std::min<size_t>(sequence.size() - sequence.cached(), info_.step_tokens);
    const Extension extension{sequence, sequence.tokens().subspan(sequence.cached(), count), 0};
    run(std::span(&extension, 1));
  }
}

std::span<const float> Engine::run(std::span<const Extension> extensions) {
  growths_.clear();
  for (const Extension& extension : extensions)
    growths_.push_back({extension.sequence.holding_.get(), std::ssize(extension.tokens)});
  ledger_.require_room(growths_);
  try {
    lay_out(extensions);
    const std::span<const float> logits = plans_->get(shape_).run(data_);
    for (const Growth& growth : growths_) ledger_.commit(growth);
    return logits;
  } catch (...) {
    for (const Growth& growth : growths_) ledger_.abandon(*growth.holding);
    throw;
  }
}

void Engine::check(std::span<const Extension> extensions) const {
  require(!extensions.empty(), "a step needs at least one sequence");
  size_t total = 0;
  for (size_t i = 0; i < extensions.size(); ++i) {
    const auto& [sequence, tokens, logits] = extensions[i];
    require(sequence.engine_.get() == this, "a step was given a sequence that belongs to another model, or was moved");
    for (const Extension& earlier : extensions.first(i))
      require(&earlier.sequence != &sequence, "a step was given the same sequence twice");
    require(!tokens.empty(), "a step needs at least one token for each of its sequences");
    require(info_.embedding == 0 || sequence.size() == 0, "{} is an encoder, which takes each text whole, in one step",
            info_.name);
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

void Engine::lay_out(std::span<const Extension> extensions) {
  int64_t width = kNarrowestTable;
  for (const auto& [holding, tokens] : growths_) {
    while (width < pages_for(holding->size + tokens)) width *= kTableGrowth;
  }
  shape_.table_width = std::min(width, pages_for(info_.context));
  shape_.context = info_.context;
  shape_.sequences = 0;
  shape_.runs.clear();
  data_.clear();
  for (size_t i = 0; i < extensions.size(); ++i) add_sequence(extensions[i], growths_[i]);
  shape_.tokens = std::ssize(data_.tokens);
  shape_.logit_rows = std::ssize(data_.wanted);
}

void Engine::add_sequence(const Extension& extension, const Growth& growth) {
  const Holding& holding = *growth.holding;
  data_.old_states.push_back(holding.state);
  ledger_.reserve(growth);
  data_.new_states.push_back(holding.state);
  place(holding.pages, growth, shape_.table_width, data_.whole);
  if (layout().window() > 0) place(holding.window_pages, growth, shape_.table_width, data_.windowed);
  for (size_t i = 0; i < extension.tokens.size(); ++i) {
    if (i + extension.logits >= extension.tokens.size())
      data_.wanted.push_back(static_cast<int32_t>(data_.tokens.size()));
    data_.tokens.push_back(extension.tokens[i]);
    data_.positions.push_back(static_cast<int32_t>(holding.size + i));
    data_.last_seen.push_back(static_cast<int32_t>(holding.size + growth.tokens - 1));
    data_.sequences.push_back(static_cast<int32_t>(shape_.sequences));
  }
  ++shape_.sequences;
  if (!layout().has_states()) return;
  if (shape_.runs.empty() || shape_.runs.back().tokens != growth.tokens) shape_.runs.push_back({0, growth.tokens});
  ++shape_.runs.back().sequences;
}

}  // namespace nybble
