// Text from a language model.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "nybble/chat.h"
#include "nybble/model.h"
#include "nybble/sampling.h"

namespace nybble {

/// Guesses at most so many of the tokens that follow `text`. The model checks them all in one step, and keeps those
/// that it would have chosen itself, so guesses change only the speed.
using Guesser = std::function<std::vector<Token>(std::span<const Token> text, size_t most)>;

/// Guesses that the text goes on as it did when its last few tokens were last seen.
std::vector<Token> guess_by_lookup(std::span<const Token> text, size_t most);
/// Guesses the likeliest tokens of a smaller model, which keeps its cache from call to call. Throws if its vocabulary
/// is not that of `model`.
Guesser guess_by_draft(const Model& draft, const Model& model);

struct GenerateOptions {
  SamplingOptions sampling;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;  ///< The text ends just before the first of these.
  /// Hears the text as it grows, in pieces that are valid UTF-8.
  std::function<void(std::string_view text)> on_text;
  /// Asked before each step, those of the prompt too.
  std::function<bool()> is_cancelled;
  /// For speculative decoding, which a model with recurrent states cannot do.
  Guesser guesser;
  int most_guesses = 4;  ///< In one step.
};

enum class Ending : uint8_t {
  kEndToken,
  kStopString,
  kMaxTokens,
  kContextFull,  ///< The model had more to say.
  kCancelled,
};

/// Tokens that went through the model, and the time that they took.
struct Throughput {
  int64_t tokens = 0;
  double seconds = 0;

  double per_second() const { return seconds > 0 ? static_cast<double>(tokens) / seconds : 0; }
};

struct Reply {
  std::string text;
  std::vector<Token> tokens;  ///< Without the end token.
  Ending ending = Ending::kEndToken;
  int64_t reused_tokens = 0;  ///< Of the prompt, those that the cache already had.
  Throughput prefill;
  Throughput decode;
  int64_t guesses = 0;
  int64_t right_guesses = 0;
};

/// Continues `prompt`. Whatever beginning `sequence` shares with it is not computed again, and the rest is dropped.
/// A prompt that does not fit the context is an error.
Reply generate(const Model& model, Sequence& sequence, std::span<const Token> prompt,
               const GenerateOptions& options = {});

/// Continues a text, with no chat template.
Reply complete(const Model& model, std::string_view prompt, const GenerateOptions& options = {});

/// A conversation through the model's chat template. Each turn reuses the cache of those before it.
class Chat {
 public:
  /// Throws if the model has no template. `variables` is a JSON object for that, with "tools" or "enable_thinking".
  explicit Chat(Model model, std::vector<Message> messages = {}, std::string variables = {});

  /// Adds the user's message and the model's reply. If it throws, it adds neither.
  Reply say(std::string text, const GenerateOptions& options = {}) { return send({"user", std::move(text)}, options); }
  /// The same for any message, such as a tool's result.
  Reply send(Message message, const GenerateOptions& options = {});
  std::span<const Message> messages() const { return messages_; }

 private:
  Model model_;
  Sequence sequence_;
  std::vector<Message> messages_;
  std::string variables_;
};

}  // namespace nybble
