#include "nybble/type.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/fail.h"

namespace nybble {
namespace {

constexpr std::array kTypes = {
    TypeInfo{Type::F32, "F32", 1, 4},       TypeInfo{Type::F16, "F16", 1, 2},
    TypeInfo{Type::BF16, "BF16", 1, 2},     TypeInfo{Type::F64, "F64", 1, 8},
    TypeInfo{Type::I8, "I8", 1, 1},         TypeInfo{Type::I16, "I16", 1, 2},
    TypeInfo{Type::I32, "I32", 1, 4},       TypeInfo{Type::I64, "I64", 1, 8},
    TypeInfo{Type::Q4_0, "Q4_0", 32, 18},   TypeInfo{Type::Q5_0, "Q5_0", 32, 22},
    TypeInfo{Type::Q8_0, "Q8_0", 32, 34},   TypeInfo{Type::Q4_K, "Q4_K", 256, 144},
    TypeInfo{Type::Q5_K, "Q5_K", 256, 176}, TypeInfo{Type::Q6_K, "Q6_K", 256, 210},
};

constexpr auto kByNumber = [] {
  std::array<const TypeInfo*, 256> table{};
  for (const TypeInfo& type : kTypes) table[static_cast<size_t>(type.type)] = &type;
  return table;
}();

struct Retired {
  uint32_t number;
  std::string_view name;
};

constexpr std::array<Retired, 8> kRetired = {{{4, "Q4_2"},
                                              {5, "Q4_3"},
                                              {31, "Q4_0_4_4"},
                                              {32, "Q4_0_4_8"},
                                              {33, "Q4_0_8_8"},
                                              {36, "IQ4_NL_4_4"},
                                              {37, "IQ4_NL_4_8"},
                                              {38, "IQ4_NL_8_8"}}};

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& info(Type type) { return *kByNumber[static_cast<size_t>(type_numbered(static_cast<uint32_t>(type)))]; }

Type type_numbered(uint32_t number) {
  if (number < kByNumber.size() && kByNumber[number] != nullptr) return kByNumber[number]->type;
  const auto* retired = std::ranges::find(kRetired, number, &Retired::number);
  if (retired == kRetired.end()) fail("type number {} is not a format that Nybble knows", number);
  fail("the format {} is retired; quantize the original model again", retired->name);
}

Type type_named(std::string_view name) {
  const auto upper = [](unsigned char letter) { return std::toupper(letter); };
  std::string names;
  for (const TypeInfo& type : kTypes) {
    if (std::ranges::equal(name, type.name, {}, upper, upper)) return type.type;
    names.append(names.empty() ? "" : ", ").append(type.name);
  }
  fail("there is no format named '{}'; the formats are {}", name, names);
}

int64_t byte_size(Type type, int64_t count) {
  const TypeInfo& block = info(type);
  require(count % block.block_size == 0, "{} holds rows of a multiple of {} elements, not {}", type, block.block_size,
          count);
  return count / block.block_size * block.block_bytes;
}

}  // namespace nybble
