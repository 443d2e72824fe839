#include <map>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "engine/checkpoint/quantized.h"

namespace nybble::cli {
namespace {

struct QuantizeFlags {
  std::string input;
  std::string output;
  std::string mix;
  bool pure = false;
  std::optional<std::string> importance;
  int threads = 0;
};

std::string summary(const Checkpoint& checkpoint) {
  std::map<std::string_view, int> counts;
  for (const CheckpointTensor& tensor : checkpoint.tensors) ++counts[name(tensor.type)];
  std::string text = fmt::format("{} of tensors at {:.2f} bits a weight", format_bytes(checkpoint.bytes()),
                                 8.0 * checkpoint.bytes() / std::max<int64_t>(1, checkpoint.parameters()));
  const char* separator = ": ";
  for (const auto& [type, count] : counts)
    text += fmt::format("{}{} in {}", std::exchange(separator, ", "), count, type);
  return text;
}

void quantize(const QuantizeFlags& options) {
  ProgressBar bar;
  std::shared_ptr<const ImportanceFile> importance;
  if (options.importance) importance = std::make_shared<ImportanceFile>(read_importance_file(*options.importance));
  const Checkpoint input = open_checkpoint(options.input, write_note, bar.callback());
  require(!input.tensors.empty(), "{}: it has no tensors to quantize", input.name());
  const Checkpoint output = quantized(input, formats::Mix(options.mix, options.pure), importance, write_note);
  save_checkpoint(output, options.output, options.threads, bar.callback());
  // The model may have gone to standard output, so this is a note.
  note("{}: {}", options.output, summary(output));
}

}  // namespace

Command quantize_command() {
  const auto options = std::make_shared<QuantizeFlags>();
  return {
      .name = "quantize",
      .summary = "Write a model as a GGUF file in another format",
      .flags = {{"IN", &options->input, "A GGUF file, a folder with safetensors, or a Hugging Face id", true},
                {"OUT", &options->output, "The GGUF file to write", true},
                {"TYPE", mix_parser(&options->mix), "A mix such as Q4_K_M, or a format such as Q8_0 or F16", true},
                {"--pure", &options->pure, "Give every matrix the same format, where its rows allow"},
                {"--imatrix", &options->importance, "An importance matrix from llama-imatrix, GGUF or .dat"},
                threads_flag(&options->threads)},
      .run = [options] { quantize(*options); },
  };
}

}  // namespace nybble::cli
