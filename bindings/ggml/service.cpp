#include "service.h"

#include <cstdlib>

#include "backend/driver.h"
#include "compiler/schedule.h"
#include "runner.h"
#include "transfers.h"
#include "translator.h"

namespace nybble::ggml {
namespace {

constexpr size_t kMostVerdicts = 1 << 14;

/// Translates a node by itself, and asks the device for its kernels.
bool can_run(const Device& device, const ggml_tensor& node) {
  try {
    Storage storage(device);
    Translator translator(storage);
    translator.add(node);
    translator.store(node);
    schedule(Graph(translator.effects()), *device.backend(), false);
    return true;
  } catch (const Error& error) {
    log(GGML_LOG_LEVEL_DEBUG, fmt::format("declined {}: {}", ggml_op_desc(&node), error.what()));
    return false;
  }
}

}  // namespace

struct Service::State {
  struct Allocation {
    Buffer buffer;
    size_t bytes;
  };

  /// A device's threads are fixed when it is opened, so each number of them that the host asks for has its own.
  struct Crew {
    Crew(std::string_view name, Device opened, Weights& weights)
        : device(std::move(opened)), runner(name, device, weights) {}
    Device device;
    Runner runner;
  };

  explicit State(const std::string& name) : device(name) {}

  Runner& runner(std::string_view name, int threads) {
    if (device.info().is_gpu) threads = 0;
    std::unique_ptr<Crew>& crew = crews[threads];
    if (!crew)
      crew = std::make_unique<Crew>(name, threads > 0 ? Device(device.info().name, {threads}) : device, weights);
    return crew->runner;
  }

  Device device;
  Transfers transfers{device.backend()};
  Weights weights{device};
  std::map<void*, Allocation> allocations;
  std::map<int, std::unique_ptr<Crew>> crews;
  std::unordered_map<std::string, bool> verdicts;
};

Service::Service(std::string name, DeviceInfo info)
    : name_(std::move(name)),
      info_(std::move(info)),
      description_(fmt::format("{} ({})", info_.description, info_.name)) {}

Service::~Service() = default;

template <class Action>
bool Service::attempt(const Action& action) noexcept {
  return succeeds([&] {
    const std::scoped_lock lock(mutex_);
    if (!state_) state_ = std::make_unique<State>(info_.name);
    action(*state_);
  });
}

template <class Action>
void Service::attempt_or_fail_later(const Action& action) noexcept {
  if (!attempt(action)) attempt([&](State& /*state*/) { has_failed_ = true; });
}

size_t Service::free_bytes() noexcept {
  size_t bytes = 0;
  attempt([&](State& state) { bytes = state.device.free_bytes(); });
  return bytes;
}

std::byte* Service::allocate(size_t bytes, bool on_host) noexcept {
  std::byte* memory = nullptr;
  attempt([&](State& state) {
    const Buffer buffer =
        state.device.backend()->allocate(static_cast<int64_t>(bytes), on_host ? Use::kStaging : Use::kWeights);
    state.allocations[buffer.get()] = {buffer, bytes};
    memory = buffer.get();
  });
  return memory;
}

void Service::release(void* memory) noexcept {
  attempt([&](State& state) {
    const auto entry = state.allocations.extract(memory);
    state.weights.forget({entry.mapped().buffer.get(), entry.mapped().bytes});
    if (state.allocations.empty()) state.crews.clear();  // With their workspaces.
  });
}

size_t Service::room_for(const ggml_tensor& tensor) noexcept {
  size_t bytes = ggml_nbytes(&tensor);
  attempt([&](State& state) { bytes = packed_room(*state.device.backend(), tensor).value_or(bytes); });
  return bytes;
}

void Service::write(const ggml_tensor& tensor, size_t offset, std::span<const std::byte> from) noexcept {
  attempt_or_fail_later([&](State& state) {
    // A quantized weight is nearly always for products, and repacking it on the way in saves a second pass.
    const bool is_whole_weight =
        ggml_backend_buffer_get_usage(root_of(tensor).buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS &&
        ggml_is_quantized(tensor.type) && from.size() == ggml_nbytes(&tensor);
    if (is_whole_weight && packed_room(*state.device.backend(), tensor) && state.weights.pack(tensor, from)) return;
    state.weights.restore({address_of(tensor) + offset, from.size()});
    state.transfers.write(address_of(tensor) + offset, from);
  });
}

void Service::fill(std::span<std::byte> memory, uint8_t value) noexcept {
  attempt_or_fail_later([&](State& state) {
    state.weights.restore(memory);
    state.transfers.fill(memory, std::byte{value});
  });
}

void Service::start_read(const ggml_tensor& tensor, size_t offset, std::span<std::byte> to) noexcept {
  attempt_or_fail_later([&](State& state) {
    state.weights.restore({address_of(tensor) + offset, to.size()});
    state.transfers.start_read(to, address_of(tensor) + offset);
  });
}

bool Service::supports(const ggml_tensor& node) noexcept {
  bool is_supported = computes_nothing(node);
  if (is_supported) return true;
  // The host asks about every node of every graph, several times, and most layers are alike.
  attempt([&](State& state) {
    if (state.verdicts.size() > kMostVerdicts) state.verdicts.clear();
    const auto [verdict, is_new] = state.verdicts.try_emplace(kind_of(node));
    if (is_new) verdict->second = can_run(state.device, node);
    is_supported = verdict->second;
  });
  return is_supported;
}

bool Service::start(const HostGraph& graph, int threads) noexcept {
  return attempt([&](State& state) {
    require(!std::exchange(has_failed_, false), "{} cannot run this graph, because earlier work failed", name_);
    state.transfers.expect_work();
    state.runner(name_, threads).run(graph);
  });
}

void Service::finish() noexcept {
  attempt_or_fail_later([](State& state) { state.transfers.finish(); });
}

std::span<const std::unique_ptr<Service>> services() {
  // Never destroyed: the host frees buffers from its own destructors, and a GPU's driver may be gone by then.
  static const auto& all = *[] {
    auto found = std::make_unique<std::vector<std::unique_ptr<Service>>>();
    const auto kind = [](const DeviceInfo& device) { return device.name.substr(0, device.name.find(':')); };
    const char* named = std::getenv("NYBBLE_DEVICE");
    for (const DeviceInfo& device : list_devices()) {
      if (!device.problem.empty()) log(GGML_LOG_LEVEL_DEBUG, fmt::format("no {}: {}", device.name, device.problem));
      if (!device.problem.empty() || device.name == "reference") continue;
      // A GPU of a second kind is the same card again, and hosts would spread a model over both.
      const bool is_first_kind = found->empty() || kind(found->front()->info()) == kind(device);
      const bool is_offered = named != nullptr ? device.name == named || kind(device) == named
                                               : !device.is_gpu || (is_first_kind && !is_only_by_name(device));
      if (is_offered) found->push_back(std::make_unique<Service>(fmt::format("Nybble{}", found->size()), device));
    }
    if (named != nullptr && found->empty())
      log(GGML_LOG_LEVEL_ERROR, fmt::format("NYBBLE_DEVICE is '{}', but no such device can be used", named));
    return found.release();
  }();
  return all;
}

}  // namespace nybble::ggml
