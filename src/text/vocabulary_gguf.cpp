#include "text/vocabulary_gguf.h"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>

#include "base/fail.h"
#include "text/word_pieces.h"
#include "text/word_rules.h"

namespace nybble {
namespace {

using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;

constexpr std::string_view kModel = "tokenizer.ggml.model";
constexpr std::string_view kWordRule = "tokenizer.ggml.pre";
constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
constexpr std::string_view kTypes = "tokenizer.ggml.token_type";
constexpr std::string_view kScores = "tokenizer.ggml.scores";
constexpr std::string_view kMerges = "tokenizer.ggml.merges";
constexpr std::string_view kAddBos = "tokenizer.ggml.add_bos_token";
constexpr std::string_view kAddEos = "tokenizer.ggml.add_eos_token";
constexpr std::string_view kAddSpace = "tokenizer.ggml.add_space_prefix";
constexpr std::string_view kCompose = "tokenizer.ggml.normalizer.nfc";
constexpr std::string_view kLowerCase = "tokenizer.ggml.normalizer.lowercase";
constexpr std::string_view kStripAccents = "tokenizer.ggml.normalizer.strip_accents";
constexpr std::string_view kClassifier = "tokenizer.ggml.cls_token_id";
constexpr std::string_view kSeparator = "tokenizer.ggml.seperator_token_id";  // So spelled.
constexpr std::string_view kChatTemplate = "tokenizer.chat_template";
constexpr std::array<std::string_view, 2> kOtherEnds{"tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};

constexpr std::string_view kOwnMerges = "tokenizer.nybble.merges";
constexpr std::string_view kOwnPatterns = "tokenizer.nybble.word_patterns";
constexpr std::string_view kOwnWholeWords = "tokenizer.nybble.prefer_whole_words";
constexpr std::string_view kOwnSpacePrefix = "tokenizer.nybble.space_prefix";

// In the order of TokenizerKind.
constexpr std::array<std::string_view, 3> kModelNames{"gpt2", "llama", "bert"};
// SentencePiece, with merges in place of scores.
constexpr std::string_view kGemma4 = "gemma4";

struct IdKey {
  std::string_view key;
  Token Vocabulary::* field;
  Token sentence_piece_default;
};
constexpr std::array kIdKeys{IdKey{"tokenizer.ggml.bos_token_id", &Vocabulary::bos, 1},
                             IdKey{"tokenizer.ggml.eos_token_id", &Vocabulary::eos, 2},
                             IdKey{"tokenizer.ggml.unknown_token_id", &Vocabulary::unknown, 0},
                             IdKey{"tokenizer.ggml.padding_token_id", &Vocabulary::padding, kNoToken}};

struct ListKey {
  std::string_view key;
  Tokens Vocabulary::* field;
};
constexpr std::array kListKeys{ListKey{"tokenizer.nybble.end_tokens", &Vocabulary::end_tokens},
                               ListKey{"tokenizer.nybble.absorb_space_before", &Vocabulary::absorb_space_before},
                               ListKey{"tokenizer.nybble.absorb_space_after", &Vocabulary::absorb_space_after}};

/// Converters write "none" as -1, signed or not.
Token read_id(const GgufMetadata& metadata, std::string_view key, Token fallback) {
  if (metadata.get<int64_t>(key, 0) == std::numeric_limits<uint32_t>::max()) return kNoToken;
  return metadata.get(key, fallback);
}

void read_tokens(const GgufMetadata& metadata, Vocabulary& vocabulary) {
  vocabulary.tokens = metadata.get<Strings>(kTokens);
  if (!metadata.contains(kTypes)) vocabulary.types.assign(vocabulary.tokens.size(), TokenType::kNormal);
  for (const int type : metadata.get<std::vector<int>>(kTypes, {})) {
    require(type >= 0 && type <= static_cast<int>(TokenType::kByte), "{}: {} has the unknown type {}",
            metadata.source(), kTypes, type);
    vocabulary.types.push_back(type == 0 ? TokenType::kUnused : static_cast<TokenType>(type));
  }
}

void read_byte_level(const GgufMetadata& metadata, Vocabulary& vocabulary) {
  const auto rule = metadata.get<std::string>(kWordRule, "default");
  with_context(metadata.source(), [&] { apply_word_rule(rule, vocabulary); });
  vocabulary.merges = metadata.get<Strings>(kMerges);
}

void read_sentence_piece(const GgufMetadata& metadata, Vocabulary& vocabulary) {
  if (const std::string_view key = metadata.get<std::string>(kModel) == kGemma4 ? kMerges : kOwnMerges;
      metadata.contains(key)) {
    vocabulary.merges = metadata.get<Strings>(key);
  } else {
    vocabulary.scores = metadata.get(kScores, std::vector<float>(vocabulary.tokens.size()));
  }
  vocabulary.word_patterns = metadata.get<Strings>(kOwnPatterns, {});
  vocabulary.space_prefix = metadata.get(kAddSpace, true) ? SpacePrefix::kEveryRun : SpacePrefix::kNever;
  vocabulary.add_bos = true;
}

void read_word_piece(const GgufMetadata& metadata, Vocabulary& vocabulary) {
  vocabulary.word_patterns = {std::string(kWordPiecePattern)};
  vocabulary.lower_case = metadata.get(kLowerCase, true);
  vocabulary.strip_accents = metadata.get(kStripAccents, vocabulary.lower_case);
  vocabulary.space_prefix = SpacePrefix::kEveryRun;
  vocabulary.bos = read_id(metadata, kClassifier, kNoToken);
  vocabulary.eos = read_id(metadata, kSeparator, kNoToken);
  vocabulary.add_bos = vocabulary.add_eos = true;
}

void read_special_tokens(const GgufMetadata& metadata, Vocabulary& vocabulary) {
  const bool has_defaults = vocabulary.kind == TokenizerKind::kSentencePiece;
  for (const auto& [key, field, fallback] : kIdKeys)
    vocabulary.*field = read_id(metadata, key, has_defaults ? fallback : vocabulary.*field);
  for (const auto& [key, field] : kListKeys) vocabulary.*field = metadata.get<Tokens>(key, {});
  for (const std::string_view key : kOtherEnds)
    if (const Token end = read_id(metadata, key, kNoToken); end != kNoToken) vocabulary.end_tokens.push_back(end);
  vocabulary.add_bos = metadata.get(kAddBos, vocabulary.add_bos) && vocabulary.bos != kNoToken;
  vocabulary.add_eos = metadata.get(kAddEos, vocabulary.add_eos) && vocabulary.eos != kNoToken;
}

/// Phi-3's tokens for turns swallow the line break that its template puts after them, which its files do not record.
void absorb_space_as_phi3(Vocabulary& vocabulary) {
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    const std::string& spelling = vocabulary.tokens[token];
    if (vocabulary.types[token] == TokenType::kControl && spelling.starts_with("<|") && spelling != "<|endoftext|>")
      vocabulary.absorb_space_after.push_back(token);
  }
}

/// llama.cpp merges SentencePiece by score. Scoring each token by the first merge that makes it keeps their order.
std::vector<float> scores_from_merges(const Vocabulary& vocabulary) {
  std::unordered_map<std::string, float> score_of;
  float score = 0;
  for (std::string merge : vocabulary.merges) {
    if (const size_t space = merge.find(' ', 1); space != std::string::npos) merge.erase(space, 1);
    score_of.emplace(std::move(merge), score--);
  }
  std::vector<float> scores;
  scores.reserve(vocabulary.tokens.size());
  for (const std::string& token : vocabulary.tokens) scores.push_back(score_of.emplace(token, score).first->second);
  return scores;
}

void write_special_tokens(const Vocabulary& vocabulary, GgufMetadata& metadata) {
  for (const IdKey& id : kIdKeys)
    if (vocabulary.*id.field != kNoToken) metadata.set(id.key, static_cast<uint32_t>(vocabulary.*id.field));
  for (const auto& [key, field] : kListKeys)
    if (!(vocabulary.*field).empty()) metadata.set(key, vocabulary.*field);
  metadata.set(kAddBos, vocabulary.add_bos);
  metadata.set(kAddEos, vocabulary.add_eos);
  Tokens ends = vocabulary.end_tokens;
  std::erase(ends, vocabulary.eos);
  // The last ones, since a vocabulary's end of turn comes after its end of document.
  for (const std::string_view key : kOtherEnds) {
    if (ends.empty()) break;
    metadata.set(key, static_cast<uint32_t>(ends.back()));
    ends.pop_back();
  }
}

}  // namespace

bool has_vocabulary(const GgufMetadata& metadata) {
  const auto model = metadata.get<std::string>(kModel, "none");
  return model != "none" && model != "no_vocab";
}

Vocabulary read_vocabulary(const GgufMetadata& metadata) {
  require(has_vocabulary(metadata), "{}: the file has no vocabulary, so it cannot be used with text",
          metadata.source());
  const auto model = metadata.get<std::string>(kModel);
  const size_t kind = std::ranges::find(kModelNames, model == kGemma4 ? "llama" : model) - kModelNames.begin();
  require(kind < kModelNames.size(),
          R"({}: the tokenizer {:?} ({}) is not supported; "gpt2", "llama", "gemma4" and "bert" are)",
          metadata.source(), model, kModel);
  Vocabulary vocabulary{.kind = static_cast<TokenizerKind>(kind)};
  read_tokens(metadata, vocabulary);
  std::array{read_byte_level, read_sentence_piece, read_word_piece}[kind](metadata, vocabulary);
  read_special_tokens(metadata, vocabulary);
  vocabulary.compose = metadata.get(kCompose, false);
  vocabulary.prefer_whole_words = metadata.get(kOwnWholeWords, vocabulary.prefer_whole_words);
  vocabulary.chat_template = metadata.get<std::string>(kChatTemplate, "");
  const auto prefix = metadata.get(kOwnSpacePrefix, static_cast<uint8_t>(vocabulary.space_prefix));
  require(prefix <= static_cast<uint8_t>(SpacePrefix::kAtStartIfMissing), "{}: {} has the unknown value {}",
          metadata.source(), kOwnSpacePrefix, prefix);
  vocabulary.space_prefix = static_cast<SpacePrefix>(prefix);
  with_context(metadata.source(), [&] { validate(vocabulary); });
  mark_special_tokens(vocabulary);
  const bool is_phi3 = metadata.get<std::string>("general.architecture", "") == "phi3";
  if (is_phi3 && vocabulary.kind == TokenizerKind::kSentencePiece && !metadata.contains(kOwnSpacePrefix))
    absorb_space_as_phi3(vocabulary);
  return vocabulary;
}

void write_vocabulary(const Vocabulary& vocabulary, GgufMetadata& metadata) {
  validate(vocabulary);
  const bool byte_level = vocabulary.kind == TokenizerKind::kByteLevel;
  metadata.set(kModel, kModelNames[static_cast<size_t>(vocabulary.kind)]);
  metadata.set(kWordRule, byte_level ? word_rule_name(vocabulary) : "default");
  metadata.set(kTokens, vocabulary.tokens);
  std::vector<int32_t> types(vocabulary.types.size());
  std::ranges::transform(vocabulary.types, types.begin(), [](TokenType type) { return static_cast<int32_t>(type); });
  metadata.set(kTypes, types);
  if (byte_level) {
    metadata.set(kMerges, vocabulary.merges);
  } else if (vocabulary.kind == TokenizerKind::kWordPiece) {
    metadata.set(kLowerCase, vocabulary.lower_case);
    metadata.set(kStripAccents, vocabulary.strip_accents);
    if (vocabulary.eos != kNoToken) metadata.set(kSeparator, static_cast<uint32_t>(vocabulary.eos));
  } else {
    metadata.set(kScores, vocabulary.scores.empty() ? scores_from_merges(vocabulary) : vocabulary.scores);
    if (vocabulary.scores.empty()) metadata.set(kOwnMerges, vocabulary.merges);
    if (!vocabulary.word_patterns.empty()) metadata.set(kOwnPatterns, vocabulary.word_patterns);
  }
  write_special_tokens(vocabulary, metadata);
  metadata.set(kAddSpace, vocabulary.space_prefix != SpacePrefix::kNever);
  metadata.set(kOwnSpacePrefix, static_cast<uint8_t>(vocabulary.space_prefix));
  metadata.set(kOwnWholeWords, vocabulary.prefer_whole_words);
  if (vocabulary.compose) metadata.set(kCompose, true);
  if (!vocabulary.chat_template.empty()) metadata.set(kChatTemplate, vocabulary.chat_template);
}

}  // namespace nybble
