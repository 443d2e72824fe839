#include "engine/speech/speech_model.h"

#include "engine/weight_loader.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

Whisper load_whisper(const Checkpoint& checkpoint, const Device& device, const ModelOptions& options) {
  const Settings settings(checkpoint.metadata);
  require(is_speech_model(checkpoint), "{} is a {} model, which takes no sound; use one such as openai/whisper-base",
          checkpoint.name(), settings.architecture());
  WeightLoader weights(checkpoint, device);
  Whisper network(settings, weights);
  weights.fill(options.threads, options.progress);
  return network;
}

}  // namespace

bool is_speech_model(const Checkpoint& checkpoint) {
  return checkpoint.metadata.get<std::string>("general.architecture", "") == Whisper::kArchitecture;
}

SpeechModel::SpeechModel(const Checkpoint& checkpoint, const ModelOptions& options)
    : device(options.device, {options.threads, options.gpu_memory}),
      cache_types(options.cache),
      network(load_whisper(checkpoint, device, options)),
      tokenizer(read_vocabulary(checkpoint.metadata)),
      tokens(with_context(checkpoint.name(), [&] { return SpeechTokens(tokenizer); })),
      spectrogram(device.info().name == "cpu" ? device : Device("cpu", {options.threads}), network.bands()) {
  require(std::ssize(tokenizer) == network.dimensions().vocabulary, "{}: it has {} tokens, but weights for {}",
          checkpoint.name(), tokenizer.size(), network.dimensions().vocabulary);
}

}  // namespace nybble
