#include "text/added_tokens.h"

#include <algorithm>
#include <tuple>

#include "base/fail.h"

namespace nybble {
namespace {

// Bounds the work at each position of a text.
constexpr size_t kMaxAddedTokenSize = 1024;

std::vector<bool> membership(std::span<const Token> tokens, size_t vocabulary_size) {
  std::vector<bool> members(vocabulary_size);
  for (const Token token : tokens) members[token] = true;
  return members;
}

}  // namespace

AddedTokens::AddedTokens(const Vocabulary& vocabulary) {
  const auto before = membership(vocabulary.absorb_space_before, vocabulary.tokens.size());
  const auto after = membership(vocabulary.absorb_space_after, vocabulary.tokens.size());
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    const TokenType type = vocabulary.types[token];
    const std::string_view text = vocabulary.tokens[token];
    const bool is_special = type == TokenType::kControl || type == TokenType::kUnknown;
    if (text.empty() || !(is_special || type == TokenType::kUserDefined)) continue;
    require(text.size() <= kMaxAddedTokenSize, "the added token {} has {} bytes, over the limit of {}", token,
            text.size(), kMaxAddedTokenSize);
    entries_.push_back({.text = text,
                        .token = token,
                        .is_special = is_special,
                        .absorbs_before = before[token],
                        .absorbs_after = after[token]});
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return std::tie(entry.text, entry.token); });
}

const AddedTokens::Entry* AddedTokens::longest_at_start(std::string_view text, size_t trusted_length) const {
  const Entry* longest = nullptr;
  std::span<const Entry> live = entries_;
  for (size_t index = 0; index < text.size() && !live.empty(); ++index) {
    const auto byte_at_index = [&](std::string_view of) { return index < of.size() ? uint8_t(of[index]) : -1; };
    const auto matching = std::ranges::equal_range(live, byte_at_index(text), {},
                                                   [&](const Entry& entry) { return byte_at_index(entry.text); });
    live = {matching.begin(), matching.end()};
    if (live.empty() || live.front().text.size() != index + 1) continue;
    if (!live.front().is_special || index < trusted_length) longest = &live.front();
  }
  return longest;
}

std::vector<AddedTokens::Match> AddedTokens::find_all(std::string_view text, std::span<const ByteRange> plain) const {
  std::vector<Match> matches;
  size_t free = 0;  // Where the last match ended.
  for (size_t at = 0; at < text.size();) {
    while (!plain.empty() && plain.front().end <= std::max(at, plain.front().begin)) plain = plain.subspan(1);
    const size_t trusted_end = plain.empty() ? text.size() : std::max(plain.front().begin, at);
    const Entry* entry = longest_at_start(text.substr(at), trusted_end - at);
    if (entry == nullptr) {
      ++at;
      continue;
    }
    ByteRange range{.begin = at, .end = at + entry->text.size()};
    if (entry->absorbs_before) range.begin = free + skip_trailing_space(text.substr(free, at - free)).size();
    if (entry->absorbs_after) range.end = text.size() - skip_leading_space(text.substr(range.end)).size();
    matches.push_back({.range = range, .token = entry->token});
    at = free = range.end;
  }
  return matches;
}

}  // namespace nybble
