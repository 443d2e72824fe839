// ggml's interface for back ends. Slots are named and never counted, so that this compiles with any version's headers.
#include "tables.h"

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <deque>

#include "graph/memory.h"
#include "service.h"

namespace nybble::ggml {
namespace {

/// What the host holds for one device.
struct Handles {
  Service* service = nullptr;
  std::string pinned_name;
  ggml_backend_device device{};
  ggml_backend_buffer_type on_device{};
  ggml_backend_buffer_type pinned{};
};

/// One of the host's contexts. They share their device, and take turns.
struct Stream {
  ggml_backend backend{};
  int threads = 0;
};

Handles& handles(ggml_backend_dev_t device) { return *static_cast<Handles*>(device->context); }
Service& service(ggml_backend_dev_t device) { return *handles(device).service; }
Service& service(ggml_backend_buffer_type_t type) { return service(type->device); }
Service& service(ggml_backend_buffer_t buffer) { return service(buffer->buft); }
Service& service(ggml_backend_t backend) { return service(backend->device); }
Stream& stream(ggml_backend_t backend) { return *static_cast<Stream*>(backend->context); }

template <class Owner>
void write(Owner owner, ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
  service(owner).write(*tensor, offset, {static_cast<const std::byte*>(data), size});
}

template <class Owner>
void start_read(Owner owner, const ggml_tensor* tensor, void* data, size_t offset, size_t size) {
  service(owner).start_read(*tensor, offset, {static_cast<std::byte*>(data), size});
}

void free_buffer(ggml_backend_buffer_t buffer) { service(buffer).release(buffer->context); }

constexpr ggml_backend_buffer_i kBuffer{
    .free_buffer = free_buffer,
    .get_base = [](ggml_backend_buffer_t buffer) { return buffer->context; },
    .memset_tensor = [](ggml_backend_buffer_t buffer, ggml_tensor* tensor, uint8_t value, size_t offset,
                        size_t size) { service(buffer).fill({address_of(*tensor) + offset, size}, value); },
    .set_tensor = write,
    .get_tensor =
        [](ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, size_t offset, size_t size) {
          start_read(buffer, tensor, data, offset, size);
          service(buffer).finish();
        },
    .clear =
        [](ggml_backend_buffer_t buffer, uint8_t value) {
          service(buffer).fill({static_cast<std::byte*>(buffer->context), buffer->size}, value);
        },
};

size_t alignment(ggml_backend_buffer_type_t /*type*/) { return Memory::kAlignment; }

constexpr ggml_backend_buffer_type_i kOnDevice{
    .get_name = [](ggml_backend_buffer_type_t type) { return service(type).name().c_str(); },
    .alloc_buffer =
        [](ggml_backend_buffer_type_t type, size_t size) {
          std::byte* memory = service(type).allocate(size, false);
          return memory != nullptr ? ggml_backend_buffer_init(type, kBuffer, memory, size) : nullptr;
        },
    .get_alignment = alignment,
    .get_alloc_size = [](ggml_backend_buffer_type_t type,
                         const ggml_tensor* tensor) { return service(type).room_for(*tensor); },
};

ggml_backend_buffer_t allocate_pinned(ggml_backend_buffer_type_t type, size_t size) {
  std::byte* memory = service(type).allocate(size, true);
  if (memory == nullptr) return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
  ggml_backend_buffer_t buffer = ggml_backend_cpu_buffer_from_ptr(memory, size);
  buffer->buft = type;
  buffer->iface.free_buffer = free_buffer;
  return buffer;
}

constexpr ggml_backend_buffer_type_i kPinned{
    .get_name = [](ggml_backend_buffer_type_t type) { return handles(type->device).pinned_name.c_str(); },
    .alloc_buffer = allocate_pinned,
    .get_alignment = alignment,
    .is_host = [](ggml_backend_buffer_type_t /*type*/) { return true; },
};

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
  const auto uses = [graph](const ggml_tensor& tensor) {
    const ggml_hash_set& known = graph->visited_hash_set;
    if (graph->use_counts == nullptr || known.size == 0) return -1;
    const size_t slot = ggml_hash_find(&known, &tensor);
    return slot != GGML_HASHSET_FULL && ggml_bitset_get(known.used, slot) ? graph->use_counts[slot] : -1;
  };
  const HostGraph whole{{graph->nodes, static_cast<size_t>(graph->n_nodes)}, graph->uid, uses};
  return service(backend).start(whole, stream(backend).threads) ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

constexpr ggml_backend_i kBackend{
    .get_name = [](ggml_backend_t backend) { return service(backend).name().c_str(); },
    .free = [](ggml_backend_t backend) { std::default_delete<Stream>()(&stream(backend)); },
    .set_tensor_async = write,
    .get_tensor_async = start_read,
    .synchronize = [](ggml_backend_t backend) { service(backend).finish(); },
    .graph_compute = compute,
};

ggml_backend_t open_stream(ggml_backend_dev_t device, const char* /*parameters*/) {
  static ggml_guid guid = {0x6e, 0x79, 0x62, 0x62, 0x6c, 0x65, 0x41, 0xd3,
                           0x9c, 0x57, 0x0b, 0xe8, 0x24, 0x7a, 0xf1, 0x35};
  ggml_backend_t backend = nullptr;
  succeeds([&] {
    auto opened = std::make_unique<Stream>();
    opened->backend = {.guid = &guid, .iface = kBackend, .device = device, .context = opened.get()};
    backend = &opened.release()->backend;
  });
  return backend;
}

// Hosts hand their weights and caches only to GPUs. They take an integrated one if there is no other, or if told to.
enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
  return service(device).info().is_gpu ? GGML_BACKEND_DEVICE_TYPE_GPU : GGML_BACKEND_DEVICE_TYPE_IGPU;
}

template <class Properties>
void describe(ggml_backend_dev_t device, Properties* properties) {
  Service& own = service(device);
  *properties = {.name = own.name().c_str(),
                 .description = own.description().c_str(),
                 .memory_free = own.free_bytes(),
                 .memory_total = static_cast<size_t>(own.info().memory),
                 .type = device_type(device),
                 .caps = {.async = true, .host_buffer = own.info().is_gpu}};
  if constexpr (requires { properties->caps.mmap_support; }) properties->caps.mmap_support = true;
}

constexpr ggml_backend_device_i kDevice{
    .get_name = [](ggml_backend_dev_t device) { return service(device).name().c_str(); },
    .get_description = [](ggml_backend_dev_t device) { return service(device).description().c_str(); },
    .get_memory =
        [](ggml_backend_dev_t device, size_t* unused, size_t* total) {
          *unused = service(device).free_bytes();
          *total = service(device).info().memory;
        },
    .get_type = device_type,
    .get_props = describe,
    .init_backend = open_stream,
    .get_buffer_type = [](ggml_backend_dev_t device) { return &handles(device).on_device; },
    .get_host_buffer_type =
        [](ggml_backend_dev_t device) { return service(device).info().is_gpu ? &handles(device).pinned : nullptr; },
    .supports_op = [](ggml_backend_dev_t device, const ggml_tensor* node) { return service(device).supports(*node); },
    .supports_buft = [](ggml_backend_dev_t device,
                        ggml_backend_buffer_type_t type) { return type == &handles(device).on_device; },
};

void set_threads(ggml_backend_t backend, int threads) { stream(backend).threads = threads; }

struct Registry {
  Registry();

