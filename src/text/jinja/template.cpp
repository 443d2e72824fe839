#include "text/jinja/template.h"

#include "base/fail.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"
#include "text/utf8.h"

namespace nybble::jinja {

Template::Template(std::string_view source) {
  constexpr size_t kMaxSourceSize = size_t{1} << 20;
  require(source.size() <= kMaxSourceSize, "it has {} bytes, over the limit of {}", source.size(), kMaxSourceSize);
  require(valid_utf8_length(source) == source.size(), "it is not UTF-8; save it as UTF-8");
  program_ = parse(source);
}

Text Template::render(const Entries& variables, const Limits& limits) const {
  return evaluate(program_, variables, limits);
}

}  // namespace nybble::jinja
