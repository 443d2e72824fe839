#include "files/gguf.h"

#include <algorithm>
#include <charconv>

#include "base/arithmetic.h"
#include "base/open_file.h"
#include "files/wrong_file.h"

namespace nybble {
namespace {

// An empty name, a type and a one-byte value; an empty name, a rank of 0, a type and an offset.
constexpr size_t kLeastKeyBytes = 8 + 4 + 1;
constexpr size_t kLeastTensorBytes = 8 + 4 + 4 + 8;
// The specification's limit for keys. It also keeps the messages that quote a name bounded.
constexpr size_t kMaxNameBytes = 65535;

struct Shard {
  uint32_t version = 0;
  GgufMetadata metadata;
  std::vector<TensorEntry> tensors;
};

uint32_t read_version(ByteReader& reader) {
  if (!reader.rest().starts_with(kGgufMagic)) fail_wrong_file(reader.rest(), "GGUF");
  reader.bytes(kGgufMagic.size());
  const auto version = reader.number<uint32_t>();
  require(version == 0 || version % 65536 != 0, "this GGUF file is big-endian; get the little-endian one");
  require(version != 1, "GGUF version 1 is retired; convert the original model again");
  require(version == 2 || version == 3, "this is GGUF version {}, and Nybble reads versions 2 and 3", version);
  return version;
}

std::string_view read_name(ByteReader& reader, std::string_view kind, uint64_t index) {
  return with_context(fmt::format("the name of {} {}", kind, index), [&] {
    const std::string_view name = reader.string();
    require(name.size() <= kMaxNameBytes, "it is {} bytes long; the file is damaged", name.size());
    return name;
  });
}

void read_keys(ByteReader& reader, uint64_t count, GgufMetadata& metadata) {
  reader.expect(count, kLeastKeyBytes, "keys");
  for (uint64_t index = 0; index < count; ++index) {
    const std::string_view key = read_name(reader, "key", index);
    require(!metadata.contains(key), "the key '{}' appears twice", key);
    metadata.set(key, with_context(fmt::format("key '{}'", key), [&] { return GgufValue::read(reader); }));
  }
}

Shape read_shape(ByteReader& reader) {
  const auto rank = reader.number<uint32_t>();
  require(rank <= kMaxRank, "it has {} dimensions, and GGUF allows {}", rank, kMaxRank);
  Axes sizes{};
  for (uint32_t axis = rank; axis > 0; --axis) sizes[axis - 1] = reader.number<int64_t>();
  return Shape(std::span(sizes).first(rank));
}

std::vector<TensorEntry> read_tensors(ByteReader& reader, uint64_t count, uint32_t alignment,
                                      std::span<const std::byte> file) {
  reader.expect(count, kLeastTensorBytes, "tensors");
  std::vector<TensorEntry> tensors;
  std::vector<uint64_t> offsets;
  for (uint64_t index = 0; index < count; ++index) {
    TensorEntry& tensor = tensors.emplace_back();
    tensor.name = read_name(reader, "tensor", index);
    with_context(fmt::format("tensor '{}'", tensor.name), [&] {
      tensor.shape = read_shape(reader);
      tensor.type = type_numbered(reader.number<uint32_t>());
      offsets.push_back(reader.number<uint64_t>());
    });
  }

  const uint64_t data_start = round_up(file.size() - reader.rest().size(), alignment);
  for (uint64_t index = 0; index < count; ++index) {
    TensorEntry& tensor = tensors[index];
    const uint64_t offset = offsets[index];
    with_context(fmt::format("tensor '{}'", tensor.name), [&] {
      require(std::in_range<int64_t>(offset), "its offset overflows; the file is damaged");
      require(offset % alignment == 0, "its offset {} is not a multiple of the alignment {}", offset, alignment);
      tensor.bytes = file_range(file, data_start + offset, byte_size(tensor.type, tensor.shape));
    });
  }
  return tensors;
}

Shard read_shard(const std::filesystem::path& path, std::span<const std::byte> file) {
  Shard shard{.metadata = GgufMetadata(path.native())};
  ByteReader reader(as_text(file));
  uint64_t tensor_count = 0;
  with_context(path.native(), [&] {
    shard.version = read_version(reader);
    tensor_count = reader.number<uint64_t>();
    read_keys(reader, reader.number<uint64_t>(), shard.metadata);
  });
  const auto alignment = shard.metadata.get("general.alignment", kGgufDefaultAlignment);
  require(alignment > 0, "{}: key 'general.alignment' is 0; the file is damaged", path.native());
  shard.tensors = with_context(path.native(), [&] { return read_tensors(reader, tensor_count, alignment, file); });
  return shard;
}

std::string shard_ending(size_t number, size_t count) { return fmt::format("-{:05}-of-{:05}.gguf", number, count); }

/// The files of the set that `path` belongs to. The metadata decides whether there is one; the name says where it is.
std::vector<std::string> find_shards(const std::string& path, const GgufMetadata& metadata) {
  const size_t count = metadata.get<uint16_t>("split.count", 1);
  if (count <= 1) return {path};
  const std::optional<GgufShardName> name = parse_gguf_shard_name(path);
  require(name && name->count == count, "{}: this is one of {} shards, whose names must end like {}", path, count,
          shard_ending(1, count));
  std::vector<std::string> shards = name->all();
  for (const std::string& shard : shards)
    require(std::filesystem::exists(shard), "{}: this shard is missing; put all {} in one folder", shard, count);
  return shards;
}

void check_shard(const GgufMetadata& metadata, size_t index, size_t count) {
  const size_t its_index = metadata.get<uint16_t>("split.no");
  const size_t its_count = metadata.get<uint16_t>("split.count");
  require(its_index == index && its_count == count, "{}: despite its name, this is shard {} of {}", metadata.source(),
          its_index + 1, its_count);
}

}  // namespace

std::vector<std::string> GgufShardName::all() const {
  std::vector<std::string> names(count);
  for (size_t index = 0; index < count; ++index) names[index] = stem + shard_ending(index + 1, count);
  return names;
}

std::optional<GgufShardName> parse_gguf_shard_name(std::string_view name) {
  const size_t ending_bytes = shard_ending(1, 1).size();
  if (name.size() < ending_bytes) return std::nullopt;
  GgufShardName shard{.stem = std::string(name.substr(0, name.size() - ending_bytes))};
  const std::string_view ending = name.substr(shard.stem.size());
  std::from_chars(&ending[1], &ending[6], shard.number);
  std::from_chars(&ending[10], &ending[15], shard.count);
  if (ending != shard_ending(shard.number, shard.count) || shard.number == 0 || shard.number > shard.count)
    return std::nullopt;
  return shard;
}

GgufFile::GgufFile(const std::filesystem::path& path) : TensorFile(path) {
  const MappedFile named(path);
  const std::vector<std::string> paths = find_shards(path, read_shard(path, named.bytes()).metadata);
  for (size_t index = 0; index < paths.size(); ++index) {
    const std::span<const std::byte> file = map_shard(paths[index]);
    Shard shard = read_shard(paths[index], file);
    release(file);  // The header has been copied.
    if (paths.size() > 1) check_shard(shard.metadata, index, paths.size());
    with_context(paths[index], [&] { add(std::move(shard.tensors)); });
    if (index > 0) continue;
    version_ = shard.version;
    metadata_ = std::move(shard.metadata);
  }
  if (paths.size() == 1) return;
  const auto promised = metadata_.get("split.tensors.count", tensors().size());
  require(promised == tensors().size(), "{}: the shards hold {} tensors instead of {}; are they of the same model?",
          path.native(), tensors().size(), promised);
}

}  // namespace nybble
