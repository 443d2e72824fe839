// How the registry finds devices.
#pragma once

#include "backend/backend.h"

namespace nybble {

/// One kind of device. A module libnybble-KIND.so beside the library exports `const Driver* nybble_driver()`.
struct Driver {
  /// If none of them can be used, one entry that says why.
  std::vector<DeviceInfo> (*list)();
  std::shared_ptr<Backend> (*open)(const DeviceInfo& device, const DeviceOptions& options);
};

/// The feature of a GPU that `auto` passes over, since the CPU may well be faster.
inline constexpr std::string_view kOnlyByName = "only by name";
bool is_only_by_name(const DeviceInfo& device);

// The drivers that are part of the library.
const Driver* cpu_driver();
const Driver* reference_driver();

std::shared_ptr<Backend> open_backend(std::string_view name, const DeviceOptions& options);

}  // namespace nybble
