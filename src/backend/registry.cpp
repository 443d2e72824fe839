#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "backend/driver.h"

namespace nybble {
namespace {

struct Kind {
  std::string_view name;
  const Driver* (*built_in)() = nullptr;
};

// The best comes first.
constexpr std::array kKinds = {
    Kind{"cuda"},
    Kind{"vulkan"},
    Kind{"cpu", cpu_driver},
    Kind{"reference", reference_driver},
};

/// Loads a module, which then stays loaded. Throws if it cannot.
const Driver* load_module(std::string_view kind) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&list_devices), &library);
  const auto path = std::filesystem::path(library.dli_fname).replace_filename(fmt::format("libnybble-{}.so", kind));
  require(std::filesystem::exists(path), "this build has no {} module; install its toolkit and build again", kind);
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "nybble_driver") : nullptr;
  if (entry == nullptr) fail("its module does not load: {}", dlerror());
  return reinterpret_cast<const Driver* (*)()>(entry)();
}

const Driver& driver(const Kind& kind) {
  return *(kind.built_in != nullptr ? kind.built_in() : load_module(kind.name));
}

std::vector<DeviceInfo> devices_of(const Kind& kind) {
  try {
    return driver(kind).list();
  } catch (const Error& error) {
    return {{.name = std::string(kind.name), .is_gpu = kind.built_in == nullptr, .problem = error.what()}};
  }
}

std::shared_ptr<Backend> open_named(const Kind& kind, const std::string& name, const DeviceOptions& options) {
  const std::vector<DeviceInfo> devices = devices_of(kind);
  auto chosen = std::ranges::find_if(devices, [&](const DeviceInfo& device) {
    return device.name == name || device.name == kind.name || (name == kind.name && device.problem.empty());
  });
  if (chosen == devices.end() && name == kind.name) chosen = devices.begin();
  require(chosen != devices.end() && (chosen->name.starts_with(name) || !chosen->problem.empty()),
          "there is no device {}; the last of its kind is {}", name, devices.back().name);
  require(chosen->problem.empty(), "the device {} cannot be used: {}", name, chosen->problem);
  return driver(kind).open(*chosen, options);
}

/// The description of the device says which GPUs before it were there but could not be used.
std::shared_ptr<Backend> open_best(const DeviceOptions& options) {
  std::string passed_over;
  for (const Kind& kind : kKinds) {
    for (DeviceInfo device : devices_of(kind)) {
      if (device.description.empty() || is_only_by_name(device)) continue;
      try {
        require(device.problem.empty(), "{}", device.problem);
        device.description += passed_over;
        return driver(kind).open(device, options);
      } catch (const Error& error) {
        if (!device.is_gpu) throw;
        passed_over += fmt::format(" (not {}: {})", device.name, error.what());
      }
    }
  }
  fail("no device can be used");
}

}  // namespace

bool is_only_by_name(const DeviceInfo& device) { return std::ranges::count(device.features, kOnlyByName) > 0; }

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> all;
  for (const Kind& kind : kKinds) std::ranges::move(devices_of(kind), std::back_inserter(all));
  std::stable_partition(all.begin(), all.end() - 1, std::not_fn(is_only_by_name));  // The reference stays last.
  return all;
}

std::shared_ptr<Backend> open_backend(std::string_view name, const DeviceOptions& options) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (lower == "auto") return open_best(options);
  std::string choices = "auto";
  for (const Kind& kind : kKinds) {
    if (lower.substr(0, lower.find(':')) == kind.name) return open_named(kind, lower, options);
    choices.append(", ").append(kind.name);
  }
  fail("there is no device named '{}'; choose one of {}", name, choices);
}

}  // namespace nybble
