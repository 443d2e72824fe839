#pragma once

#include <cstdint>
#include <vector>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace nybble::jinja {

/// The variables of a rendering. Each pass of a loop and each call of a macro has a scope, and an `if` has none.
class Scopes {
 public:
  Scopes(Entries globals, Context& context) : stack_{{.variables = std::move(globals)}}, context_(&context) {}

  void enter() { enter_under(stack_.size() - 1); }

  /// A macro sees the variables around its definition, not those around its call.
  void enter(const Macro& macro) {
    require(macro.scope < stack_.size() && stack_[macro.scope].serial == macro.serial,
            "a macro is called outside the block that defines it");
    enter_under(macro.scope);
  }

  void leave() { stack_.pop_back(); }

  [[nodiscard]] Macro close_over(const Statement& definition) const {
    return {.definition = &definition, .scope = stack_.size() - 1, .serial = stack_.back().serial};
  }

  void set(const Value& name, Value value) { set_entry(stack_.back().variables, name, std::move(value), *context_); }

  [[nodiscard]] Value get(const Value& name) const {
    for (size_t scope = stack_.size() - 1;; scope = stack_[scope].parent) {
      if (const Value* value = find_entry(stack_[scope].variables, name, *context_)) return *value;
      if (scope == 0) break;
    }
    const Builtin global = global_named(name.text());
    return global == nullptr ? Value::undefined(name) : Value(global, Value());
  }

 private:
  struct Scope {
    Entries variables;
    size_t parent = 0;
    uint64_t serial = 0;
  };

  void enter_under(size_t parent) { stack_.push_back({.parent = parent, .serial = ++last_serial_}); }

  std::vector<Scope> stack_;
  Context* context_;
  uint64_t last_serial_ = 0;
};

}  // namespace nybble::jinja
