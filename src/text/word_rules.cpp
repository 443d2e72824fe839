#include "text/word_rules.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/fail.h"

namespace nybble {
namespace {

struct WordRule {
  std::vector<std::string_view> names;  // The first is the one that is written.
  std::vector<std::string> patterns;    // Spelled as in the models' own tokenizer.json, so that they can be recognized.
  bool prefer_whole_words = false;
  bool add_bos = false;
};

std::vector<WordRule> word_rules() {
  const std::string gpt2(kGpt2WordPattern);
  const std::string digit(kEachDigitPattern);
  const std::string three_digits = R"(\p{N}{1,3})";
  const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";

  const auto like_gpt4 = [&](const std::string& number) {
    return fmt::format(R"({}|{}\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{})", contraction, lead, number, spaces);
  };
  const auto by_case = [&](const std::string& ending, const std::string& number) {
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})", lead, upper, lower,
                       ending, number, spaces);
  };
  const std::string qwen35 =
      contraction + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|)" + spaces;
  const std::string deepseek3 = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
                                "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
                                "\\s*[\r\n]+|\\s+(?!\\S)|\\s+";
  const std::string bloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
  const std::string ascii_triple = "[0-9][0-9][0-9]";

  return {
      {.names = {"gpt-2", "phi-2", "mpt", "olmo", "jais", "gigachat", "mellum", "exaone4", "trillion"},
       .patterns = {gpt2}},
      {.names = {"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
       .patterns = {digit, gpt2}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "lfm2"},
       .patterns = {like_gpt4(three_digits)},
       .prefer_whole_words = true,
       .add_bos = true},
      {.names = {"glm4"}, .patterns = {like_gpt4(three_digits)}, .prefer_whole_words = true},
      {.names = {"dbrx", "smaug-bpe", "chatglm-bpe"}, .patterns = {like_gpt4(three_digits)}},
      {.names = {"qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "megrez", "grok-2"},
       .patterns = {like_gpt4(digit)}},
      {.names = {"qwen35"}, .patterns = {qwen35}},
      {.names = {"tekken", "pixtral"}, .patterns = {by_case("", digit)}, .prefer_whole_words = true, .add_bos = true},
      {.names = {"gpt-4o", "llama4", "minimax-m2"}, .patterns = {by_case(contraction + "?", three_digits)}},
      {.names = {"deepseek-v3", "hunyuan-dense"},
       .patterns = {three_digits, "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+", deepseek3}},
      {.names = {"deepseek-coder"},
       .patterns = {"[\r\n]", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+", digit}},
      {.names = {"bloom", "poro-chat", "gpt3-finnish"}, .patterns = {bloom}},
      {.names = {"viking"}, .patterns = {bloom, digit}},
      {.names = {"falcon"}, .patterns = {R"([\p{P}$+<=>^~|`]+)", gpt2, ascii_triple}},
      {.names = {"default"}, .patterns = {R"([\p{P}$+<=>^~|]+)", gpt2, std::string(kDigitsPattern), ascii_triple}},
  };
}

}  // namespace

void apply_word_rule(std::string_view name, Vocabulary& vocabulary) {
  for (WordRule& rule : word_rules()) {
    if (std::ranges::count(rule.names, name) == 0) continue;
    vocabulary.word_patterns = std::move(rule.patterns);
    vocabulary.prefer_whole_words = rule.prefer_whole_words;
    vocabulary.add_bos = rule.add_bos;
    return;
  }
  fail("the pre-tokenizer {:?} (tokenizer.ggml.pre) is not supported; use the model's Hugging Face folder", name);
}

std::string_view word_rule_name(const Vocabulary& vocabulary) {
  std::string_view name;
  for (const WordRule& rule : word_rules()) {
    if (rule.patterns != vocabulary.word_patterns) continue;
    if (rule.prefer_whole_words == vocabulary.prefer_whole_words) return rule.names.front();
    if (name.empty()) name = rule.names.front();
  }
  require(!name.empty(), "GGUF has no name for this tokenizer's pre-tokenizer; use the Hugging Face folder as it is");
  return name;
}

}  // namespace nybble
