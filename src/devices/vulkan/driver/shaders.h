#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace nybble::vulkan {

/// The SPIR-V of a shader, by the name that CMakeLists.txt gives it.
std::span<const uint32_t> shader_code(std::string_view name);

/// A line that changes whenever any shader does.
std::string_view shaders_digest();

}  // namespace nybble::vulkan
