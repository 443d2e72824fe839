// Lets the Python tests hold the text library to their oracles. It answers a JSON array of requests on standard input.
#include <iostream>
#include <nlohmann/json.hpp>

#include "files/gguf_writer.h"
#include "text/chat_template.h"
#include "text/detokenizer.h"
#include "text/jinja/template.h"
#include "text/template_json.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

using Json = nlohmann::ordered_json;

/// The least that llama.cpp needs to open a file for its vocabulary.
void save(const Vocabulary& vocabulary, const std::string& path) {
  GgufMetadata metadata;
  metadata.set("general.architecture", std::string("llama"));
  write_vocabulary(vocabulary, metadata);
  GgufWriter(path, metadata, {}).commit();
}

Vocabulary load(const Json& model) {
  if (model.is_number()) return synthetic_vocabulary(model.get<size_t>());
  const std::filesystem::path path = model.get<std::string>();
  return std::filesystem::is_directory(path) ? read_vocabulary(path) : read_vocabulary(GgufFile(path).metadata());
}

Json answer(const Json& request) {
  if (!request.contains("model")) {
    const jinja::Template source(request.at("template").get<std::string>());
    return {{"text", jinja::to_utf8(source.render(entries_from_json(request.at("variables").dump(), false)))}};
  }
  const Tokenizer tokenizer(load(request.at("model")));
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (request.contains("save")) save(vocabulary, request.at("save").get<std::string>());
  Json reply{{"ends", vocabulary.end_tokens}, {"size", tokenizer.size()}};
  const bool special = request.value("special", true);
  for (const Json& text : request.value("texts", Json::array())) {
    const auto tokens = tokenizer.encode(text.get<std::string>(), {.add_special = special, .parse_special = special});
    reply["ids"].push_back(tokens);
    reply["decoded"].push_back(decode(tokenizer, tokens));
  }
  if (request.contains("messages")) {
    const ChatTemplate chat(tokenizer, request.value("template", vocabulary.chat_template));
    std::vector<Message> messages;
    for (Json message : request.at("messages")) {
      messages.push_back({message.at("role"), message.at("content")});
      for (const char* key : {"role", "content"}) message.erase(key);
      messages.back().fields = message.dump();
    }
    const ChatOptions options{.variables = request.value("variables", Json::object()).dump()};
    reply["text"] = chat.render(messages, options);
    reply["ids"] = chat.encode(messages, options);
  }
  return reply;
}

}  // namespace
}  // namespace nybble

int main() {
  nybble::Json replies = nybble::Json::array();
  for (const nybble::Json& request : nybble::Json::parse(std::cin)) {
    try {
      replies.push_back(nybble::answer(request));
    } catch (const nybble::Error& error) {
      replies.push_back({{"error", error.what()}});
    }
  }
  std::cout << replies;
}
