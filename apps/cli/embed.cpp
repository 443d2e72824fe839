#include "nybble/embed.h"

#include <fmt/format.h>

#include <sstream>

#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/text_input.h"
#include "engine/checkpoint/checkpoint.h"
#include "files/npy.h"

namespace nybble::cli {
namespace {

struct EmbedFlags {
  ModelFlags model;
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::string> out;
  bool no_normalize = false;
  bool truncate = false;
};

std::vector<std::string> lines_to_embed(const EmbedFlags& options) {
  if (options.prompt.has_value() == options.file.has_value())
    throw UsageError("give either --file or -p, not both or neither");
  std::istringstream text(options.file ? read_text(*options.file) : *options.prompt);
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  require(!lines.empty(), "{} is empty; give a text on each line", options.file.value_or("the prompt"));
  return lines;
}

void embed_lines(const EmbedFlags& options) {
  const std::vector<std::string> lines = lines_to_embed(options);
  const Model model = options.model.load(options.model.open());
  const Stopwatch stopwatch;
  const std::vector<float> vectors =
      embed(model, lines, {.normalize = !options.no_normalize, .truncate = options.truncate});
  note("{} texts, {:.1f} texts/s; on {}", lines.size(), lines.size() / stopwatch.seconds(), model.info().device.name);
  const int width = model.info().embedding;
  if (!options.out) {
    for (size_t line = 0; line < lines.size(); ++line)
      write_output(fmt::format("[{}]\n", fmt::join(std::span(vectors).subspan(line * width, width), ", ")));
    return;
  }
  NpyWriter writer(*options.out, {std::ssize(lines), width});
  writer.write(vectors);
  writer.commit();
}

}  // namespace

Command embed_command() {
  const auto options = std::make_shared<EmbedFlags>();
  return {
      .name = "embed",
      .summary = "Print a vector for each line of a text, as a JSON array",
      .flags = options->model.flags({
          {"-p,--prompt", &options->prompt, "The text"},
          {"-f,--file", &options->file, "A file that holds the text, or - for standard input"},
          {"-o,--out", &options->out, "Write a .npy file instead: float32 [lines, width]"},
          {"--no-normalize", &options->no_normalize, "Do not scale each vector to the length 1"},
          {"--truncate", &options->truncate, "Cut lines that are longer than the context"},
      }),
      .run = [options] { embed_lines(*options); },
  };
}

}  // namespace nybble::cli
