#include "text/tokenizer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "text/detokenizer.h"
#include "text/failure.h"
#include "text/stop_matcher.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;

// In a synthetic vocabulary, a byte's token is its value.
constexpr Token kStart = 257;
constexpr Token kEnd = 258;
constexpr Token kSpaceA = 259;

Vocabulary sentence_piece() {
  Vocabulary vocabulary{.kind = TokenizerKind::kSentencePiece, .space_prefix = SpacePrefix::kEveryRun};
  for (int byte = 0; byte < 256; ++byte) vocabulary.tokens.push_back(fmt::format("<0x{:02X}>", byte));
  vocabulary.types.assign(256, TokenType::kByte);
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"▁", "a", "b", "ab", "▁a", "<s", "<s>"});
  vocabulary.types.resize(262, TokenType::kNormal);
  vocabulary.types.push_back(TokenType::kControl);
  vocabulary.scores.resize(263);
  vocabulary.scores[260] = -1;
  return vocabulary;
}

std::string random_text(std::mt19937& random, const Strings& parts, size_t most) {
  std::string text;
  for (size_t count = random() % (most + 1); count > 0; --count) text += parts[random() % parts.size()];
  return text;
}

TEST(Tokenizer, SentencePieceMergesTheBestScoreFirst) {
  const Tokenizer tokenizer(sentence_piece());
  EXPECT_EQ(tokenizer.encode("ab a"), (Tokens{256, 259, 260}));
  EXPECT_EQ(tokenizer.encode("é"), (Tokens{256, 0xC3, 0xA9}));
  EXPECT_EQ(tokenizer.encode(""), Tokens{});
}

TEST(Tokenizer, MergingNeverReachesAControlToken) {
  const Tokenizer tokenizer(sentence_piece());
  EXPECT_EQ(tokenizer.encode("<s>"), Tokens{262});
  EXPECT_EQ(tokenizer.encode("<s>", {.parse_special = false}), (Tokens{256, 261, '>'}));
}

TEST(Tokenizer, AControlTokenMayNotOverlapPlainText) {
  const Tokenizer tokenizer(synthetic_vocabulary(300));
  const auto count = [&](size_t begin, size_t end) {
    const std::array plain{ByteRange{begin, end}};
    return std::ranges::count(tokenizer.encode("x<|im_end|>y", {.plain = plain}), kEnd);
  };
  EXPECT_EQ(count(0, 1), 1);
  EXPECT_EQ(count(11, 12), 1);
  EXPECT_EQ(count(5, 5), 1);
  EXPECT_EQ(count(0, 2), 0);
  EXPECT_EQ(count(5, 6), 0);
  EXPECT_EQ(count(10, 12), 0);
}

TEST(Tokenizer, KeepsEveryByteOfInvalidUtf8) {
  std::mt19937 random(1);
  const Strings parts{"a", " ", "b", "\xFF", "\xE2\x82", "\x80", "€", "\xED\xA0\x80", "\xC0\x80", std::string(1, '\0')};
  for (const Tokenizer& tokenizer : {Tokenizer(synthetic_vocabulary(1000)), Tokenizer(sentence_piece())}) {
    for (int round = 0; round < 300; ++round) {
      const std::string text = random_text(random, parts, 12);
      std::string bytes;
      for (const Token token : tokenizer.encode(text)) bytes += tokenizer.piece(token);
      const bool gains_space = !text.empty() && tokenizer.vocabulary().kind == TokenizerKind::kSentencePiece;
      ASSERT_EQ(bytes, gains_space ? " " + text : text);
    }
  }
}

TEST(Tokenizer, StopsAPatternThatBacktracksWithoutEnd) {
  Vocabulary vocabulary = synthetic_vocabulary(300);
  vocabulary.word_patterns = {R"((a+)+\d)"};
  EXPECT_TRUE(fails_with("cannot split", [&] { (void)Tokenizer(vocabulary).encode(std::string(100, 'a')); }));
}

TEST(Vocabulary, SyntheticOnesHaveTheSizeAskedFor) {
  for (const size_t size : {260, 32000}) {
    const Tokenizer tokenizer(synthetic_vocabulary(size));
    EXPECT_EQ(tokenizer.size(), size);
    EXPECT_EQ(tokenizer.encode(tokenizer.piece(size - 1)), Tokens(1, size - 1));
    EXPECT_TRUE(tokenizer.ends_generation(kEnd));
    EXPECT_FALSE(tokenizer.ends_generation(kStart));
    EXPECT_TRUE(fails_with("outside the vocabulary", [&] { (void)tokenizer.piece(size); }));
  }
  EXPECT_TRUE(fails_with("more than 259", [] { synthetic_vocabulary(259); }));
}

