#include "files/safetensors.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "base/context.h"
#include "base/open_file.h"
#include "files/byte_reader.h"
#include "files/json.h"
#include "files/wrong_file.h"

namespace nybble {
namespace {

using nlohmann::json;

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
// safetensors spells these as we do.
constexpr std::array kPlainTypes = {Type::F32, Type::F16, Type::BF16, Type::F64,
                                    Type::I8,  Type::I16, Type::I32,  Type::I64};

std::string_view read_header(std::string_view file) {
  if (!starts_as_safetensors(file)) fail_wrong_file(file, "safetensors");
  ByteReader reader(file);
  const auto size = reader.number<uint64_t>();
  require(size <= kMaxHeaderBytes, "the header claims {} bytes, and safetensors allows {}", size, kMaxHeaderBytes);
  return with_context("the header", [&] { return reader.bytes(size); });
}

/// A parsed object keeps only the last of equal keys, so this takes a pass of its own, which keeps nothing.
void require_distinct_names(std::string_view header) {
  std::set<std::string> names;
  std::ignore = json::parse(header, [&](int depth, json::parse_event_t event, const json& name) {
    if (depth == 1 && event == json::parse_event_t::key)
      require(names.insert(name).second, "two tensors are named '{}'", name.get_ref<const std::string&>());
    return depth == 0;
  });
}

std::vector<int64_t> read_sizes(const json& tensor, const char* key) {
  const auto is_size = [](const json& size) { return size.is_number_unsigned() && size.get<int64_t>() >= 0; };
  const auto list = tensor.find(key);
  require(list != tensor.end() && list->is_array() && std::all_of(list->begin(), list->end(), is_size),
          "'{}' is not a list of sizes", key);
  return list->get<std::vector<int64_t>>();
}

std::span<const std::byte> read_range(const json& tensor, std::span<const std::byte> file, size_t data_start) {
  const std::vector<int64_t> range = read_sizes(tensor, "data_offsets");
  require(range.size() == 2 && range[0] <= range[1], "'data_offsets' is not a start and an end");
  return file_range(file, data_start + range[0], range[1] - range[0]);
}

std::filesystem::path find_in_folder(const std::filesystem::path& folder) {
  for (const std::string_view name : {kSafetensorsName, kSafetensorsIndexName})
    if (std::filesystem::exists(folder / name)) return folder / name;
  require(!std::filesystem::exists(folder / "pytorch_model.bin"),
          "{}: the weights are a PyTorch pickle, which Nybble does not read; convert them to safetensors",
          folder.native());
  fail("{}: the folder has neither {} nor {}", folder.native(), kSafetensorsName, kSafetensorsIndexName);
}

}  // namespace

bool names_safetensors(const std::filesystem::path& path) {
  std::error_code unreadable;  // Opening it will say why.
  return ::strcasecmp(path.extension().c_str(), ".safetensors") == 0 || path.native().ends_with(".index.json") ||
         std::filesystem::is_directory(path, unreadable);
}

std::vector<std::string> safetensors_shard_names(const std::filesystem::path& index) {
  const json content = read_json(index);
  const auto map = content.find("weight_map");
  require(map != content.end() && map->is_object() && !map->empty(), "{}: there is no 'weight_map' that lists shards",
          index.native());
  std::set<std::string> names;
  for (const json& shard : *map) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    require(name.ends_with(".safetensors") && name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos,
            "{}: the shard '{}' is not a .safetensors file in the same folder", index.native(), name);
    names.insert(name);
  }
  return {names.begin(), names.end()};
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : TensorFile(path) {
  const std::filesystem::path file = std::filesystem::is_directory(path) ? find_in_folder(path) : path;
  if (file.extension() != ".json") {
    read_shard(file);
    return;
  }
  for (const std::string& name : safetensors_shard_names(file)) {
    const std::filesystem::path shard = file.parent_path() / name;
    std::error_code problem;  // Any other, such as a name that is too long, is for opening it to report.
    require(std::filesystem::exists(shard, problem) || problem, "{}: this shard is missing; fetch it into that folder",
            shard.native());
    read_shard(shard);
  }
}

void SafetensorsFile::read_shard(const std::filesystem::path& path) {
  const std::span<const std::byte> file = map_shard(path);
  std::vector<TensorEntry> tensors;
  const auto read_tensor = [&](const std::string& name, const json& tensor, size_t data_start) {
    const std::span<const std::byte> bytes = read_range(tensor, file, data_start);
    const std::vector<int64_t> sizes = read_sizes(tensor, "shape");
    require(tensor.contains("dtype") && tensor["dtype"].is_string(), "it has no 'dtype'");
    const auto& dtype = tensor["dtype"].get_ref<const std::string&>();
    const auto* type = std::ranges::find(kPlainTypes, dtype, [](Type plain) { return nybble::name(plain); });
    if (dtype == "U8" && sizes.size() <= kMaxRank && Shape(sizes).elements() == std::ssize(bytes))
      packed_.push_back({name, Type::I8, Shape(sizes), bytes});
    if (type == kPlainTypes.end()) return add_unreadable(name, fmt::format("Nybble does not read {} tensors", dtype));
    if (sizes.size() > kMaxRank) return add_unreadable(name, fmt::format("it has more than {} dimensions", kMaxRank));
    const Shape shape(sizes);
    require(std::cmp_equal(byte_size(*type, shape), bytes.size()), "{} {} takes {} bytes, but it has {}", *type, shape,
            byte_size(*type, shape), bytes.size());
    tensors.push_back({name, *type, shape, bytes});
  };

  with_context(path.native(), [&] {
    const std::string_view header = read_header(as_text(file));
    const json entries = with_context("the header", [&] { return parse_json(header); });
    require_distinct_names(header);
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
      if (entry.key() == "__metadata__") continue;
      with_context(fmt::format("tensor '{}'", entry.key()),
                   [&] { read_tensor(entry.key(), *entry, sizeof(uint64_t) + header.size()); });
    }
    add(std::move(tensors));
  });
}

}  // namespace nybble
