#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/token.h"

namespace nybble {

constexpr Token kNoToken = -1;

/// Sixteen times the largest published vocabulary.
constexpr size_t kMaxVocabularySize = size_t{1} << 22;

/// How SentencePiece spells a space.
constexpr std::string_view kSpaceMark = "\u2581";

enum class TokenizerKind : uint8_t {
  kByteLevel,      ///< GPT-2's scheme: merges over bytes, within words that patterns cut out.
  kSentencePiece,  ///< Llama 2's scheme: merges over characters, with byte tokens for the rest.
  kWordPiece,      ///< BERT's scheme: the longest token that fits, within words.
};

/// Numbered as in GGUF files.
enum class TokenType : uint8_t {
  kNormal = 1,
  kUnknown = 2,
  kControl = 3,      ///< A special token: read from trusted text only, and never shown.
  kUserDefined = 4,  ///< Read as one token wherever its text appears.
  kUnused = 5,
  kByte = 6,  ///< Spelled <0x41>.
};

/// Which runs of text get a space in front. A run lies between control or user-defined tokens.
enum class SpacePrefix : uint8_t { kNever, kEveryRun, kEveryRunIfMissing, kAtStartIfMissing };

/// All that a model's files say about its tokenizer, whichever kind of file they are.
struct Vocabulary {
  TokenizerKind kind = TokenizerKind::kByteLevel;
  std::vector<std::string> tokens;  ///< Spelled as in the files, where a space is U+0120 or U+2581.
  std::vector<TokenType> types;
  std::vector<std::string> merges;  ///< "left right", best first.
  std::vector<float> scores;        ///< In place of merges: the pair that makes the highest score is joined first.

  std::vector<std::string> word_patterns;  ///< Each in turn cuts the text at both ends of its matches.
  bool prefer_whole_words = false;         ///< A word that is a token skips the merges.
  bool compose = false;                    ///< Text is put in Unicode's form NFC first.
  bool lower_case = false;                 ///< WordPiece only, as is the next.
  bool strip_accents = false;
  SpacePrefix space_prefix = SpacePrefix::kNever;
  std::vector<Token> absorb_space_before;  ///< Control or user-defined tokens that swallow white space.
  std::vector<Token> absorb_space_after;

  Token bos = kNoToken;
  Token eos = kNoToken;
  Token unknown = kNoToken;
  Token padding = kNoToken;
  bool add_bos = false;
  bool add_eos = false;
  std::vector<Token> end_tokens;  ///< All that end a generation, `eos` among them.

  std::string chat_template;  ///< Jinja source; empty if the model has none.
};

/// Whether a Hugging Face folder has a tokenizer.json.
bool has_vocabulary(const std::filesystem::path& folder);

/// Reads a Hugging Face folder (vocabulary_gguf.h reads GGUF). The result is padded to the `vocab_size` of its
/// config.json.
Vocabulary read_vocabulary(const std::filesystem::path& folder);

/// A byte-level vocabulary of `size` tokens (at least 260) with a ChatML template, for models with random weights.
Vocabulary synthetic_vocabulary(size_t size);

/// Appends unused tokens until there are `size`, for a model that has more embedding rows than tokens.
void pad_vocabulary(Vocabulary& vocabulary, size_t size);

/// For readers: adds the end-of-turn and control tokens that files often leave unmarked, going by their spelling.
void mark_special_tokens(Vocabulary& vocabulary);

/// Throws unless the tables agree in length and every id is in range.
void validate(const Vocabulary& vocabulary);

}  // namespace nybble
