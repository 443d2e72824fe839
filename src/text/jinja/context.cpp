#include "text/jinja/context.h"

#include "base/fail.h"

namespace nybble::jinja {
namespace {

// About what a value costs with its allocation's bookkeeping.
constexpr size_t kBytesPerValue = 96;

// A level takes under a kilobyte of stack.
constexpr int kMaxNesting = 400;

}  // namespace

Context::Nesting::Nesting(Context& context) : context_(&context) {
  require(context.depth_ < kMaxNesting, "it nests more than {} deep", kMaxNesting);
  context.step();
  ++context.depth_;
}

void Context::fail_steps() const { fail("it takes more than {} steps", limits_.steps); }

void Context::allocate(size_t bytes) {
  bytes_ += bytes;
  require(bytes_ <= limits_.bytes, "it makes more than {} bytes of values", limits_.bytes);
}

Value Context::made(Value value) {
  if (value.is_string()) {
    check_text_size(value.length());
    allocate(kBytesPerValue + (value.length() * sizeof(char32_t)));
  } else if (value.has_items()) {
    allocate((1 + value.items().size()) * kBytesPerValue);
  } else if (value.kind() == Value::Kind::kDict) {
    allocate((1 + value.length()) * kBytesPerValue);
  }
  return value;
}

void Context::check_text_size(size_t size) const {
  require(size <= limits_.text, "it makes a text of more than {} characters", limits_.text);
}

void Context::check_item_count(size_t count) const {
  require(count <= limits_.items, "it makes a list of more than {} items", limits_.items);
}

void Context::append(Text& text, TextView more) {
  check_text_size(text.size() + more.size());
  scan(more.size());
  text += more;
}

void Context::push(Items& items, Value item) {
  check_item_count(items.size() + 1);
  step();
  items.push_back(std::move(item));
}

Value Context::new_namespace(Entries fields) {
  allocate((1 + fields.size()) * kBytesPerValue);
  return Value::name_space(namespaces_.emplace_back(std::move(fields)));
}

}  // namespace nybble::jinja
