#include "models/architecture.h"

#include <array>

#include "base/named.h"

namespace nybble {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<Architecture> (*load)(const Settings&, Weights&);
};

// Phi-3 is Qwen2 with stacked matrices.
constexpr auto kArchitectures = std::to_array<Entry>({
    {"bert", load_bert},
    {"gemma3", load_gemma3},
    {"gemma4", load_gemma4},
    {"gpt-oss", load_gpt_oss},
    {"gpt2", load_gpt2},
    {"llama", load_llama},
    {"mamba2", load_mamba2},
    {"phi3", load_qwen2},
    {"qwen2", load_qwen2},
    {"qwen3", load_qwen3},
    {"qwen35", load_qwen35},
    {"qwen35moe", load_qwen35},
    {"qwen3moe", load_qwen3},
});

}  // namespace

std::unique_ptr<Architecture> load_architecture(const Settings& settings, Weights& weights) {
  require(settings.architecture() != "whisper", "{} is a speech model; use nybble transcribe", settings.source());
  const Entry& entry = find_named(kArchitectures, settings.architecture(), settings.source() + ": the architecture",
                                  kOtherArchitectures);
  return entry.load(settings, weights);
}

}  // namespace nybble
