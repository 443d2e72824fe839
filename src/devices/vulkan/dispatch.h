// All that passes between the kernels, which choose what to run, and the driver, which runs it. Neither half includes
// the other, and nothing here belongs to Vulkan.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::vulkan {

/// What kernels are chosen by.
struct Capabilities {
  int most_threads = 256;       ///< In a workgroup.
  int shared_bytes = 32 << 10;  ///< Of a workgroup.
  int subgroup_size = 32;
  int processors = 32;            ///< Multiprocessors or compute units; a guess unless the driver says.
  int matrix_size = 0;            ///< The side of square cooperative matrices of F16 with F32 sums, or zero.
  bool integer_dot = false;       ///< Whether one instruction multiplies and adds four pairs of bytes.
  bool has_device_fences = true;  ///< Whether one workgroup can hand memory over to another.
  bool is_software = false;
};

/// A shader, made ready for one use.
struct Variant {
  std::string_view shader;
  std::vector<uint32_t> constants;  ///< By their ids. The first is the number of threads in a workgroup.
  int subgroup_size = 0;            ///< If not zero, subgroups must be full and of this size.

  auto operator<=>(const Variant&) const = default;
};

/// Every device that is accepted can pass a shader this many bytes.
inline constexpr size_t kMostArgumentBytes = 256;

struct Dispatch {
  Variant variant;
  std::vector<std::byte> job;  ///< The shader's arguments: a struct of shaders/jobs.h.
  int64_t groups = 0;
  bool waits = false;  ///< Whether all before it must finish first.
  int64_t work = 0;    ///< About how many bytes could be moved in the time that it takes.
  std::string label;   ///< For debuggers and profilers.
};

}  // namespace nybble::vulkan
