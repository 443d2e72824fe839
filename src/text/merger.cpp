#include "text/merger.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace nybble {
namespace {

size_t hash_pair(Token left, Token right) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return (((static_cast<uint64_t>(left) << 32) | static_cast<uint32_t>(right)) * kGoldenRatio) >> 32;
}

}  // namespace

Merger::Merger(const Vocabulary& vocabulary)
    : vocabulary_(&vocabulary), spellings_(vocabulary.tokens.size()), pairs_(vocabulary.merges.size()) {
  index_spellings();
  index_merges();
  for (int byte = 0; byte < kByteCount; ++byte) {
    const bool byte_level = vocabulary.kind == TokenizerKind::kByteLevel;
    byte_tokens_.at(byte) =
        find(byte_level ? spell_bytes(std::string(1, static_cast<char>(byte))) : fmt::format("<0x{:02X}>", byte));
  }
}

// Special tokens stay out of the index, so that no text can reach one by merging.
void Merger::index_spellings() {
  for (Token token = 0; token < std::ssize(vocabulary_->tokens); ++token) {
    const TokenType type = vocabulary_->types[token];
    if (type == TokenType::kControl || type == TokenType::kUnknown || type == TokenType::kUnused) continue;
    const std::string_view spelling = vocabulary_->tokens[token];
    if (find(spelling) == kNoToken) spellings_.insert(std::hash<std::string_view>()(spelling), token);
  }
}

void Merger::index_merges() {
  merges_.reserve(vocabulary_->merges.size());
  std::string joined;
  for (const std::string_view text : vocabulary_->merges) {
    const size_t space = text.find(' ', 1);
    require(space != std::string_view::npos, "the merge {:?} is not two tokens with a space between", text);
    joined.assign(text).erase(space, 1);
    const Merge merge{
        .left = find(text.substr(0, space)), .right = find(text.substr(space + 1)), .result = find(joined)};
    if (merge.left == kNoToken || merge.right == kNoToken || merge.result == kNoToken) continue;
    if (find_merge(merge.left, merge.right) >= 0) continue;
    pairs_.insert(hash_pair(merge.left, merge.right), static_cast<int32_t>(merges_.size()));
    merges_.push_back(merge);
  }
}

Token Merger::find(std::string_view spelling) const {
  return spellings_.find(std::hash<std::string_view>()(spelling),
                         [&](Token token) { return vocabulary_->tokens[token] == spelling; });
}

int32_t Merger::find_merge(Token left, Token right) const {
  return pairs_.find(hash_pair(left, right),
                     [&](int32_t rank) { return merges_[rank].left == left && merges_[rank].right == right; });
}

void Merger::encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
  require(word.size() < std::numeric_limits<int32_t>::max(), "cannot tokenize a word of {} bytes", word.size());
  const bool byte_level = vocabulary_->kind == TokenizerKind::kByteLevel;
  if (vocabulary_->prefer_whole_words) {
    if (const Token whole = byte_level ? find(spell_bytes(word)) : find(word); whole != kNoToken) {
      tokens.push_back(whole);
      return;
    }
  }
  split_into_symbols(word, scratch.symbols);
  merge(word, scratch);
  for (int32_t index = 0; index < std::ssize(scratch.symbols); index = scratch.symbols[index].next) {
    const Symbol& symbol = scratch.symbols[index];
    if (symbol.token != kNoToken) {
      tokens.push_back(symbol.token);
    } else {
      fall_back_to_bytes(word.substr(symbol.begin, symbol.end - symbol.begin), tokens);
    }
  }
}

void Merger::split_into_symbols(std::string_view word, std::vector<Symbol>& symbols) const {
  const bool byte_level = vocabulary_->kind == TokenizerKind::kByteLevel;
  symbols.clear();
  for (int32_t begin = 0, size = 0; begin < std::ssize(word); begin += size) {
    size = byte_level ? 1 : static_cast<int32_t>(first_character(word.substr(begin)).size);
    const Token token = byte_level ? byte_token(word[begin]) : find(word.substr(begin, size));
    // Some byte-level vocabularies lack a few bytes, and their models were trained on text with those left out.
    if (byte_level && token == kNoToken) continue;
    const auto index = static_cast<int32_t>(symbols.size());
    symbols.push_back({.token = token, .begin = begin, .end = begin + size, .previous = index - 1, .next = index + 1});
  }
}

void Merger::propose(std::string_view word, int32_t index, Scratch& scratch) const {
  if (index < 0 || scratch.symbols[index].next == std::ssize(scratch.symbols)) return;
  const Symbol& left = scratch.symbols[index];
  const Symbol& right = scratch.symbols[left.next];
  Proposal proposal{.left = index, .end = right.end, .result = kNoToken};
  if (!vocabulary_->scores.empty()) {
    proposal.result = find(word.substr(left.begin, right.end - left.begin));
    if (proposal.result != kNoToken) proposal.rank = -vocabulary_->scores[proposal.result];
  } else if (const int32_t rank = find_merge(left.token, right.token); rank >= 0) {
    proposal.result = merges_[rank].result;
    proposal.rank = static_cast<float>(rank);
  }
  if (proposal.result == kNoToken) return;
  scratch.proposals.push_back(proposal);
  std::push_heap(scratch.proposals.begin(), scratch.proposals.end());
}

void Merger::merge(std::string_view word, Scratch& scratch) const {
  auto& [symbols, proposals] = scratch;
  const auto count = static_cast<int32_t>(symbols.size());
  for (int32_t index = 0; index < count; ++index) propose(word, index, scratch);
  while (!proposals.empty()) {
    std::pop_heap(proposals.begin(), proposals.end());
    const Proposal best = proposals.back();
    proposals.pop_back();
    Symbol& left = symbols[best.left];
    if (left.next == count || symbols[left.next].end != best.end) continue;  // One of the two has merged since.
    Symbol& right = symbols[left.next];
    left.token = best.result;
    left.end = right.end;
    left.next = std::exchange(right.next, count);
    if (left.next < count) symbols[left.next].previous = best.left;
    propose(word, left.previous, scratch);
    propose(word, best.left, scratch);
  }
}

void Merger::fall_back_to_bytes(std::string_view character, std::vector<Token>& tokens) const {
  if (std::ranges::all_of(character, [&](char byte) { return byte_token(byte) != kNoToken; })) {
    for (const char byte : character) tokens.push_back(byte_token(byte));
    return;
  }
  require(vocabulary_->unknown != kNoToken, "the vocabulary has no token for the character {:?}", character);
  if (tokens.empty() || tokens.back() != vocabulary_->unknown) tokens.push_back(vocabulary_->unknown);
}

}  // namespace nybble
