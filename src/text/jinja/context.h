#pragma once

#include <cstddef>
#include <list>

#include "text/jinja/value.h"

namespace nybble::jinja {

/// Templates come from model files, which are untrusted. Real ones stay far below these.
struct Limits {
  size_t steps = 50'000'000;       ///< One or two seconds.
  size_t bytes = size_t{1} << 30;  ///< Of all the values that are made, whether or not they are kept.
  size_t text = size_t{1} << 24;   ///< Characters in any string, the output included.
  size_t items = size_t{1} << 20;  ///< In any list.
};

/// What one rendering has used of its limits. Every loop that a template can lengthen reports here.
class Context {
 public:
  /// Counts one level of the interpreter's own recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(Context& context);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --context_->depth_; }

   private:
    Context* context_;
  };

  explicit Context(const Limits& limits) : limits_(limits) {}

  void step(size_t count = 1) {
    steps_ += count;
    if (steps_ > limits_.steps) [[unlikely]]
      fail_steps();
  }

  /// Counts a pass over this many characters.
  void scan(size_t characters) { step(1 + (characters / kCharactersPerStep)); }

  /// Counts the memory of a new value, but not that of the values inside it.
  Value made(Value value);

  void check_text_size(size_t size) const;
  void check_item_count(size_t count) const;
  void append(Text& text, TextView more);
  void push(Items& items, Value item);

  Value new_namespace(Entries fields);

 private:
  static constexpr size_t kCharactersPerStep = 8;

  [[noreturn]] void fail_steps() const;
  void allocate(size_t bytes);

  Limits limits_;
  size_t steps_ = 0;
  size_t bytes_ = 0;
  int depth_ = 0;
  std::list<Entries> namespaces_;
};

}  // namespace nybble::jinja
