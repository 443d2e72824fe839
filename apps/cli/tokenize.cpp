#include <fmt/format.h>

#include <memory>

#include "base/context.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/fetch.h"
#include "files/gguf.h"
#include "text/chat_template.h"
#include "text/text_file.h"
#include "text/vocabulary_gguf.h"

namespace nybble::cli {
namespace {

struct TokenizeFlags {
  std::string model;
  std::optional<std::string> file;
  std::optional<std::string> prompt;
  bool no_special = false;
  bool chat = false;
};

std::vector<Token> encode(const Tokenizer& tokenizer, const std::string& text, const TokenizeFlags& options) {
  if (!options.chat)
    return tokenizer.encode(text, {.add_special = !options.no_special, .parse_special = !options.no_special});
  const Message message{.role = "user", .content = text};
  return ChatTemplate(tokenizer, tokenizer.vocabulary().chat_template).encode({&message, 1});
}

void tokenize(const TokenizeFlags& options) {
  if (options.file.has_value() == options.prompt.has_value())
    throw UsageError("give either --file or -p, not both or neither");
  if (options.chat && options.no_special) throw UsageError("--chat needs special tokens; leave out --no-special");
  const std::string text = options.file ? read_text_file(*options.file) : *options.prompt;
  const std::filesystem::path path = fetch_model(options.model, true);
  Vocabulary vocabulary =
      std::filesystem::is_directory(path) ? read_vocabulary(path) : read_vocabulary(GgufFile(path).metadata());
  const auto tokens =
      with_context(path.native(), [&] { return encode(Tokenizer(std::move(vocabulary)), text, options); });
  write_output(fmt::format("[{}]\n", fmt::join(tokens, ", ")));
}

}  // namespace

Command tokenize_command() {
  const auto options = std::make_shared<TokenizeFlags>();
  return {
      .name = "tokenize",
      .summary = "Print the token ids of a text, as a JSON array",
      .flags = {{.names = "-m,--model",
                 .target = &options->model,
                 .help = "A GGUF file, a Hugging Face folder, or owner/name",
                 .required = true},
                {"-f,--file", &options->file, "A UTF-8 file with the text"},
                {"-p,--prompt", &options->prompt, "The text"},
                {"--no-special", &options->no_special, "Neither add special tokens nor read them in the text"},
                {"--chat", &options->chat, "Put the text through the chat template, as a user's message"}},
      .run = [options] { tokenize(*options); },
  };
}

}  // namespace nybble::cli
