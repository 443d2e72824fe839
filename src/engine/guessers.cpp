#include <algorithm>

#include "engine/engine.h"
#include "nybble/generate.h"

namespace nybble {
namespace {

// One token alone foretells little, and more than four rarely tell two places apart.
constexpr size_t kShortestMatch = 2;
constexpr size_t kLongestMatch = 4;

/// Special and unused tokens may differ: a wrong guess at one costs little.
void require_same_words(const Model& draft, const Model& model) {
  const Vocabulary& ours = model.engine().text().tokenizer().vocabulary();
  const Vocabulary& theirs = draft.engine().text().tokenizer().vocabulary();
  for (size_t token = 0; token < std::min(ours.tokens.size(), theirs.tokens.size()); ++token) {
    const bool is_word = ours.types[token] == TokenType::kNormal && theirs.types[token] == TokenType::kNormal;
    require(!is_word || ours.tokens[token] == theirs.tokens[token],
            "{} cannot be a draft for {}: their vocabularies differ at token {}", draft.info().name, model.info().name,
            token);
  }
}

}  // namespace

std::vector<Token> guess_by_lookup(std::span<const Token> text, size_t most) {
  size_t longest = kShortestMatch - 1;
  size_t best_end = text.size();
  for (size_t end = std::max<size_t>(text.size(), 1) - 1; end > longest && longest < kLongestMatch; --end) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) && text[end - 1 - length] == text[text.size() - 1 - length]) ++length;
    if (length <= longest) continue;
    longest = length;
    best_end = end;
  }
  const std::span<const Token> sequel = text.subspan(best_end, std::min(most, text.size() - best_end));
  return {sequel.begin(), sequel.end()};
}

Guesser guess_by_draft(const Model& draft, const Model& model) {
  require(draft.info().embedding == 0 && !draft.engine().layout().has_states(),
          "{} cannot be a draft, since it cannot take back a wrong guess", draft.info().name);
  require_same_words(draft, model);
  return [draft, sequence = std::make_shared<Sequence>(draft.start())](std::span<const Token> text, size_t most) {
    std::vector<Token> guesses;
    if (text.empty() || std::cmp_greater(text.size() + most, draft.info().context)) return guesses;
    sequence->truncate(std::ranges::mismatch(sequence->tokens(), text.first(text.size() - 1)).in2 - text.begin());
    std::span<const Token> unread = text.subspan(sequence->size());
    if (std::ranges::max(unread) >= draft.info().vocabulary) return guesses;
    while (guesses.size() < most) {
      const std::span<const float> logits = draft.feed(*sequence, unread);
      guesses.push_back(static_cast<Token>(std::ranges::max_element(logits) - logits.begin()));
      unread = std::span(guesses).last(1);
    }
    return guesses;
  };
}

}  // namespace nybble
