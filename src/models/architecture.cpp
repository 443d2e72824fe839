#include "models/architecture.h"

#include <array>

#include "base/named.h"

namespace nybble {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<Architecture> (*load)(const Settings&, Weights&);
};

constexpr std::array kArchitectures = {
    Entry{"gpt2", load_gpt2},   Entry{"llama", load_llama},    Entry{"qwen2", load_qwen2},
    Entry{"qwen3", load_qwen3}, Entry{"qwen3moe", load_qwen3},
};

}  // namespace

std::unique_ptr<Architecture> load_architecture(const Settings& settings, Weights& weights) {
  const Entry& entry = find_named(kArchitectures, settings.architecture(), settings.source() + ": the architecture",
                                  kOtherArchitectures);
  return entry.load(settings, weights);
}

}  // namespace nybble
