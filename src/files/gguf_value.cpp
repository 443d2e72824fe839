#include "files/gguf_value.h"

#include <array>

namespace nybble {
namespace {

struct GgufTypeInfo {
  std::string_view name;
  size_t least_bytes;  // A number's size; that of an empty string or array.
};

constexpr std::array<GgufTypeInfo, 13> kGgufTypes = {{{"uint8", 1},
                                                      {"int8", 1},
                                                      {"uint16", 2},
                                                      {"int16", 2},
                                                      {"uint32", 4},
                                                      {"int32", 4},
                                                      {"float32", 4},
                                                      {"bool", 1},
                                                      {"string", 8},
                                                      {"array", 12},
                                                      {"uint64", 8},
                                                      {"int64", 8},
                                                      {"float64", 8}}};

// Real files have no arrays of arrays at all; the limit bounds our recursion.
constexpr int kMaxNesting = 8;

size_t least_bytes(GgufType type) { return kGgufTypes[static_cast<size_t>(type)].least_bytes; }

GgufType read_type(ByteReader& reader) {
  const auto number = reader.number<uint32_t>();
  require(number < kGgufTypes.size(), "{} is not a GGUF value type; the file is damaged", number);
  return static_cast<GgufType>(number);
}

void skip_values(ByteReader& reader, GgufType type, uint64_t count, int nesting) {
  reader.expect(count, least_bytes(type), "values");
  if (type == GgufType::kString) {
    for (uint64_t index = 0; index < count; ++index) reader.string();
  } else if (type == GgufType::kArray) {
    require(nesting < kMaxNesting, "arrays are nested more than {} deep", kMaxNesting);
    for (uint64_t index = 0; index < count; ++index) {
      const GgufType element_type = read_type(reader);
      const auto size = reader.number<uint64_t>();
      skip_values(reader, element_type, size, nesting + 1);
    }
  } else {
    reader.bytes(count * least_bytes(type));
  }
}

GgufValue read_value(ByteReader& reader, GgufType type) {
  const std::string_view start = reader.rest();
  skip_values(reader, type, 1, 0);
  return {type, start.substr(0, start.size() - reader.rest().size())};
}

template <class Stored>
int64_t read_integer(std::string_view bytes, int64_t least, uint64_t most) {
  const auto value = ByteReader(bytes).number<Stored>();
  require(std::cmp_greater_equal(value, least) && std::cmp_less_equal(value, most), "{} is not between {} and {}",
          value, least, most);
  return static_cast<int64_t>(value);
}

}  // namespace

std::string_view name(GgufType type) { return kGgufTypes[static_cast<size_t>(type)].name; }

GgufValue GgufValue::read(ByteReader& reader) { return read_value(reader, read_type(reader)); }

void GgufValue::require_type(GgufType type) const {
  require(type_ == type, "its type is {}, not {}", name(type_), name(type));
}

int64_t GgufValue::integer(int64_t least, uint64_t most) const {
  switch (type_) {
    case GgufType::kU8: return read_integer<uint8_t>(bytes_, least, most);
    case GgufType::kI8: return read_integer<int8_t>(bytes_, least, most);
    case GgufType::kU16: return read_integer<uint16_t>(bytes_, least, most);
    case GgufType::kI16: return read_integer<int16_t>(bytes_, least, most);
    case GgufType::kU32: return read_integer<uint32_t>(bytes_, least, most);
    case GgufType::kI32: return read_integer<int32_t>(bytes_, least, most);
    case GgufType::kU64: return read_integer<uint64_t>(bytes_, least, most);
    case GgufType::kI64: return read_integer<int64_t>(bytes_, least, most);
    default: fail("its type is {}, not an integer", name(type_));
  }
}

double GgufValue::number() const {
  switch (type_) {
    case GgufType::kF32: return ByteReader(bytes_).number<float>();
    case GgufType::kF64: return ByteReader(bytes_).number<double>();
    case GgufType::kU64: return static_cast<double>(as<uint64_t>());
    case GgufType::kBool:
    case GgufType::kString:
    case GgufType::kArray: fail("its type is {}, not a number", name(type_));
    default: return static_cast<double>(as<int64_t>());
  }
}

GgufType GgufValue::element_type() const {
  require_type(GgufType::kArray);
  ByteReader reader(bytes_);
  return read_type(reader);
}

size_t GgufValue::size() const {
  require_type(GgufType::kArray);
  return ByteReader(bytes_.substr(sizeof(uint32_t))).number<uint64_t>();
}

void GgufValue::for_each(const std::function<void(GgufValue)>& visit) const {
  const GgufType type = element_type();
  ByteReader reader(bytes_.substr(least_bytes(GgufType::kArray)));
  for (size_t left = size(); left > 0; --left) visit(read_value(reader, type));
}

}  // namespace nybble
