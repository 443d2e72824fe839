#include "fuzzer.h"
#include "text/jinja/template.h"
#include "text/utf8.h"

namespace nybble {
namespace {

using jinja::Value;

Value message(const char32_t* role, std::string_view content) {
  return Value(
      jinja::Entries{{Value(U"role"), Value(role)}, {Value(U"content"), Value(jinja::from_utf8(content, true))}});
}

}  // namespace

void exercise(std::string_view input) {
  // Low limits reach the same code as the real ones, sooner.
  constexpr jinja::Limits kLimits{.steps = 20'000, .bytes = 1 << 20, .text = 1 << 14, .items = 1 << 10};
  const jinja::Items messages{message(U"system", " Be brief.\n"), message(U"user", "é 🦙, 12"),
                              message(U"assistant", "")};
  const jinja::Entries variables{{Value(U"messages"), Value(messages)}, {Value(U"m"), messages[1]}};
  const std::string text = jinja::to_utf8(jinja::Template(input).render(variables, kLimits));
  expect(valid_utf8_length(text) == text.size(), "a rendering is UTF-8");
}

}  // namespace nybble