TEST(Vocabulary, RefusesBadMetadataByName) {
  const auto fails = [](std::string_view part, std::string_view key, const auto& value) {
    GgufMetadata metadata("model.gguf");
    write_vocabulary(synthetic_vocabulary(300), metadata);
    metadata.set(key, value);
    return fails_with(part, [&] { Tokenizer{read_vocabulary(metadata)}; });
  };
  EXPECT_TRUE(fails("model.gguf: the pre-tokenizer \"novel\"", "tokenizer.ggml.pre", std::string("novel")));
  EXPECT_TRUE(fails("\"rwkv\"", "tokenizer.ggml.model", std::string("rwkv")));
  EXPECT_TRUE(fails("no vocabulary", "tokenizer.ggml.model", std::string("none")));
  EXPECT_TRUE(fails("EOS token 300", "tokenizer.ggml.eos_token_id", uint32_t{300}));
  EXPECT_TRUE(fails("300 tokens but 2 token types", "tokenizer.ggml.token_type", Tokens{1, 1}));
  EXPECT_TRUE(fails("unknown type 9", "tokenizer.ggml.token_type", Tokens(300, 9)));
  EXPECT_TRUE(fails("the merge \"ab\"", "tokenizer.ggml.merges", Strings{"ab"}));
}

TEST(Detokenizer, HoldsBackPartsOfCharacters) {
  Detokenizer detokenizer(Tokenizer(synthetic_vocabulary(300)), true);
  Strings chunks;
  for (const Token token : {kSpaceA, 0xE2, 0x82, 0xAC, 0xFF, 0xE2, int{'x'}, kEnd, 0xF0, 0x9F})
    chunks.push_back(detokenizer.push(token));
  chunks.push_back(detokenizer.finish());
  EXPECT_EQ(chunks, (Strings{" a", "", "", "€", "\uFFFD", "", "\uFFFDx", "", "", "", "\uFFFD"}));
}

TEST(Detokenizer, EveryChunkIsValid) {
  std::mt19937 random(2);
  Detokenizer detokenizer(Tokenizer(synthetic_vocabulary(300)), false);
  for (int round = 0; round < 20000; ++round) {
    const std::string chunk = detokenizer.push(static_cast<Token>(120 + random() % 140));
    ASSERT_EQ(valid_utf8_length(chunk), chunk.size());
  }
}

TEST(Detokenizer, DropsSentencePiecesSpaceOnlyAtTheStart) {
  const Tokenizer tokenizer(sentence_piece());
  EXPECT_EQ(decode(tokenizer, Tokens{262, 260, 260}), "a a");
  EXPECT_EQ(Detokenizer(tokenizer, false).push(260), " a");
}

Strings shown(const Strings& stops, const Strings& chunks) {
  StopMatcher matcher(stops);
  Strings result;
  for (const std::string& chunk : chunks) result.push_back(matcher.push(chunk));
  result.push_back(matcher.stopped() ? "stopped" : matcher.finish());
  return result;
}

TEST(StopMatcher, HoldsBackOnlyWhatMayBeginAStop) {
  EXPECT_EQ(shown({"END!"}, {"the E", "N"}), (Strings{"the ", "", "EN"}));
  EXPECT_EQ(shown({"END!"}, {"a E", "ND", "! b", "c"}), (Strings{"a ", "", "", "", "stopped"}));
  EXPECT_EQ(shown({"é!"}, {"è", "é", "x"}), (Strings{"è", "", "éx", ""}));
  EXPECT_TRUE(fails_with("empty", [] { shown({""}, {}); }));
}

TEST(StopMatcher, DoesNotDependOnTheChunks) {
  std::mt19937 random(3);
  const Strings letters{"a", "b"};
  for (int round = 0; round < 2000; ++round) {
    const Strings stops{"a" + random_text(random, letters, 5), "bb" + random_text(random, letters, 3)};
    StopMatcher matcher(stops);
    std::string text;
    std::string output;
    for (int count = 0; count < 6; ++count) {
      const std::string chunk = random_text(random, letters, 4);
      text += chunk;
      output += matcher.push(chunk);
    }
    std::pair<size_t, size_t> first{text.size() + 1, text.size()};  // Its end, then its beginning.
    for (const std::string& stop : stops)
      if (const size_t at = text.find(stop); at != std::string::npos) first = std::min(first, {at + stop.size(), at});
    ASSERT_EQ(output + matcher.finish(), text.substr(0, first.second));
  }
}

}  // namespace
}  // namespace nybble
