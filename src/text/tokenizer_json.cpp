#include "text/tokenizer_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "text/word_pieces.h"
#include "text/word_rules.h"

namespace nybble {
namespace {

using nlohmann::json;

std::string text_of(const json& object, const char* key) {
  const json& value = member(object, key);
  return value.is_null() ? std::string() : value.get<std::string>();
}

bool flag(const json& object, const char* key, bool fallback = false) {
  const json& value = member(object, key);
  return value.is_null() ? fallback : value.get<bool>();
}

[[noreturn]] void refuse(std::string_view stage, const json& step) {
  constexpr size_t kShown = 200;
  const std::string shown = step.dump(-1, ' ', true);
  fail("the {} {}{} is not supported", stage, shown.substr(0, kShown), shown.size() > kShown ? "..." : "");
}

class Reader {
 public:
  Vocabulary read(const json& root) && {
    require(member(root, "model").is_object(), "it has no \"model\"; is it a tokenizer.json?");
    for_each_step(member(root, "normalizer"), "normalizers", &Reader::read_normalizer);
    for_each_step(member(root, "pre_tokenizer"), "pretokenizers", &Reader::read_pre_tokenizer);
    read_model(root.at("model"));
    for (const json& token : member(root, "added_tokens")) read_added_token(token);
    for_each_step(member(root, "post_processor"), "processors", &Reader::read_post_processor);
    return std::move(vocabulary_);
  }

 private:
  void for_each_step(const json& step, const char* list, void (Reader::*read_step)(const json&)) {
    if (step.is_null()) return;
    if (text_of(step, "type") != "Sequence") {
      (this->*read_step)(step);
      return;
    }
    for (const json& inner : step.at(list)) for_each_step(inner, list, read_step);
  }

  void read_normalizer(const json& step) {
    const std::string type = text_of(step, "type");
    if (type == "NFC") {
      vocabulary_.compose = true;
    } else if (type == "Prepend" && text_of(step, "prepend") == kSpaceMark) {
      vocabulary_.space_prefix = SpacePrefix::kEveryRun;
    } else if (type == "Replace" && text_of(step.at("pattern"), "String") == " " &&
               text_of(step, "content") == kSpaceMark) {
      marks_spaces_ = true;
    } else if (type == "BertNormalizer" && flag(step, "clean_text", true) && flag(step, "handle_chinese_chars", true)) {
      normalizes_as_bert_ = true;
      vocabulary_.lower_case = flag(step, "lowercase", true);
      vocabulary_.strip_accents = flag(step, "strip_accents", vocabulary_.lower_case);
    } else {
      refuse("normalizer", step);
    }
  }

  void read_pre_tokenizer(const json& step) {
    const std::string type = text_of(step, "type");
    std::vector<std::string>& patterns = vocabulary_.word_patterns;
    // Steps after ByteLevel would see spelled bytes, and a space added after a split would go before every word.
    const bool first = patterns.empty() && vocabulary_.space_prefix == SpacePrefix::kNever;
    if (spells_bytes_) refuse("pre-tokenizer after ByteLevel", step);
    if (type == "ByteLevel" && (first || !flag(step, "add_prefix_space"))) {
      spells_bytes_ = true;
      if (flag(step, "add_prefix_space")) vocabulary_.space_prefix = SpacePrefix::kEveryRunIfMissing;
      if (flag(step, "use_regex", true)) patterns.emplace_back(kGpt2WordPattern);
    } else if (type == "Metaspace" && first && text_of(step, "replacement") == kSpaceMark) {
      read_metaspace(step);
    } else if (type == "Digits") {
      patterns.emplace_back(flag(step, "individual_digits") ? kEachDigitPattern : kDigitsPattern);
    } else if (type == "Split" && text_of(step, "behavior") == "Isolated" && step.at("pattern").contains("Regex")) {
      patterns.push_back(text_of(step.at("pattern"), "Regex"));
    } else if (type == "BertPreTokenizer" && normalizes_as_bert_ && first) {
      patterns.emplace_back(kWordPiecePattern);
    } else if (type != "Split" || !marks_spaces_ || text_of(step.at("pattern"), "String") != " " ||
               flag(step, "invert")) {
      refuse("pre-tokenizer", step);  // Gemma's splits at spaces, of which its normalizer has left none.
    }
  }

  void read_metaspace(const json& step) {
    marks_spaces_ = true;
    const std::string scheme = text_of(step, "prepend_scheme");
    if (scheme != "never" && flag(step, "add_prefix_space", true))
      vocabulary_.space_prefix = scheme == "first" ? SpacePrefix::kAtStartIfMissing : SpacePrefix::kEveryRunIfMissing;
    if (flag(step, "split", true)) vocabulary_.word_patterns.push_back(fmt::format("{0}[^{0}]*", kSpaceMark));
  }

  void read_model(const json& model) {
    const std::string type = text_of(model, "type");
    if (normalizes_as_bert_) return read_word_pieces(model);
    require(type == "BPE" || (type.empty() && model.contains("merges")),
            "the tokenizer model {:?} is not supported; BPE is, and WordPiece with BertNormalizer", type);
    for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const json& value = member(model, key);
      if (!value.is_null() && value != json("") && value != 0) refuse("BPE option", {{key, value}});
    }
    const bool sentence_piece = marks_spaces_ && flag(model, "byte_fallback");
    require(spells_bytes_ ? !marks_spaces_ && vocabulary_.space_prefix != SpacePrefix::kEveryRun : sentence_piece,
            "this kind of BPE is not supported; it needs either ByteLevel, or Metaspace and byte_fallback");
    vocabulary_.kind = spells_bytes_ ? TokenizerKind::kByteLevel : TokenizerKind::kSentencePiece;
    vocabulary_.prefer_whole_words = flag(model, "ignore_merges");

