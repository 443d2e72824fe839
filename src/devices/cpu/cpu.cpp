// The CPU device: its operations, its weights' layout, and how the registry finds it.
#include <fstream>

#include "backend/driver.h"
#include "backend/host_memory.h"
#include "devices/cpu/limits.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/packing.h"
#include "graph/ops/attention.h"
#include "graph/ops/expert_product.h"
#include "graph/ops/generate.h"
#include "graph/ops/interpolate.h"
#include "graph/ops/map.h"
#include "graph/ops/mixture.h"
#include "graph/ops/norm.h"
#include "graph/ops/product.h"
#include "graph/ops/projection.h"
#include "graph/ops/rearrange.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/reduce.h"
#include "graph/ops/rope.h"
#include "graph/ops/rows.h"
#include "graph/ops/softmax.h"
#include "graph/ops/solve_triangular.h"
#include "graph/ops/sort.h"
#include "graph/ops/stencil.h"

namespace nybble {
namespace {

class Cpu final : public Backend {
 public:
  Cpu(const DeviceInfo& device, const DeviceOptions& options)
      : Backend(device, options), machine_(cpu::chosen_isa(), options.threads) {}

  std::optional<Kernel> lower(const Step& step) override {
    if (const auto* projection = step.operation.as<Projection>();
        projection != nullptr && std::ranges::any_of(projection->branches, &Projection::Branch::has_wide_stages))
      return std::nullopt;
    if (const auto* mixture = step.operation.as<Mixture>();
        mixture != nullptr && (mixture->router || mixture->gate.type() != mixture->up.type()))
      return std::nullopt;
    return lower_one_of<  //
        Attention,        //
        ExpertProduct,    //
        Fold,             //
        Generate,         //
        GetRows,          //
        Interpolate,      //
        Map,              //
        Mixture,          //
        Norm,             //
        Product,          //
        Projection,       //
        Rearrange,        //
        Recurrence,       //
        Reduce,           //
        Rope,             //
        Scan,             //
        SetRows,          //
        Softmax,          //
        SolveTriangular,  //
        Sort,             //
        Stencil           //
        >(step, [&](const auto& op) { return cpu::lower(machine_, op, step); });
  }

  Limits measure_limits() override {
    constexpr int64_t kBytes = 512 << 20;
    const double read_rate = measure_read_rate(machine_, {allocate(kBytes, Use::kWeights).get(), kBytes});
    return {std::max(read_rate, Backend::measure_limits().bandwidth), measure_arithmetic(machine_)};
  }

  std::optional<int64_t> packed_bytes(Type type, const Shape& shape) const override {
    return cpu::Packing(machine_, type, shape[-1]).bytes(shape);
  }
  void pack(const Operand& weight, int64_t first_row, std::span<const std::byte> rows) override {
    cpu::pack_rows(machine_, weight, first_row, rows);
  }
  void unpack(const Operand& weight, std::span<std::byte> rows) override { cpu::unpack_rows(machine_, weight, rows); }

 private:
  std::byte* acquire(int64_t bytes, Use use) override { return map_pages(bytes, use != Use::kZeros); }

  cpu::Machine machine_;
};

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return "processor";
}

std::vector<DeviceInfo> list() {
  return {{.name = "cpu",
           .description = fmt::format("{}, {} cores", processor_name(), available_cores()),
           .memory = total_host_memory(),
           .features = {std::string(name(cpu::chosen_isa()))}}};
}

std::shared_ptr<Backend> open(const DeviceInfo& device, const DeviceOptions& options) {
  return std::make_shared<Cpu>(device, options);
}

}  // namespace

const Driver* cpu_driver() {
  static constexpr Driver kDriver{list, open};
  return &kDriver;
}

}  // namespace nybble
