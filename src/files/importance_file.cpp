#include "files/importance_file.h"

#include <algorithm>
#include <cmath>

#include "files/gguf.h"
#include "files/wrong_file.h"

namespace nybble {
namespace {

std::vector<float> read_sums(Type type, std::span<const std::byte> bytes, int64_t count) {
  std::vector<float> sums(count);
  decode(type, bytes, sums);
  return sums;
}

void read_gguf_form(ImportanceFile& importance) {
  constexpr std::string_view kSuffix = ".in_sum2";
  const GgufFile file(importance.path);
  for (const TensorEntry& entry : file.tensors()) {
    if (!entry.name.ends_with(kSuffix)) continue;
    importance.sums[entry.name.substr(0, entry.name.size() - kSuffix.size())] =
        read_sums(entry.type, entry.bytes, entry.shape.elements());
  }
  require(!importance.sums.empty(), "{}: this GGUF file is not an importance matrix; make one with llama-imatrix",
          importance.path.native());
  const auto datasets = file.metadata().get("imatrix.datasets", std::vector<std::string>());
  if (!datasets.empty()) importance.dataset = datasets.front();
  importance.chunks = file.metadata().get("imatrix.chunk_count", uint32_t{0});
}

/// A count of entries; for each, a name, a count of calls and its sums; then, in all but the oldest files, a count of
/// chunks and the name of the text. Counts and lengths have 32 bits.
void read_dat_form(std::string_view content, ImportanceFile& importance) {
  // The form has no signature, but text and other formats all start with what would be far too many entries.
  constexpr uint32_t kMostEntries = 1 << 20;
  ByteReader reader(content);
  const uint32_t entries = content.size() < sizeof(uint32_t) ? 0 : reader.number<uint32_t>();
  if (entries == 0 || entries > kMostEntries || starts_as_safetensors(content))
    fail_wrong_file(content, "llama-imatrix");
  for (uint32_t i = 0; i < entries; ++i) {
    const std::string name(reader.bytes(reader.number<uint32_t>()));
    reader.number<uint32_t>();
    const uint64_t count = reader.number<uint32_t>();
    importance.sums[name] = read_sums(Type::F32, std::as_bytes(std::span(reader.bytes(count * sizeof(float)))), count);
  }
  if (reader.rest().empty()) return;
  importance.chunks = reader.number<uint32_t>();
  importance.dataset = reader.bytes(reader.number<uint32_t>());
}

}  // namespace

ImportanceFile read_importance_file(const std::filesystem::path& path) {
  ImportanceFile importance{.path = path};
  const MappedFile file(path);
  const std::string_view content(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  if (content.starts_with(kGgufMagic))
    read_gguf_form(importance);
  else
    with_context(path.native(), [&] { read_dat_form(content, importance); });
  for (const auto& [name, sums] : importance.sums) {
    require(std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum) && sum >= 0; }),
            "{}: the entry for '{}' has a value that is negative or not finite; make the file again", path.native(),
            name);
  }
  return importance;
}

}  // namespace nybble
