#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "nybble/device.h"

namespace nybble::cli {
namespace {

void print_json(const std::vector<DeviceInfo>& devices) {
  auto all = nlohmann::ordered_json::array();
  for (const DeviceInfo& device : devices) {
    all.push_back({{"name", device.name},
                   {"description", device.description},
                   {"is_gpu", device.is_gpu},
                   {"memory_bytes", device.memory},
                   {"features", device.features},
                   {"usable", device.problem.empty()},
                   {"problem", device.problem}});
  }
  print("{}\n", all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_listing(const std::vector<DeviceInfo>& devices) {
  for (const DeviceInfo& device : devices) {
    print("{:<12}", device.name);
    if (!device.problem.empty()) {
      print("{}{}unusable: {}\n", device.description, device.description.empty() ? "" : ", ", device.problem);
    } else if (device.features.empty()) {
      print("{}, {}\n", device.description, format_bytes(device.memory));
    } else {
      print("{}, {} ({})\n", device.description, format_bytes(device.memory), fmt::join(device.features, ", "));
    }
  }
}

}  // namespace

Command devices_command() {
  const auto json = std::make_shared<bool>();
  return {
      .name = "devices",
      .summary = "List the devices, the best first, and why any cannot be used",
      .flags = {{"--json", json.get(), "Print an array of objects"}},
      .run = [json] { (*json ? print_json : print_listing)(list_devices()); },
  };
}

}  // namespace nybble::cli
