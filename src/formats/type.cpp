#include "nybble/type.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/fail.h"
#include "formats/formats.h"

namespace nybble {
namespace {

constexpr auto kTypes = []<class... F>(std::tuple<F...> /*formats*/) {
  return std::to_array<TypeInfo>({{Type::F32, "F32", 1, 4},
                                  {Type::F16, "F16", 1, 2},
                                  {Type::BF16, "BF16", 1, 2},
                                  {Type::F64, "F64", 1, 8},
                                  {Type::I8, "I8", 1, 1},
                                  {Type::I16, "I16", 1, 2},
                                  {Type::I32, "I32", 1, 4},
                                  {Type::I64, "I64", 1, 8},
                                  {F::kType, F::kName, F::kWeights, F::kBytes}...});
}(formats::All{});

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