  ggml_backend_reg registration{};
  std::deque<Handles> devices;
};

Registry& registry(ggml_backend_reg_t registration) { return *static_cast<Registry*>(registration->context); }

constexpr ggml_backend_reg_i kRegistration{
    .get_name = [](ggml_backend_reg_t /*registration*/) { return "Nybble"; },
    .get_device_count = [](ggml_backend_reg_t registration) { return registry(registration).devices.size(); },
    .get_device = [](ggml_backend_reg_t registration,
                     size_t index) { return &registry(registration).devices[index].device; },
    .get_proc_address =
        [](ggml_backend_reg_t /*registration*/, const char* name) {
          return std::string_view(name) == "ggml_backend_set_n_threads" ? reinterpret_cast<void*>(set_threads)
                                                                        : nullptr;
        },
};

Registry::Registry() : registration{.api_version = GGML_BACKEND_API_VERSION, .iface = kRegistration, .context = this} {
  for (const std::unique_ptr<Service>& offered : services()) {
    Handles& own = devices.emplace_back(Handles{offered.get(), offered->name() + "_Host"});
    own.device = {.iface = kDevice, .reg = &registration, .context = &own};
    own.on_device = {.iface = kOnDevice, .device = &own.device};
    own.pinned = {.iface = kPinned, .device = &own.device};
  }
}

ggml_backend_reg_t registration() {
  static Registry& only = *std::make_unique<Registry>().release();  // The host's destructors still use it.
  return &only.registration;
}

}  // namespace

template <>
Tables tables<NYBBLE_GGML_INDEX>() {
  return {NYBBLE_GGML_OLDEST, NYBBLE_GGML_NEWEST, registration};
}

}  // namespace nybble::ggml
