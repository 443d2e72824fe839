#include "text/tokenizer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "text/added_tokens.h"
#include "text/merger.h"
#include "text/word_pieces.h"
#include "text/word_splitter.h"

namespace nybble {
namespace {

Vocabulary validated(Vocabulary vocabulary) {
  validate(vocabulary);
  return vocabulary;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// The byte of a token spelled like <0x41>.
std::string byte_of_spelling(std::string_view spelling) {
  constexpr std::string_view kOpening = "<0x";
  if (!spelling.starts_with(kOpening)) return std::string(spelling);
  const std::string_view digits = spelling.substr(kOpening.size());
  uint8_t byte = 0;
  std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), byte, 16);
  return {static_cast<char>(byte)};
}

}  // namespace

class Tokenizer::Tables {
 public:
  explicit Tables(Vocabulary vocabulary)
      : vocabulary_(validated(std::move(vocabulary))),
        added_(vocabulary_),
        splitter_(vocabulary_.word_patterns),
        merger_(vocabulary_) {
    if (vocabulary_.kind == TokenizerKind::kWordPiece) pieces_.emplace(vocabulary_);
  }

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

  void encode(std::string_view text, std::span<const ByteRange> plain, std::vector<Token>& tokens) const {
    Merger::Scratch scratch;
    const WordSplitter::Visitor encode_word = [&](std::string_view word) {
      if (pieces_)
        pieces_->encode(word, tokens);
      else
        merger_.encode(word, scratch, tokens);
    };
    size_t done = 0;
    for (const auto& [range, token] : added_.find_all(text, plain)) {
      split_run(normalize(text.substr(done, range.begin - done), done == 0), encode_word);
      tokens.push_back(token);
      done = range.end;
    }
    split_run(normalize(text.substr(done), done == 0), encode_word);
  }

 private:
  [[nodiscard]] std::string normalize(std::string_view run, bool at_start) const {
    if (run.empty()) return {};
    if (pieces_) return pieces_->normalize(run);
    const bool marks_spaces = vocabulary_.kind == TokenizerKind::kSentencePiece;
    const std::string_view space = marks_spaces ? kSpaceMark : " ";
    std::string text = marks_spaces ? replace_all(run, " ", kSpaceMark) : std::string(run);
    switch (vocabulary_.space_prefix) {
      case SpacePrefix::kNever: return text;
      case SpacePrefix::kEveryRun: break;
      case SpacePrefix::kAtStartIfMissing:
        if (!at_start) return text;
        [[fallthrough]];
      case SpacePrefix::kEveryRunIfMissing:
        if (text.starts_with(space)) return text;
    }
    return text.insert(0, space);
  }

  // Patterns need valid UTF-8, so each broken sequence is a word of its own.
  void split_run(std::string_view run, const WordSplitter::Visitor& visit) const {
    while (!run.empty()) {
      const std::string_view valid = run.substr(0, valid_utf8_length(run));
      const std::string_view part = valid.empty() ? run.substr(0, first_character(run).size) : valid;
      if (valid.empty()) {
        visit(part);
      } else if (vocabulary_.compose) {
        splitter_.split(compose(part), visit);
      } else {
        splitter_.split(part, visit);
      }
      run.remove_prefix(part.size());
    }
  }

  Vocabulary vocabulary_;
  AddedTokens added_;
  WordSplitter splitter_;
  Merger merger_;
  std::optional<WordPieces> pieces_;
};

Tokenizer::Tokenizer(Vocabulary vocabulary) : tables_(std::make_shared<const Tables>(std::move(vocabulary))) {}

const Vocabulary& Tokenizer::vocabulary() const { return tables_->vocabulary(); }

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  const std::array everything{ByteRange{.end = text.size()}};
  std::vector<Token> tokens;
  if (options.add_special && vocabulary().add_bos) tokens.push_back(vocabulary().bos);
  tables_->encode(text, options.parse_special ? options.plain : everything, tokens);
  if (options.add_special && vocabulary().add_eos) tokens.push_back(vocabulary().eos);
  return tokens;
}

std::string Tokenizer::piece(Token token) const {
  require(static_cast<size_t>(token) < size(), "token {} is outside the vocabulary of {}", token, size());
  const std::string& spelling = vocabulary().tokens[token];
  const TokenType type = vocabulary().types[token];
  if (type == TokenType::kByte) return byte_of_spelling(spelling);
  if (type != TokenType::kNormal && type != TokenType::kUserDefined) return {};
  if (vocabulary().kind != TokenizerKind::kByteLevel) return replace_all(spelling, kSpaceMark, " ");
  return type == TokenType::kNormal ? bytes_of_spelling(spelling) : spelling;
}

bool Tokenizer::ends_generation(Token token) const { return std::ranges::count(vocabulary().end_tokens, token) > 0; }

}  // namespace nybble
