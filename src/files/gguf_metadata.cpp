#include "files/gguf_metadata.h"

namespace nybble {

GgufValue GgufMetadata::at(std::string_view key) const {
  const auto found = index_.find(key);
  require(found != index_.end(), "{} is missing", describe(key));
  return entries_[found->second].value();
}

void GgufMetadata::set(std::string_view key, GgufValue value) {
  Entry entry{std::string(key), value.type(), std::string(value.bytes())};
  const auto [slot, is_new] = index_.emplace(key, entries_.size());
  if (is_new) entries_.emplace_back();
  entries_[slot->second] = std::move(entry);
}

void GgufMetadata::erase(std::string_view key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return;
  const size_t erased = found->second;
  index_.erase(found);
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(erased));
  for (size_t position = erased; position < entries_.size(); ++position) index_[entries_[position].key] = position;
}

std::string GgufMetadata::describe(std::string_view key) const { return fmt::format("{}: key '{}'", source_, key); }

}  // namespace nybble
