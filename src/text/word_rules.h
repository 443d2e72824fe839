// GGUF files hold no patterns for cutting text into words, only a name for them in tokenizer.ggml.pre.
#pragma once

#include <string_view>

#include "text/vocabulary.h"

namespace nybble {

/// What tokenizer.json's ByteLevel step cuts by.
constexpr std::string_view kGpt2WordPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kEachDigitPattern = R"(\p{N})";
constexpr std::string_view kDigitsPattern = R"(\p{N}+)";

/// Sets the patterns that the name stands for, and the defaults that come with it. Throws if it is unknown.
void apply_word_rule(std::string_view name, Vocabulary& vocabulary);

/// The name for a vocabulary's patterns. Throws if they have none.
std::string_view word_rule_name(const Vocabulary& vocabulary);

}  // namespace nybble
