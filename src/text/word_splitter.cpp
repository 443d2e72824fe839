#include "text/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/fail.h"

namespace nybble {
namespace {

constexpr size_t kMaxPatterns = 16;

// Real patterns go over a text a few times at most; one that backtracks without end is stopped.
constexpr size_t kMatchStepsPerByte = 64;

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// PCRE2's \s also takes U+180E, which has not been white space since Unicode 6.3.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern.front() == '\\' ? 2 : 1);
    pattern.remove_prefix(item.size());
    if (item == "\\s") {
      result += "\\p{White_Space}";
    } else {
      result += item == "\\S" ? "\\P{White_Space}" : item;
    }
  }
  return result;
}

std::shared_ptr<pcre2_code> compile(std::string_view pattern) {
  const std::string source = with_unicode_spaces(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) fail("the pre-tokenizer pattern {:?} is not supported: {}", pattern, describe(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where there is no JIT, PCRE2 interprets the pattern.
  return {code, pcre2_code_free};
}

}  // namespace

/// The scratch memory of one call, which lets threads share the compiled patterns.
class WordSplitter::Pass {
 public:
  Pass(const WordSplitter& splitter, const Visitor& visit, size_t text_size) : splitter_(&splitter), visit_(&visit) {
    if (!match_ || !context_) throw std::bad_alloc();
    pcre2_set_match_limit(context_.get(), std::min<size_t>((text_size + 64) * kMatchStepsPerByte, UINT32_MAX));
  }

  void split(std::string_view text, size_t level) {
    if (text.empty()) return;
    if (level == splitter_->patterns_.size()) {
      (*visit_)(text);
      return;
    }
    for (size_t done = 0; done < text.size();) {
      const auto [begin, end] = next_match(*splitter_->patterns_[level], text, done);
      split(text.substr(done, begin - done), level + 1);
      split(text.substr(begin, end - begin), level + 1);
      done = end;
    }
  }

 private:
  /// An empty range at the end of the text if there is no match.
  std::pair<size_t, size_t> next_match(const pcre2_code& pattern, std::string_view text, size_t from) {
    const int result = pcre2_match(&pattern, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match_.get(), context_.get());
    if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (result < 0) fail("the tokenizer's pattern cannot split this text: {}", describe(result));
    const std::span<const PCRE2_SIZE> ends(pcre2_get_ovector_pointer(match_.get()), 2);
    require(from <= ends[0] && ends[0] < ends[1], "the tokenizer's pattern does not move forward in the text");
    return {ends[0], ends[1]};
  }

  const WordSplitter* splitter_;
  const Visitor* visit_;
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

WordSplitter::WordSplitter(std::span<const std::string> patterns) {
  require(patterns.size() <= kMaxPatterns, "the pre-tokenizer has {} steps, over the limit of {}", patterns.size(),
          kMaxPatterns);
  for (const std::string& pattern : patterns) patterns_.push_back(compile(pattern));
}

void WordSplitter::split(std::string_view text, const Visitor& visit) const {
  Pass(*this, visit, text.size()).split(text, 0);
}

}  // namespace nybble
