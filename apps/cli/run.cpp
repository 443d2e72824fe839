#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/text_input.h"
#include "nybble/generate.h"

namespace nybble::cli {
namespace {

struct RunFlags {
  ModelFlags model;
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::string> system;
  bool raw = false;
  int max_tokens = -1;
  int64_t seed = -1;
  GenerateOptions generation;
};

/// While one lives, Ctrl-C ends the reply and not the program.
class Interruption {
 public:
  Interruption() : previous_(std::signal(SIGINT, [](int) { flag() = 1; })) { flag() = 0; }
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption() { std::signal(SIGINT, previous_); }

  static bool happened() { return flag() != 0; }

 private:
  static volatile std::sig_atomic_t& flag() {
    static volatile std::sig_atomic_t value = 0;
    return value;
  }

  void (*previous_)(int);
};

/// Nothing if there is none, and so a person is to chat.
std::optional<std::string> read_prompt(const RunFlags& options) {
  if (options.prompt && options.file) throw UsageError("give --prompt or --file, not both");
  if (options.prompt) return options.prompt;
  if (!options.file && is_terminal(stdin)) return std::nullopt;
  std::string text = read_text(options.file.value_or("-"));
  // Editors and `echo` end the last line, which is no part of the prompt.
  if (text.ends_with('\n')) text.pop_back();
  require(!text.empty(), "the prompt in {} is empty; give one with --prompt, --file or a pipe",
          options.file.value_or("standard input"));
  return text;
}

GenerateOptions generation_options(const RunFlags& options) {
  GenerateOptions generation = options.generation;
  if (options.max_tokens >= 0) generation.max_tokens = options.max_tokens;
  if (options.seed >= 0) generation.sampling.seed = options.seed;
  generation.on_text = write_output;
  return generation;
}

void conclude(const Model& model, const Reply& reply) {
  print("\n");
  note("prompt: {} tokens{}, {:.1f} tokens/s; reply: {} tokens, {:.1f} tokens/s; on {}", reply.prefill.tokens,
       reply.reused_tokens > 0 ? fmt::format(" after {} cached", reply.reused_tokens) : "", reply.prefill.per_second(),
       reply.tokens.size(), reply.decode.per_second(), model.info().device.name);
  require(
      reply.ending != Ending::kContextFull,
      "the reply was cut short: {} tokens do not fit the context of {}; use a larger --context, or limit it with -n",
      int64_t{model.info().context} + 1, model.info().context);
}

using Responder = std::function<Reply(const std::string& prompt, const GenerateOptions&)>;

Responder make_responder(const Model& model, const RunFlags& options) {
  if (options.raw || !model.has_chat_template()) {
    require(!options.system, "{} has no chat template, so it cannot take --system", model.info().name);
    return std::bind_front(complete, model);
  }
  std::vector<Message> messages;
  if (options.system) messages.push_back({"system", *options.system});
  return std::bind_front(&Chat::say, std::make_shared<Chat>(model, std::move(messages)));
}

void converse(const Model& model, const Responder& respond, GenerateOptions generation) {
  note("Type a message. Ctrl-C stops a reply, and Ctrl-D leaves.");
  generation.is_cancelled = Interruption::happened;
  for (std::string line; std::cerr << "> ", std::getline(std::cin, line);) {
    if (line.empty()) continue;
    try {
      const Interruption interruption;
      conclude(model, respond(line, generation));
    } catch (const Error& error) {
      note("nybble: {}", error.what());
    }
  }
  std::cerr << '\n';
}

void run(const RunFlags& options) {
  if (options.raw && options.system) throw UsageError("--system needs the chat template, which --raw skips");
  const std::optional<std::string> prompt = read_prompt(options);
  const Model model = options.model.load();
  const Responder respond = make_responder(model, options);
  if (prompt) {
    conclude(model, respond(*prompt, generation_options(options)));
  } else {
    converse(model, respond, generation_options(options));
  }
}

}  // namespace

Command run_command() {
  const auto options = std::make_shared<RunFlags>();
  SamplingOptions& sampling = options->generation.sampling;
  return {
      .name = "run",
      .summary = "Stream a reply to a prompt, or chat on a terminal",
      .flags = options->model.flags({
          {"-p,--prompt", &options->prompt, "The prompt; without one, standard input is read"},
          {"-f,--file", &options->file, "A file that holds the prompt"},
          {"-sys,--system-prompt,--system", &options->system, "A system message"},
          {"-no-cnv,--no-conversation,--raw", &options->raw, "Continue the prompt, with no chat template"},
          {"-n,--predict,--n-predict", &options->max_tokens, "The most tokens to generate; -1 for no limit", false, -1},
          {"--temp,--temperature", &sampling.temperature, "0 always takes the likeliest token", false, 0},
          {"--top-k", &sampling.top_k, "Keep this many of the likeliest tokens; 0 keeps all", false, 0},
          {"--top-p", &sampling.top_p, "Keep the fewest tokens that have this share; 1 keeps all", false, 0, 1},
          {"--min-p", &sampling.min_p, "Drop tokens below this fraction of the best; 0 keeps all", false, 0, 1},
          {"--repeat-penalty", &sampling.repeat_penalty, "Above 1 makes recent tokens less likely", false, 0},
          {"--repeat-last-n", &sampling.repeat_window, "How many tokens count as recent; -1 for all", false, -1},
          {"-s,--seed", &options->seed, "Makes the reply repeatable; -1 for a new one each time", false, -1},
          {"-r,--reverse-prompt,--stop", &options->generation.stop, "End the reply before this text; may be repeated"},
      }),
      .run = [options] { run(*options); },
  };
}

}  // namespace nybble::cli
