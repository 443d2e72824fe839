#include "check/cases/parts.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace nybble::check {

PagedStep::PagedStep(Builder& b, const std::vector<Turn>& turns, int page_size) : builder_(&b) {
  int64_t pages = 1;  // One is nobody's.
  int64_t most_pages = 0;
  for (const auto& [past, tokens] : turns) {
    pages += ceil_div(past + tokens, page_size);
    most_pages = std::max(most_pages, ceil_div(past + tokens, page_size) + 1);
  }
  std::vector<float> unused = b.shuffled(pages);
  std::vector<float> table(turns.size() * most_pages, -1);
  std::vector<float> positions;
  std::vector<float> sequences;
  is_live_.resize(pages * page_size);
  for (size_t sequence = 0; sequence < turns.size(); ++sequence) {
    const auto [past, tokens] = turns[sequence];
    for (int64_t key = 0; key < past + tokens; ++key) {
      float& page = table[sequence * most_pages + key / page_size];
      if (page < 0) {
        page = unused.back();
        unused.pop_back();
      }
      const int64_t row = static_cast<int64_t>(page) * page_size + key % page_size;
      is_live_[row] = true;
      if (key < past) continue;
      positions.push_back(static_cast<float>(key));
      sequences.push_back(static_cast<float>(sequence));
      new_rows_.push_back(static_cast<float>(row));
    }
  }
  const Shape each_token = {std::ssize(positions)};
  options_.positions = b.input_of(each_token, positions, Type::I32);
  options_.paging = {b.input_of({std::ssize(turns), most_pages}, table, Type::I32),
                     b.input_of(each_token, sequences, Type::I32), page_size};
}

Tensor PagedStep::cache(int64_t heads, int64_t size, Type type) const {
  const Shape shape = {std::ssize(is_live_), heads, size};
  const int64_t row_bytes = byte_size(type, heads * size);
  Bytes bytes = builder_->random_bytes(type, shape.elements());
  for (size_t row = 0; row < is_live_.size(); ++row) {
    if (!is_live_[row]) std::fill_n(&bytes[row * row_bytes], row_bytes, kPoison);
  }
  return builder_->array_of_bytes(shape, type, bytes);
}

}  // namespace nybble::check
