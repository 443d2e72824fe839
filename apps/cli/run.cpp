#include <fmt/format.h>

#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/text_input.h"
#include "engine/engine.h"
#include "files/json.h"
#include "nybble/generate.h"

namespace nybble::cli {
namespace {

// A draft's cache must leave room for the model's. Beyond it, there are no more guesses.
constexpr int kDraftContext = 16384;

struct RunFlags {
  ModelFlags model;
  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::string> system;
  std::optional<std::string> tools;
  std::optional<bool> reasoning;
  std::optional<std::string> variables;
  std::optional<std::string> draft;
  bool lookup = false;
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

FlagParser switch_parser(std::optional<bool>* value) {
  return [value](const std::string& text) {
    require(text == "on" || text == "off" || text == "auto", "it must be on, off or auto, not '{}'", text);
    *value = text == "auto" ? std::nullopt : std::optional(text == "on");
  };
}

/// As a JSON object, or empty if there are none. The order of keys shows in prompts, so the texts are joined as they
/// are.
std::string template_variables(const RunFlags& options) {
  std::vector<std::string> entries;
  if (options.variables) {
    const std::string& text = *options.variables;
    const nlohmann::json given = with_context("--chat-template-kwargs", [&] { return parse_json(text); });
    require(given.is_object(), "--chat-template-kwargs must be a JSON object");
    if (!given.empty()) entries.push_back(text.substr(text.find('{') + 1, text.rfind('}') - text.find('{') - 1));
  }
  if (options.tools) {
    const std::string text = read_text(*options.tools);
    require(with_context(*options.tools, [&] { return parse_json(text); }).is_array(),
            "{} must hold a JSON array of tools", *options.tools);
    entries.push_back(R"("tools": )" + text);
  }
  if (options.reasoning) entries.push_back(fmt::format(R"("enable_thinking": {})", *options.reasoning));
  return entries.empty() ? "" : fmt::format("{{{}}}", fmt::join(entries, ", "));
}

Model load_draft(const RunFlags& options) {
  ModelFlags flags{.model = options.draft, .options = options.model.options};
  const Checkpoint checkpoint = flags.open();
  const int wanted = flags.options.context > 0 ? flags.options.context : kDraftContext;
  flags.options.context = std::min<int64_t>(wanted, Settings(checkpoint.metadata).count("context_length"));
  return flags.load(checkpoint);
}

GenerateOptions generation_options(const RunFlags& options, const Model& model, const std::optional<Model>& draft) {
  GenerateOptions generation = options.generation;
  if (options.lookup) generation.guesser = guess_by_lookup;
  if (draft) generation.guesser = guess_by_draft(*draft, model);
  if (options.max_tokens >= 0) generation.max_tokens = options.max_tokens;
  if (options.seed >= 0) generation.sampling.seed = options.seed;
  generation.on_text = write_output;
  return generation;
}

void conclude(const Model& model, const Reply& reply) {
  print("\n");
  note("prompt: {} tokens{}, {:.1f} tokens/s; reply: {} tokens, {:.1f} tokens/s{}; on {}", reply.prefill.tokens,
       reply.reused_tokens > 0 ? fmt::format(" after {} cached", reply.reused_tokens) : "", reply.prefill.per_second(),
       reply.tokens.size(), reply.decode.per_second(),
       reply.guesses > 0 ? fmt::format(" with speculation ({} of {} guesses right)", reply.right_guesses, reply.guesses)
                         : "",
       model.info().device.name);
  require(
      reply.ending != Ending::kContextFull,
      "the reply was cut short: {} tokens do not fit the context of {}; use a larger --context, or limit it with -n",
      int64_t{model.info().context} + 1, model.info().context);
}

using Responder = std::function<Reply(const std::string& prompt, const GenerateOptions&)>;

Responder make_responder(const Model& model, const RunFlags& options, const std::string& variables) {
  if (options.raw || !model.has_chat_template()) {
    require(!options.system && variables.empty(),
            "{} has no chat template, so it cannot take --system, tools or switches", model.info().name);
    return std::bind_front(complete, model);
  }
  require(
      !options.tools || model.engine().text().tokenizer().vocabulary().chat_template.find("tools") != std::string::npos,
      "the chat template of {} has no place for tools; leave out --tools", model.info().name);
  std::vector<Message> messages;
  if (options.system) messages.push_back({"system", *options.system});
  return std::bind_front(&Chat::say, std::make_shared<Chat>(model, std::move(messages), variables));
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
  const std::string variables = template_variables(options);
  if (options.raw && !variables.empty())
    throw UsageError("tools and switches need the chat template, which --raw skips");
  if (options.draft && options.lookup) throw UsageError("give --draft or --lookup, not both");
  const std::optional<std::string> prompt = read_prompt(options);
  // First, since the model's cache takes the memory that is left.
  const std::optional<Model> draft = options.draft ? std::optional(load_draft(options)) : std::nullopt;
  const Model model = options.model.load();
  const Responder respond = make_responder(model, options, variables);
  const GenerateOptions generation = generation_options(options, model, draft);
  if (prompt) {
    conclude(model, respond(*prompt, generation));
  } else {
    converse(model, respond, generation);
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
          {"--tools", &options->tools, "A file with a JSON array of the tools that the model may call"},
          {"-rea,--reasoning", switch_parser(&options->reasoning),
           "on or off, for a template with enable_thinking; auto leaves it to that"},
          {"--chat-template-kwargs", &options->variables, "A JSON object of more variables for the template"},
          {"-md,--model-draft,--draft", &options->draft,
           "A smaller model that guesses tokens ahead; it changes only the speed"},
          {"--lookup", &options->lookup, "Guess from what the text has said before; this too changes only the speed"},
          {"--draft-max", &options->generation.most_guesses, "The most guesses in one step", false, 1,
           kWindowSlack - 1},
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
