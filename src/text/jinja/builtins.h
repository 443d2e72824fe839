// Everything that a template can call: filters, tests, methods and global functions all have one signature.
#pragma once

#include <array>
#include <span>

#include "text/jinja/context.h"
#include "text/jinja/value.h"

namespace nybble::jinja {

struct Call {
  Context* in;
  Value self;  ///< What is filtered or tested, or whose method this is.
  Items positional;
  Entries keywords;

  [[nodiscard]] Context& context() const { return *in; }

  /// The arguments in the order of their parameters' names. Those left out are undefined.
  template <class... Names>
  [[nodiscard]] std::array<Value, sizeof...(Names)> bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_to(std::array<TextView, sizeof...(Names)>{names...}, values);
    return values;
  }

  /// Returns which parameters were given an argument.
  std::vector<bool> bind_to(std::span<const TextView> names, std::span<Value> values) const;

  /// The argument of something that takes just one.
  [[nodiscard]] const Value& only_argument() const;
};

struct NamedBuiltin {
  TextView name;
  Builtin function;
};

/// These return null for an unknown name.
Builtin find_builtin(std::span<const NamedBuiltin> table, TextView name);
Builtin method_named(const Value& self, TextView name);
Builtin string_method_named(TextView name);
Builtin scalar_filter_named(TextView name);
Builtin list_filter_named(TextView name);
Builtin test_named(TextView name);
Builtin global_named(TextView name);

/// These throw for an unknown name.
Value run_filter(TextView name, const Call& call);
bool run_test(TextView name, const Call& call);

/// Runs the method, which must exist, on the text of any value.
Value as_string_method(TextView name, Call call);

/// The (key, value) tuples of a dict.
Items pairs_of(const Value& dict, Context& context);

Text join(const Items& items, TextView separator, Context& context);

}  // namespace nybble::jinja
