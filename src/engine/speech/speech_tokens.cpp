#include "engine/speech/speech_tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "models/whisper.h"

namespace nybble {
namespace {

constexpr size_t kEnglishOnlySize = 51864;
constexpr size_t kLargestSpeechSize = 51866;
constexpr Token kEnglishOnlyEnd = 50256;

// In the order of their tokens. Only large-v3 and turbo have the last.
constexpr auto kLanguageCodes = std::to_array<std::string_view>({
    "en", "zh", "de", "es", "ru", "ko", "fr", "ja", "pt",  "tr", "pl", "ca", "nl", "ar", "sv",  "it", "id",
    "hi", "fi", "vi", "he", "uk", "el", "ms", "cs", "ro",  "da", "hu", "ta", "no", "th", "ur",  "hr", "bg",
    "lt", "la", "mi", "ml", "cy", "sk", "te", "fa", "lv",  "bn", "sr", "az", "sl", "kn", "et",  "mk", "br",
    "eu", "is", "hy", "ne", "mn", "bs", "kk", "sq", "sw",  "gl", "mr", "pa", "si", "km", "sn",  "yo", "so",
    "af", "oc", "ka", "be", "tg", "sd", "gu", "am", "yi",  "lo", "uz", "fo", "ht", "ps", "tk",  "nn", "mt",
    "sa", "lb", "my", "bo", "tl", "mg", "as", "tt", "haw", "ln", "ha", "ba", "jw", "su", "yue",
});

constexpr auto kUnspoken =
    std::to_array<std::string_view>({"「", "」",  "『", "』", "<<",  ">>",  "<<<", ">>>", "--", "---", "-(", "-[",
                                     "('", "(\"", "((", "))", "(((", ")))", "[[",  "]]",  "{{", "}}",  "♪♪", "♪♪♪"});

bool is_unspoken(std::string_view piece) {
  if (piece == " -" || piece == " '") return true;
  if (piece.starts_with(' ')) piece.remove_prefix(1);
  if (piece.size() == 1) return piece.find_first_of("\"#()*+/:;<=>@[\\]^_`{|}~") == 0;
  // Musical signs, and the two bytes with which they all begin.
  if (piece.starts_with("\xe2\x99") && piece.size() <= 3) return piece.size() == 2 || (piece >= "♩" && piece <= "♯");
  return std::ranges::count(kUnspoken, piece) > 0;
}

}  // namespace

SpeechTokens::SpeechTokens(const Tokenizer& tokenizer)
    : is_multilingual(tokenizer.size() > kEnglishOnlySize),
      end(kEnglishOnlyEnd + (is_multilingual ? 1 : 0)),
      first_time(static_cast<Token>(tokenizer.size() - Whisper::kFrames - 1)) {
  require(tokenizer.size() >= kEnglishOnlySize && tokenizer.size() <= kLargestSpeechSize,
          "its vocabulary has {} tokens, but Whisper's have {} to {}", tokenizer.size(), kEnglishOnlySize,
          kLargestSpeechSize);
  for (Token token = 0; token < end; ++token) {
    if (is_unspoken(tokenizer.piece(token))) unspoken.push_back(token);
  }
}

Token SpeechTokens::language(std::string_view code) const {
  const auto known = std::span(kLanguageCodes).first(is_multilingual ? translate - first_language() : 1);
  const auto found = std::ranges::find(known, code);
  if (found == known.end())
    throw Error(fmt::format("the model has no language '{}'; it has: {}", code, fmt::join(known, " ")));
  return first_language() + static_cast<Token>(found - known.begin());
}

std::string_view SpeechTokens::code_of(Token language) const { return kLanguageCodes.at(language - first_language()); }

}  // namespace nybble
