#include "cli/fetch.h"

#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress_bar.h"
#include "hub/hub.h"

namespace nybble::cli {

std::filesystem::path fetch_model(const std::string& model, bool tokenizer_only) {
  ProgressBar bar;
  return resolve_model(model, {.tokenizer_only = tokenizer_only, .progress = bar.callback(), .log = write_note});
}

Command fetch_command() {
  struct Options {
    std::string model;
    bool tokenizer_only = false;
  };
  const auto options = std::make_shared<Options>();
  return {
      .name = "fetch",
      .summary = "Download a model from Hugging Face, and print where it is",
      .flags =
          {{.names = "MODEL", .target = &options->model, .help = "owner/name, or owner/name:Q4_K_M", .required = true},
           {"--tokenizer-only", &options->tokenizer_only, "Leave out safetensors weights"}},
      .run = [options] { print("{}\n", fetch_model(options->model, options->tokenizer_only).native()); },
  };
}

}  // namespace nybble::cli
