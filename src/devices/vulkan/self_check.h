#pragma once

#include "devices/vulkan/driver/adapter.h"

namespace nybble::vulkan {

/// What the self-check found wrong with this device, this driver and these shaders: nothing if it has never run, and an
/// empty text if they passed.
std::optional<std::string> remembered_problem(const Adapter& adapter);

/// Runs one of each kind of kernel on the device and on the reference, and remembers the answer. It opens the device
/// by its name.
std::string run_self_check(const Adapter& adapter);

}  // namespace nybble::vulkan
