#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace nybble::jinja {

class Value;
struct Call;
struct Statement;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  ///< In the order of insertion, as in Python.
using Builtin = Value (*)(const Call& call);

struct Macro {
  const Statement* definition;
  size_t scope;     ///< Where the scope that it closes over lies on the evaluator's stack...
  uint64_t serial;  ///< ...and which scope that was.
};

/// A Python value. All but namespaces are immutable, so copies share their contents.
class Value {
 public:
  enum class Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kString,
    kMarkup,  ///< A string that has been through `safe`: `+` escapes whatever is added to it.
    kList,
    kTuple,
    kGenerator,  ///< What filters such as `select` return: always true, and with no length.
    kDict,
    kNamespace,
    kLoop,
    kMacro,
    kFunction,
  };

  Value() = default;
  explicit Value(bool value) : kind_(Kind::kBool), integer_(value ? 1 : 0) {}
  explicit Value(int64_t value) : kind_(Kind::kInteger), integer_(value) {}
  explicit Value(double value);
  explicit Value(Text text, Kind kind = Kind::kString);
  explicit Value(TextView text) : Value(Text(text)) {}
  explicit Value(const char32_t* text) : Value(Text(text)) {}
  explicit Value(Items items, Kind kind = Kind::kList);
  explicit Value(Entries entries);
  explicit Value(Macro macro);
  Value(Builtin function, Value self);

  static Value none();
  static Value count(size_t value) { return Value(static_cast<int64_t>(value)); }
  /// If `name` is a string, errors call the value by it.
  static Value undefined(const Value& name);
  /// The fields belong to the Context, so that namespaces which refer to each other neither leak nor nest.
  static Value name_space(Entries& fields);
  /// The `loop` variable at one of a list's items.
  static Value loop(const Value& list, size_t index);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_defined() const { return kind_ != Kind::kUndefined; }
  /// Whether an optional argument has a value.
  [[nodiscard]] bool is_given() const { return kind_ > Kind::kNone; }
  [[nodiscard]] bool is_integral() const { return kind_ == Kind::kBool || kind_ == Kind::kInteger; }
  [[nodiscard]] bool is_number() const { return is_integral() || kind_ == Kind::kFloat; }
  [[nodiscard]] bool is_string() const { return kind_ == Kind::kString || kind_ == Kind::kMarkup; }
  [[nodiscard]] bool is_sequence() const { return kind_ == Kind::kList || kind_ == Kind::kTuple; }
  [[nodiscard]] bool has_items() const { return is_sequence() || kind_ == Kind::kGenerator; }
  [[nodiscard]] bool is_true() const;

  /// Each of these throws if the value is of another kind.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] TextView text() const;
  [[nodiscard]] const Items& items() const;
  [[nodiscard]] const Entries& entries() const;
  [[nodiscard]] Entries& fields() const;
  [[nodiscard]] const Macro& macro() const;
  [[nodiscard]] const std::pair<Builtin, Value>& function() const;
  [[nodiscard]] std::pair<const Items*, size_t> loop_position() const;
  [[nodiscard]] size_t length() const;

  [[nodiscard]] int64_t integer_or(int64_t fallback) const { return is_given() ? integer() : fallback; }
  [[nodiscard]] bool is_same_object(const Value& other) const;

  /// Throws that the template needed `wanted` here.
  [[noreturn]] void fail_kind(std::string_view wanted) const;

 private:
  void nest(const Value& inner);
  template <class T>
  T& object(bool is_that_kind, std::string_view wanted) const;

  Kind kind_ = Kind::kUndefined;
  uint8_t depth_ = 0;  ///< Of the values inside, which is bounded so that walking and freeing them cannot overflow.
  int64_t integer_ = 0;
  std::shared_ptr<void> object_;
};

}  // namespace nybble::jinja