    for (const auto& [spelling, id] : model.at("vocab").get_ref<const json::object_t&>()) {
      const bool is_byte = sentence_piece && spelling.size() == 6 && spelling.starts_with("<0x") && spelling[5] == '>';
      set_token(token_id(id), spelling, is_byte ? TokenType::kByte : TokenType::kNormal);
    }
    vocabulary_.merges.reserve(model.at("merges").size());
    for (const json& merge : model.at("merges")) read_merge(merge);
    if (const std::string unknown = text_of(model, "unk_token"); !unknown.empty())
      vocabulary_.unknown = find_token(vocabulary_, unknown);
  }

  void read_word_pieces(const json& model) {
    constexpr std::string_view kGoesOn = "##";
    const json& limit = member(model, "max_input_chars_per_word");
    require(text_of(model, "continuing_subword_prefix") == kGoesOn && limit == kMostWordCharacters &&
                !vocabulary_.compose && !marks_spaces_ &&
                vocabulary_.word_patterns == std::vector{std::string(kWordPiecePattern)},
            "BertNormalizer is supported only with BertPreTokenizer and BERT's own settings of WordPiece");
    vocabulary_.kind = TokenizerKind::kWordPiece;
    vocabulary_.space_prefix = SpacePrefix::kEveryRun;
    const json& ids = model.at("vocab");
    for (const auto& [word, id] : ids.get_ref<const json::object_t&>())
      set_token(token_id(id), word.starts_with(kGoesOn) ? word.substr(kGoesOn.size()) : std::string(kSpaceMark) + word,
                TokenType::kNormal);
    vocabulary_.unknown = token_id(ids.at(text_of(model, "unk_token")));
  }

  void read_merge(const json& merge) {
    std::string text = merge.is_string() ? merge.get<std::string>()
                                         : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>();
    // No word still has a plain space when it is merged, so a merge of one can never apply.
    if (std::ranges::count(text, ' ') <= 1) vocabulary_.merges.push_back(std::move(text));
  }

  void read_added_token(const json& token) {
    // Such a token would match only with the space that the normalizer puts before it.
    const bool gains_space = flag(token, "normalized") && vocabulary_.space_prefix == SpacePrefix::kEveryRun;
    if (gains_space) refuse("normalized added token", token);
    if (flag(token, "single_word")) refuse("single_word added token", token);
    const Token id = token_id(token.at("id"));
    const bool is_unknown = id == vocabulary_.unknown && vocabulary_.kind == TokenizerKind::kSentencePiece;
    const TokenType special = is_unknown ? TokenType::kUnknown : TokenType::kControl;
    set_token(id, text_of(token, "content"), flag(token, "special") ? special : TokenType::kUserDefined);
    if (flag(token, "lstrip")) vocabulary_.absorb_space_before.push_back(id);
    if (flag(token, "rstrip")) vocabulary_.absorb_space_after.push_back(id);
  }

  void read_post_processor(const json& step) {
    const std::string type = text_of(step, "type");
    if (type == "ByteLevel") return;  // It only moves offsets.
    if (type != "TemplateProcessing") refuse("post-processor", step);
    // Whisper's prefix depends on the language and the task, so the transcriber makes it.
    if (member(step, "special_tokens").contains("<|startoftranscript|>")) return;
    bool after_text = false;
    for (const json& item : step.at("single")) {
      if (item.contains("Sequence") && !std::exchange(after_text, true)) continue;
      if (!item.contains("SpecialToken")) refuse("post-processor", step);
      const json& ids = step.at("special_tokens").at(text_of(item.at("SpecialToken"), "id")).at("ids");
      if (std::exchange(after_text ? vocabulary_.add_eos : vocabulary_.add_bos, true) || ids.size() != 1)
        refuse("post-processor", step);
      (after_text ? vocabulary_.eos : vocabulary_.bos) = token_id(ids.at(0));
    }
  }

  void set_token(Token token, std::string spelling, TokenType type) {
    if (token >= std::ssize(vocabulary_.tokens)) pad_vocabulary(vocabulary_, static_cast<size_t>(token) + 1);
    vocabulary_.tokens[token] = std::move(spelling);
    vocabulary_.types[token] = type;
  }

  Vocabulary vocabulary_;
  bool spells_bytes_ = false;
  bool marks_spaces_ = false;
  bool normalizes_as_bert_ = false;
};

}  // namespace

const json& member(const json& object, const char* key) {
  static const json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

Token token_id(const json& id) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= kMaxVocabularySize) refuse("token id", id);
  return id.get<Token>();
}

Token find_token(const Vocabulary& vocabulary, std::string_view spelling) {
  const auto found = std::find(vocabulary.tokens.rbegin(), vocabulary.tokens.rend(), spelling);
  return static_cast<Token>(vocabulary.tokens.rend() - found) - 1;
}

Vocabulary parse_tokenizer_json(const json& root) { return Reader().read(root); }

}  // namespace nybble
