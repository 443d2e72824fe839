// A device that takes every step and runs none. In the place of a GPU's module, it shows which fusions a program's
// graphs offer, on a machine that has no GPU.
#include "backend/driver.h"
#include "backend/host_memory.h"

namespace nybble {
namespace {

class Idle final : public Backend {
 public:
  using Backend::Backend;

  std::optional<Kernel> lower(const Step& /*step*/) override {
    return Kernel{[](const Memory& /*memory*/, std::byte* /*scratch*/) {}};
  }
  std::optional<int64_t> packed_bytes(Type type, const Shape& shape) const override {
    return is_quantized(type) ? std::optional(byte_size(type, shape.elements())) : std::nullopt;
  }
};

std::vector<DeviceInfo> list() { return {{.name = "cuda", .description = "idle", .memory = total_host_memory()}}; }

std::shared_ptr<Backend> open(const DeviceInfo& device, const DeviceOptions& options) {
  return std::make_shared<Idle>(device, options);
}

}  // namespace
}  // namespace nybble

extern "C" const nybble::Driver* nybble_driver() {
  static constexpr nybble::Driver kDriver{nybble::list, nybble::open};
  return &kDriver;
}
