#include <algorithm>
#include <cmath>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "files/gguf.h"
#include "files/json.h"
#include "files/npy.h"
#include "files/safetensors.h"

namespace nybble::cli {
namespace {

struct InspectFlags {
  std::string file;
  bool json = false;
  std::optional<std::string> tensor;
  std::optional<std::string> out;
};

// How much of a long value the listing shows. --json shows everything.
constexpr size_t kShownElements = 6;
constexpr size_t kShownBytes = 80;
constexpr size_t kWidestColumn = 60;
// A multiple of every block size, and small enough to stay in the cache.
constexpr int64_t kDecodedAtOnce = int64_t{1} << 16;

/// A number or a bool.
std::string scalar_text(GgufValue value) {
  switch (value.type()) {
    case GgufType::kBool: return fmt::format("{}", value.as<bool>());
    case GgufType::kF32: return fmt::format("{}", value.as<float>());
    case GgufType::kF64: return fmt::format("{}", value.as<double>());
    case GgufType::kU64: return fmt::format("{}", value.as<uint64_t>());
    default: return fmt::format("{}", value.as<int64_t>());
  }
}

/// The first `limit` elements of an array, in brackets.
std::string array_text(GgufValue array, size_t limit, std::string (*element_text)(GgufValue)) {
  std::string text = "[";
  size_t count = 0;
  array.for_each([&](GgufValue element) {
    if (count < limit) text.append(count > 0 ? ", " : "").append(element_text(element));
    ++count;
  });
  return text + (count > limit ? fmt::format(", ... {} in all]", count) : "]");
}

std::string json_text(GgufValue value) {
  if (value.type() == GgufType::kString) return json_string(value.as<std::string_view>());
  if (value.type() == GgufType::kArray) return array_text(value, value.size(), json_text);
  if (value.type() != GgufType::kF32 && value.type() != GgufType::kF64) return scalar_text(value);
  return std::isfinite(value.as<double>()) ? fmt::format("{}", value.as<double>()) : "null";
}

std::string brief_text(GgufValue value) {
  if (value.type() == GgufType::kArray) return array_text(value, kShownElements, brief_text);
  if (value.type() != GgufType::kString) return scalar_text(value);
  const auto text = value.as<std::string_view>();
  const std::string start = printable(json_string(text.substr(0, kShownBytes)));
  return text.size() > kShownBytes ? fmt::format("{}... {} bytes in all", start, text.size()) : start;
}

void print_json(const TensorFile& file, std::string_view format, const GgufMetadata& metadata) {
  std::string text = fmt::format("{{\n  \"format\": {},\n  \"metadata\": {{", json_string(format));
  const char* separator = "";
  for (const GgufMetadata::Entry& entry : metadata.entries())
    text +=
        fmt::format("{}\n    {}: {}", std::exchange(separator, ","), json_string(entry.key), json_text(entry.value()));
  text += "\n  },\n  \"tensors\": [";
  separator = "";
  for (const TensorEntry& tensor : file.tensors())
    text += fmt::format("{}\n    {{\"name\": {}, \"type\": \"{}\", \"shape\": {}, \"bytes\": {}}}",
                        std::exchange(separator, ","), json_string(tensor.name), tensor.type, tensor.shape,
                        tensor.bytes.size());
  print("{}\n  ]\n}}\n", text);
}

void print_listing(const TensorFile& file, std::string_view format, const GgufMetadata& metadata) {
  int64_t elements = 0;
  int64_t bytes = 0;
  size_t width = 1;
  for (const GgufMetadata::Entry& entry : metadata.entries()) width = std::max(width, entry.key.size());
  for (const TensorEntry& tensor : file.tensors()) {
    elements += tensor.shape.elements();
    bytes += std::ssize(tensor.bytes);
    width = std::max(width, tensor.name.size());
  }
  width = std::min(width, kWidestColumn);

  print("{}: {}, {} keys, {} tensors, {} elements, {}\n", printable(file.path().native()), format,
        metadata.entries().size(), file.tensors().size(), elements, format_bytes(bytes));
  if (!metadata.entries().empty()) print("\n");
  for (const GgufMetadata::Entry& entry : metadata.entries()) {
    const GgufValue value = entry.value();
    const std::string type = entry.type == GgufType::kArray ? fmt::format("{}[]", name(value.element_type()))
                                                            : std::string(name(entry.type));
    print("{:{}}  {:9}  {}\n", printable(entry.key), width, type, brief_text(value));
  }
  if (!file.tensors().empty()) print("\n");
  for (const TensorEntry& tensor : file.tensors())
    print("{:{}}  {:9}  {:20}  {:>10}\n", printable(tensor.name), width, name(tensor.type), to_string(tensor.shape),
          format_bytes(std::ssize(tensor.bytes)));
}

void save_tensor(const TensorFile& file, const std::string& name, const std::filesystem::path& out) {
  const TensorEntry& tensor = file.at(name);
  require_not_input(out, file.shards());
  NpyWriter writer(out, tensor.shape);
  std::vector<float> values;
  for (int64_t first = 0; first < tensor.shape.elements(); first += kDecodedAtOnce) {
    values.resize(std::min(kDecodedAtOnce, tensor.shape.elements() - first));
    const auto bytes = tensor.bytes.subspan(byte_size(tensor.type, first), byte_size(tensor.type, std::ssize(values)));
    decode(tensor.type, bytes, values);
    writer.write(values);
  }
  writer.commit();
}

void show(const InspectFlags& options, const TensorFile& file, std::string_view format, const GgufMetadata& metadata) {
  if (options.tensor && options.out) save_tensor(file, *options.tensor, *options.out);
  if (options.json) {
    print_json(file, format, metadata);
  } else if (!options.tensor) {
    print_listing(file, format, metadata);
  }
}

void inspect(const InspectFlags& options) {
  if (options.tensor.has_value() != options.out.has_value())
    throw UsageError("--tensor and --out go together: give both, or neither");
  if (names_safetensors(options.file)) {
    show(options, SafetensorsFile(options.file), "safetensors", GgufMetadata());
  } else {
    const GgufFile file(options.file);
    show(options, file, fmt::format("GGUF version {}", file.version()), file.metadata());
  }
}

}  // namespace

Command inspect_command() {
  const auto options = std::make_shared<InspectFlags>();
  return {
      .name = "inspect",
      .summary = "List a model file's metadata and tensors, or save one tensor",
      .flags = {{.names = "FILE",
                 .target = &options->file,
                 .help = "A GGUF file, or a safetensors file or folder",
                 .required = true},
                {"--json", &options->json, "Print everything, as JSON"},
                {"--tensor", &options->tensor, "The name of a tensor to decode to float32"},
                {"-o,--out", &options->out, "The .npy file for that tensor"}},
      .run = [options] { inspect(*options); },
  };
}

}  // namespace nybble::cli
