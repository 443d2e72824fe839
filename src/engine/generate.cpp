#include "nybble/generate.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "engine/engine.h"
#include "text/reply_reader.h"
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
  Generation(const Model& model, Sequence& sequence, const GenerateOptions& options, bool is_chat)
      : model_(model),
        sequence_(sequence),
        options_(options),
        tokenizer_(model.engine().text().tokenizer()),
        sampler_(options.sampling),
        reader_(tokenizer_, is_chat),
        stops_(options.stop) {
    require(model.info().embedding == 0, "{} is an encoder, which gives embeddings and no text", model.info().name);
    require(options.max_tokens.value_or(0) >= 0, "the most tokens to generate must not be negative");
    require(!options.guesser || !model.engine().layout().has_states(),
            "{} has recurrent states, which cannot take back a wrong guess; do without speculation", model.info().name);
    require(options.most_guesses >= 1 && options.most_guesses < kWindowSlack,
            "a step takes from 1 to {} guesses, not {}", kWindowSlack - 1, options.most_guesses);
  }

  Reply run(std::span<const Token> prompt) {
    text_.assign(prompt.begin(), prompt.end());
    reply_.ending = read(text_) ? write() : Ending::kCancelled;
    sequence_.truncate(prompt.size() + reply_.decode.tokens);
    if (!stops_.stopped()) show(stops_.push(reader_.finish()));
    if (!stops_.stopped()) show(stops_.finish());
    return reply_;
  }

  std::string answer() const { return std::string(reader_.answer(reply_.text)); }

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
      logits_ = model_.step({{sequence_, rest.first(count), count == rest.size() ? 1U : 0U}});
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
      const Token token = sampler_.sample(logits_[row_].first(std::min(logits_.vocabulary, tokenizer_.size())), text_);
      if (tokenizer_.ends_generation(token)) return Ending::kEndToken;
      reply_.tokens.push_back(token);
      show(stops_.push(reader_.push(token)));
      if (stops_.stopped()) return Ending::kStopString;
      if (options_.max_tokens == std::ssize(reply_.tokens)) return Ending::kMaxTokens;
      if (std::ssize(text_) == model_.info().context) return Ending::kContextFull;
      if (is_cancelled()) return Ending::kCancelled;
      advance(token);
      reply_.decode = {reply_.decode.tokens + 1, stopwatch.seconds()};
    }
  }

  /// Gets the logits that follow `token`. If it was guessed, the last step has made them already.
  void advance(Token token) {
    text_.push_back(token);
    if (++row_ < step_.size() && step_[row_] == token) {
      ++reply_.right_guesses;
      return;
    }
    sequence_.truncate(text_.size() - 1);
    step_.assign(1, token);
    if (options_.guesser) add_guesses();
    logits_ = model_.step({{sequence_, step_, step_.size()}});
    row_ = 0;
  }

  void add_guesses() {
    const ModelInfo& info = model_.info();
    const int64_t tokens_left = options_.max_tokens.value_or(info.context) - std::ssize(reply_.tokens);
    const int64_t most = std::min<int64_t>(
        {options_.most_guesses, tokens_left - 1, info.logit_rows - 1, info.context - std::ssize(text_)});
    if (most <= 0) return;
    for (const Token guess : options_.guesser(text_, most)) {
      if (std::ssize(step_) > most || guess < 0 || guess >= info.vocabulary) return;
      step_.push_back(guess);
      ++reply_.guesses;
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
  ReplyReader reader_;
  StopMatcher stops_;
  std::vector<Token> text_;  ///< The prompt, which may have been a view of the sequence's own tokens, and the reply.
  std::vector<Token> step_;  ///< What the last step read: a token, and guesses after it.
  Logits logits_;            ///< For each of those.
  size_t row_ = 0;           ///< The one that follows the text.
  Reply reply_;
};

}  // namespace

Reply generate(const Model& model, Sequence& sequence, std::span<const Token> prompt, const GenerateOptions& options) {
  return Generation(model, sequence, options, false).run(prompt);
}

Reply complete(const Model& model, std::string_view prompt, const GenerateOptions& options) {
  Sequence sequence = model.start();
  return generate(model, sequence, model.tokenize(prompt), options);
}

Chat::Chat(Model model, std::vector<Message> messages, std::string variables)
    : model_(std::move(model)),
      sequence_(model_.start()),
      messages_(std::move(messages)),
      variables_(std::move(variables)) {
  model_.engine().text().chat_template();
}

Reply Chat::send(Message message, const GenerateOptions& options) {
  std::vector<Message> messages = messages_;
  messages.push_back(std::move(message));
  const std::vector<Token> prompt = model_.engine().text().chat_template().encode(messages, {.variables = variables_});
  Generation generation(model_, sequence_, options, true);
  Reply reply = generation.run(prompt);
  messages.push_back({"assistant", generation.answer()});
  messages_ = std::move(messages);
  return reply;
}

}  // namespace nybble
