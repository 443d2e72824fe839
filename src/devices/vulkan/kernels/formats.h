// Formats as shaders see them: tables and constants, all worked out from the descriptions in src/formats.
//
// A packed matrix is cut into strips of 16 rows, and a row into units of 32 weights. A unit holds its codes and then
// its other numbers, in whole bytes. Integer codes are cut into at most two planes whose widths are powers of two, so
// that one shift and one mask make bytes of four neighbours. The 16 rows' units are interleaved in pieces of 16, 8, 4,
// 2 and 1 bytes, so that every load is coalesced. After a strip's units come the scales that several units share, and
// last a float for each row, which brings it into the range of F16.
#pragma once

#include <span>
#include <vector>

#include "devices/vulkan/shaders/jobs.h"
#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble::vulkan {

/// What Common::formats points to. It ends with so many zeros, for shaders to count with and to leave as they were.
inline constexpr uint32_t kCounters = 4096;
std::span<const std::byte> format_tables();

/// The constants of shaders/packed.glsl, whose ids start here.
inline constexpr size_t kFirstDecoderConstant = 16;
std::span<const uint32_t> decoder_constants(Type type);

/// F16, BF16 and the block formats.
bool is_packable(Type type);
Packed packed_matrices(Type type, const Axes& sizes, Address at);
int64_t packed_bytes(Type type, const Axes& sizes);

}  // namespace nybble::vulkan
