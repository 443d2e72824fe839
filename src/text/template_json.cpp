#include "text/template_json.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "files/json.h"

namespace nybble {
namespace {

using jinja::Value;
using nlohmann::ordered_json;

jinja::Entries entries_of(const ordered_json& object, bool marks_keys, bool is_marked);

Value value_of(const ordered_json& json, bool is_marked) {
  if (json.is_null()) return Value::none();
  if (json.is_boolean()) return Value(json.get<bool>());
  if (json.is_number_integer()) return Value(json.get<int64_t>());
  if (json.is_number()) return Value(json.get<double>());
  if (json.is_string()) return Value(jinja::from_utf8(json.get<std::string>(), is_marked));
  if (json.is_object()) return Value(entries_of(json, is_marked, is_marked));
  jinja::Items items;
  for (const ordered_json& item : json) items.push_back(value_of(item, is_marked));
  return Value(std::move(items));
}

jinja::Entries entries_of(const ordered_json& object, bool marks_keys, bool is_marked) {
  jinja::Entries entries;
  for (const auto& item : object.items())
    entries.emplace_back(Value(jinja::from_utf8(item.key(), marks_keys)), value_of(item.value(), is_marked));
  return entries;
}

}  // namespace

jinja::Entries entries_from_json(std::string_view text, bool is_marked) {
  if (text.empty()) return {};
  // This also bounds the nesting, but it sorts the keys.
  require(parse_json(text).is_object(), "this must be a JSON object");
  return entries_of(ordered_json::parse(text), false, is_marked);
}

}  // namespace nybble
