#include "nybble/generate.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "engine/engine.h"
#include "text/detokenizer.h"
#include "text/sampler.h"
#include "text/stop_matcher.h"

namespace nybble {
namespace {

// More than any chat template takes to open a reply.
constexpr size_t kOpeningTokens = 16;
static_assert(kOpeningTokens <= kWindowSlack);

/// One reply in the making.
class Generation {
 public:
  Generation(const Model& model, Sequence& sequence, const GenerateOptions& options, bool starts_text)
      : model_(model),
        sequence_(sequence),
        options_(options),
        tokenizer_(model.engine().text().tokenizer()),
        sampler_(options.sampling),
        detokenizer_(tokenizer_, starts_text),
        stops_(options.stop) {
    require(model.info().embedding == 0, "{} is an encoder, which gives embeddings and no text", model.info().name);
    require(options.max_tokens.value_or(0) >= 0, "the most tokens to generate must not be negative");
  }

  Reply run(std::span<const Token> prompt) && {
    reply_.ending = read(prompt) ? write() : Ending::kCancelled;
    if (!stops_.stopped()) show(stops_.push(detokenizer_.finish()));
    if (!stops_.stopped()) show(stops_.finish());
    return std::move(reply_);
  }

 private:
  bool is_cancelled() const { return options_.is_cancelled && options_.is_cancelled(); }

  /// False if it was cancelled.
  bool read(std::span<const Token> prompt) {
    require(!prompt.empty(), "the prompt is empty, and this model has no token that starts a text");
    model_.engine().require_fits(prompt.size());
    // The last token is computed even if it is cached, because its logits are not.
    const std::span<const Token> known = sequence_.tokens();
    sequence_.truncate(std::ranges::mismatch(known, prompt.first(prompt.size() - 1)).in1 - known.begin());
    sequence_.truncate(sequence_.cached());
    reply_.reused_tokens = std::ssize(sequence_);
    const size_t mark = place_of_mark(prompt.size());

    const Stopwatch stopwatch;
    while (sequence_.size() < prompt.size()) {
      if (is_cancelled()) return false;
      const std::span<const Token> rest = prompt.subspan(sequence_.size());
      if (sequence_.size() == mark) sequence_.mark();
      const size_t most = sequence_.size() < mark ? mark - sequence_.size() : rest.size();
      const size_t count = std::min<size_t>(most, model_.info().step_tokens);
      logits_ = model_.step({{sequence_, rest.first(count), count == rest.size() ? 1U : 0U}}).values;
      reply_.prefill = {std::ssize(sequence_) - reply_.reused_tokens, stopwatch.seconds()};
    }
    if (sequence_.size() == mark) sequence_.mark();
    return true;
  }

  /// The next prompt may part from this one just before its end, since templates rewrite the last reply and its
  /// opening. A window can go back that far from a mark at the end, but a state cannot.
  size_t place_of_mark(size_t prompt_size) const {
    if (!model_.engine().layout().has_states()) return prompt_size;
    return prompt_size - std::min(prompt_size, kOpeningTokens);
  }

  Ending write() {
    if (options_.max_tokens == 0) return Ending::kMaxTokens;
    const Stopwatch stopwatch;
    while (true) {
      // A model may have more rows than the tokenizer has tokens.
      const Token token =
          sampler_.sample(logits_.first(std::min(logits_.size(), tokenizer_.size())), sequence_.tokens());
      if (tokenizer_.ends_generation(token)) return Ending::kEndToken;
      reply_.tokens.push_back(token);
      show(stops_.push(detokenizer_.push(token)));
      if (stops_.stopped()) return Ending::kStopString;
      if (options_.max_tokens == std::ssize(reply_.tokens)) return Ending::kMaxTokens;
      if (std::ssize(sequence_) == model_.info().context) return Ending::kContextFull;
      if (is_cancelled()) return Ending::kCancelled;
      logits_ = model_.step({{sequence_, std::span(&token, 1)}}).values;
      reply_.decode = {reply_.decode.tokens + 1, stopwatch.seconds()};
    }
  }

  void show(const std::string& text) {
    reply_.text += text;
    if (options_.on_text && !text.empty()) options_.on_text(text);
  }

  const Model& model_;
  Sequence& sequence_;
  const GenerateOptions& options_;
  const Tokenizer& tokenizer_;
  Sampler sampler_;
  Detokenizer detokenizer_;
  StopMatcher stops_;
  std::span<const float> logits_;
  Reply reply_;
};

}  // namespace

Reply generate(const Model& model, Sequence& sequence, std::span<const Token> prompt, const GenerateOptions& options) {
  // The prompt may be a view of the sequence's own tokens, which are about to change.
  const std::vector<Token> own(prompt.begin(), prompt.end());
  return Generation(model, sequence, options, false).run(own);
}

Reply complete(const Model& model, std::string_view prompt, const GenerateOptions& options) {
  Sequence sequence = model.start();
  return generate(model, sequence, model.tokenize(prompt), options);
}

Chat::Chat(Model model, std::vector<Message> messages)
    : model_(std::move(model)), sequence_(model_.start()), messages_(std::move(messages)) {
  model_.engine().text().chat_template();
}

Reply Chat::say(std::string text, const GenerateOptions& options) {
  std::vector<Message> messages = messages_;
  messages.push_back({"user", std::move(text)});
  const std::vector<Token> prompt = model_.engine().text().chat_template().encode(messages);
  Reply reply = Generation(model_, sequence_, options, true).run(prompt);
  messages.push_back({"assistant", reply.text});
  messages_ = std::move(messages);
  return reply;
}

}  // namespace nybble
