// Python's two notations for filling in a pattern. Widths and precisions apply to numbers only.
#include <fmt/format.h>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace nybble::jinja {
namespace {

/// Whether `specification` is [+][digits][.digits]type, with at most two digits each. Python and fmt agree on those.
bool is_number_specification(std::string_view specification) {
  const auto skip_digits = [&] {
    specification.remove_prefix(
        std::min({specification.find_first_not_of("0123456789"), specification.size(), size_t{2}}));
  };
  if (specification.starts_with('+')) specification.remove_prefix(1);
  skip_digits();
  if (specification.starts_with('.')) {
    specification.remove_prefix(1);
    skip_digits();
  }
  return specification.size() == 1 && std::string_view("dxXef").find(specification.front()) != std::string_view::npos;
}

Text format_number(const Value& value, TextView specification) {
  const std::string utf8 = to_utf8(specification);
  require(is_number_specification(utf8), "the format {:?} is not supported", utf8);
  const std::string pattern = "{:" + utf8 + "}";
  const bool is_float = utf8.back() == 'e' || utf8.back() == 'f';
  return from_utf8(is_float ? fmt::format(fmt::runtime(pattern), value.number())
                            : fmt::format(fmt::runtime(pattern), value.integer()));
}

const Value& argument_at(const Items& arguments, size_t index) {
  require(index < arguments.size(), "a format has too few arguments");
  return arguments[index];
}

/// What goes between one pair of braces.
Text format_field(TextView field, const Call& call, size_t& next) {
  const TextView name = field.substr(0, field.find(U':'));
  const Value* value = nullptr;
  if (name.empty()) {
    value = &argument_at(call.positional, next++);
  } else if (name.size() == 1 && is_digit(name.front())) {
    value = &argument_at(call.positional, code_of(name.front()) - U'0');
  } else {
    value = find_entry(call.keywords, Value(name), call.context());
    require(value != nullptr, "a format has no argument {:?}", to_utf8(name));
  }
  return name.size() == field.size() ? to_text(*value, call.context())
                                     : format_number(*value, field.substr(name.size() + 1));
}

}  // namespace

Text format_percents(TextView pattern, const Value& arguments, Context& context) {
  const Items values = arguments.kind() == Value::Kind::kTuple ? iterate(arguments, context) : Items{arguments};
  Text out;
  size_t next = 0;
  for (size_t at = pattern.find(U'%'); at != TextView::npos; at = pattern.find(U'%')) {
    context.append(out, pattern.substr(0, at));
    const size_t end = pattern.find_first_not_of(U"+.0123456789", at + 1);
    require(end != TextView::npos, "a format ends inside a % field");
    const TextView specification = pattern.substr(at + 1, end - at);
    pattern.remove_prefix(end + 1);
    if (specification == U"%") {
      context.append(out, specification);
    } else if (const Value& value = argument_at(values, next++); specification == U"s") {
      print(out, value, context);
    } else {
      context.append(out, specification == U"r" ? represent(value, context) : format_number(value, specification));
    }
  }
  require(next == values.size(), "a format has too many arguments");
  context.append(out, pattern);
  return out;
}

Text format_braces(const Call& call) {
  TextView pattern = call.self.text();
  Text out;
  size_t next = 0;
  for (size_t at = pattern.find_first_of(U"{}"); at != TextView::npos; at = pattern.find_first_of(U"{}")) {
    const bool doubled = pattern.substr(at + 1, 1) == pattern.substr(at, 1);
    const size_t end = doubled ? at + 1 : pattern.find(U'}', at);
    require(end != TextView::npos && end != at, "a format has an unmatched brace");
    call.context().append(out, pattern.substr(0, doubled ? end : at));
    if (!doubled) call.context().append(out, format_field(pattern.substr(at + 1, end - at - 1), call, next));
    pattern.remove_prefix(end + 1);
  }
  call.context().append(out, pattern);
  return out;
}

}  // namespace nybble::jinja
