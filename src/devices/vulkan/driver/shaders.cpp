#include "devices/vulkan/driver/shaders.h"

#include <algorithm>
#include <string>

#include "base/fail.h"

namespace nybble::vulkan {
namespace {

struct Shader {
  std::string_view name;
  std::span<const uint32_t> code;
};

#include <shaders.inc>

std::string digest_of_all() {
  size_t digest = 0;
  for (const Shader& shader : kShaders)
    digest = digest * 31 + std::hash<std::string_view>()(
                               {reinterpret_cast<const char*>(shader.code.data()), shader.code.size_bytes()});
  return fmt::format("{:016x}\n", digest);
}

}  // namespace

std::span<const uint32_t> shader_code(std::string_view name) {
  const Shader* shader = std::ranges::find(kShaders, name, &Shader::name);
  require(shader != std::end(kShaders), "there is no shader named {}", name);
  return shader->code;
}

std::string_view shaders_digest() {
  static const std::string kDigest = digest_of_all();
  return kDigest;
}

}  // namespace nybble::vulkan
