#include "cli/model_flags.h"

#include "cli/console.h"
#include "cli/progress_bar.h"
#include "engine/checkpoint/quantized.h"
#include "engine/checkpoint/synthetic.h"

namespace nybble::cli {
namespace {

// Far more than any machine has, and few enough that a slip of the hand cannot exhaust one.
constexpr int kMostThreads = 1024;

FlagParser device_parser(std::string* device) {
  return [device](const std::string& text) {
    require(text.find(',') == std::string::npos, "a model cannot be split across devices; name one, not '{}'", text);
    *device = text;
  };
}

FlagParser type_parser(const std::vector<Type*>& targets) {
  return [targets](const std::string& text) {
    for (Type* target : targets) *target = type_named(text);
  };
}

}  // namespace

FlagParser mix_parser(std::string* mix) {
  return [mix](const std::string& text) { *mix = formats::Mix(text).name(); };
}

Flag threads_flag(int* threads) {
  return {"-t,--threads", threads, "CPU threads; by default one for each core", false, 0, kMostThreads};
}

std::vector<Flag> ModelFlags::flags(std::vector<Flag> more) {
  const std::vector<Flag> own = {
      {"-m,-hf,--model", &model, "A GGUF file, a Hugging Face folder, or a Hugging Face id (owner/name[:Q4_K_M])"},
      {"--synthetic", &synthetic,
       "Random weights in place of a model, as llama-8b:Q4_K_M or qwen3-30b-a3b:Q4_K_M:layers=4"},
      {"--quantize", mix_parser(&options.quantize),
       "Convert the weights as they load, to a type or mix: F32, Q8_0, Q4_K_M"},
      {"--save", &save, "Also write the model, as it is loaded, to this GGUF file"},
      {"-dev,--device", device_parser(&options.device), "auto (the default), cpu, cuda[:N], vulkan[:N] or reference"},
      threads_flag(&options.threads),
      {"-c,--ctx-size,--context", &options.context, "The most tokens in a sequence", false, 0},
      {"-ub,--ubatch-size,--step", &options.step_tokens, "The most tokens in one step; 2048 on a GPU, 512 on the CPU",
       false, 1},
      {"--cache-type", type_parser({&options.cache.keys, &options.cache.values}),
       "How keys and values are kept: f16 (the default), f32, bf16, q8_0 or q4_0"},
      {"-ctk,--cache-type-k", type_parser({&options.cache.keys}), "The same for keys alone"},
      {"-ctv,--cache-type-v", type_parser({&options.cache.values}), "The same for values alone"},
      {"--gpu-memory", size_parser(&options.gpu_memory), "The most GPU memory to take, as 512M or 8G"},
  };
  more.insert(more.begin(), own.begin(), own.end());
  return more;
}

Checkpoint ModelFlags::open() const {
  if (model.has_value() == synthetic.has_value()) throw UsageError("give one of --model and --synthetic");
  ProgressBar bar;
  Checkpoint checkpoint =
      model ? open_checkpoint(*model, write_note, bar.callback()) : synthetic_checkpoint(*synthetic);
  if (!options.quantize.empty()) checkpoint = quantized(std::move(checkpoint), formats::Mix(options.quantize));
  if (!save) return checkpoint;
  save_checkpoint(checkpoint, *save, options.threads, bar.callback());
  return open_checkpoint(*save);
}

Model ModelFlags::load() const { return load_decoder(open()); }

Model ModelFlags::load_decoder(const Checkpoint& checkpoint) const {
  Model loaded = load(checkpoint);
  require(loaded.info().embedding == 0, "{} is an encoder, which gives no text or logits; use nybble embed",
          loaded.info().name);
  return loaded;
}

Model ModelFlags::load(const Checkpoint& checkpoint) const {
  ProgressBar bar;
  return Model(checkpoint, loading_options(bar.callback()));
}

ModelOptions ModelFlags::loading_options(Progress progress) const {
  ModelOptions chosen = options;
  chosen.quantize.clear();
  chosen.log = write_note;
  chosen.progress = std::move(progress);
  return chosen;
}

}  // namespace nybble::cli
