#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace nybble {

/// How a tensor's elements are stored. The numbers are GGUF's.
enum class Type : uint8_t {
  F32 = 0,
  F16 = 1,
  BF16 = 30,
  F64 = 28,
  I8 = 24,
  I16 = 25,
  I32 = 26,
  I64 = 27,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  TQ1_0 = 34,
  TQ2_0 = 35,
  Q1_0 = 41,
  Q2_0 = 42,
  IQ4_NL = 20,
  IQ4_XS = 23,
  MXFP4 = 39,
  NVFP4 = 40,
  IQ1_S = 19,
  IQ1_M = 29,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ2_S = 22,
  IQ3_XXS = 18,
  IQ3_S = 21,
};

/// A type's name and size. A plain type is a block of one element.
struct TypeInfo {
  Type type;
  std::string_view name;
  int block_size;
  int block_bytes;
};

std::span<const TypeInfo> all_types();
const TypeInfo& info(Type type);
inline std::string_view name(Type type) { return info(type).name; }

/// The type with this name, in any letter case, or with this GGUF number. Both throw if there is none.
Type type_named(std::string_view name);
Type type_numbered(uint32_t number);

constexpr bool is_float(Type type) { return type == Type::F32 || type == Type::F16 || type == Type::BF16; }
constexpr bool is_integer(Type type) { return type >= Type::I8 && type <= Type::I64; }
constexpr bool is_quantized(Type type) { return !is_float(type) && !is_integer(type) && type != Type::F64; }

/// The bytes that `count` consecutive elements take. Throws unless they are whole blocks.
int64_t byte_size(Type type, int64_t count);

/// Converts whole blocks to floats.
void decode(Type type, std::span<const std::byte> from, std::span<float> to);

/// Converts floats to whole blocks, choosing the codes with the least squared error. `importance`, if given, weighs
/// each element's error; if it is shorter than `from`, it is one row's, and every row uses it. Throws if a block format
/// is given a value that is not finite, or is too large for it. Many rows at a call are quicker than one.
void encode(Type type, std::span<const float> from, std::span<std::byte> to, std::span<const float> importance = {});

}  // namespace nybble
