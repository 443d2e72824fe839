#include "models/architecture.h"

#include <array>

namespace nybble {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<Architecture> (*load)(const Settings&, Weights&);
};

constexpr std::array kArchitectures = {
    Entry{"gpt2", load_gpt2},
    Entry{"llama", load_llama},
};

}  // namespace

std::unique_ptr<Architecture> load_architecture(const Settings& settings, Weights& weights) {
  std::string choices;
  for (const auto& [name, load] : kArchitectures) {
    if (name == settings.architecture()) return load(settings, weights);
    choices.append(choices.empty() ? "" : ", ").append(name);
  }
  fail("{}: the architecture '{}' is not supported; these are: {}", settings.source(), settings.architecture(),
       choices);
}

}  // namespace nybble
