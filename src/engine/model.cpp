#include "nybble/model.h"

#include <algorithm>

#include "engine/checkpoint/quantized.h"
#include "engine/engine.h"

namespace nybble {

Sequence::Sequence(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), holding_(std::make_unique<Holding>()) {}

Sequence::Sequence(Sequence&& other) noexcept = default;

Sequence& Sequence::operator=(Sequence&& other) noexcept {
  Sequence taken(std::move(other));
  std::swap(engine_, taken.engine_);
  std::swap(tokens_, taken.tokens_);
  std::swap(holding_, taken.holding_);
  return *this;
}

Sequence::~Sequence() { truncate(0); }

void Sequence::truncate(size_t size) {
  tokens_.resize(std::min(size, tokens_.size()));
  if (engine_) engine_->ledger().rewind(*holding_, std::ssize(tokens_));
}

size_t Sequence::cached() const { return holding_ ? holding_->size : 0; }

void Sequence::mark() {
  if (engine_) engine_->ledger().mark(*holding_);
}

Model::Model(const std::string& name, const ModelOptions& options)
    : Model(open_checkpoint(name, options.log, options.progress), options) {}

Model::Model(const Checkpoint& checkpoint, const ModelOptions& options)
    : engine_(options.quantize.empty()
                  ? std::make_shared<Engine>(checkpoint, options)
                  : std::make_shared<Engine>(quantized(checkpoint, formats::Mix(options.quantize)), options)) {}

const ModelInfo& Model::info() const { return engine_->info(); }
MemoryUse Model::memory() const { return engine_->memory(); }
Sequence Model::start() const { return Sequence(engine_); }
Logits Model::step(std::span<const Extension> extensions) const { return engine_->step(extensions); }

std::span<const float> Model::feed(Sequence& sequence, std::span<const Token> tokens) const {
  require(!tokens.empty(), "there are no tokens to feed the model");
  const size_t start = sequence.size();
  engine_->require_fits(start + tokens.size());
  try {
    for (const size_t most = info().step_tokens; tokens.size() > most; tokens = tokens.subspan(most))
      step({{sequence, tokens.first(most), 0}});
    return step({{sequence, tokens}}).values;
  } catch (...) {
    sequence.truncate(start);
    throw;
  }
}

bool Model::has_vocabulary() const { return engine_->text().has_vocabulary(); }
bool Model::has_chat_template() const { return engine_->text().has_chat_template(); }
std::vector<Token> Model::tokenize(std::string_view text) const { return engine_->text().tokenizer().encode(text); }

}  // namespace nybble
