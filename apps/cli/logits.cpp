#include <algorithm>

#include "cli/commands.h"
#include "cli/model_flags.h"
#include "files/npy.h"

namespace nybble::cli {
namespace {

struct LogitsFlags {
  ModelFlags model;
  std::vector<Token> tokens;
  std::string out;
};

void write_logits(LogitsFlags options) {
  ModelOptions& loading = options.model.options;
  if (loading.context == 0) loading.context = std::ssize(options.tokens);
  const Model model = options.model.load();
  NpyWriter writer(options.out, {std::ssize(options.tokens), model.info().vocabulary});
  Sequence sequence = model.start();
  const size_t step = loading.step_tokens > 0 ? model.info().step_tokens : model.info().logit_rows;
  for (std::span<const Token> rest = options.tokens; !rest.empty();) {
    const size_t count = std::min(step, rest.size());
    writer.write(model.step({{sequence, rest.first(count), count}}).values);
    rest = rest.subspan(count);
  }
  writer.commit();
}

}  // namespace

Command logits_command() {
  const auto options = std::make_shared<LogitsFlags>();
  return {
      .name = "logits",
      .summary = "Save the logits that follow each of some tokens",
      .flags = options->model.flags({{"--tokens", &options->tokens, "Token ids, as 1,2,3", true, 0},
                                     {"-o,--out", &options->out, "The .npy file: float32 [tokens, vocabulary]", true}}),
      .run = [options] { write_logits(*options); },
  };
}

}  // namespace nybble::cli
