// The device that runs each operation's float64 definition: slow, plain, and what every other device is held to.
#include "backend/driver.h"
#include "backend/host_memory.h"

namespace nybble {
namespace {

class Reference final : public Backend {
 public:
  using Backend::Backend;

  std::optional<Kernel> lower(const Step& step) override {
    if (!step.operation.is_defined()) return std::nullopt;
    return Kernel{[step](const Memory& memory, std::byte* /*scratch*/) {
      step.operation.define(memory, memory[step.results[0]]);
    }};
  }
};

std::vector<DeviceInfo> list() {
  return {
      {.name = "reference", .description = "plain float64 definitions, for checking", .memory = total_host_memory()}};
}

std::shared_ptr<Backend> open(const DeviceInfo& device, const DeviceOptions& options) {
  return std::make_shared<Reference>(device, options);
}

}  // namespace

const Driver* reference_driver() {
  static constexpr Driver kDriver{list, open};
  return &kDriver;
}

}  // namespace nybble
