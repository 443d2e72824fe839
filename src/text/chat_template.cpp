#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/context.h"
#include "base/fail.h"
#include "text/jinja/template.h"
#include "text/template_json.h"

namespace nybble {
namespace {

using jinja::Value;

constexpr std::string_view kName = "the chat template";

// Templates build control tokens from these, as in '<|' + role + '|>'. Any other role is only text.
constexpr auto kKnownRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool", "ipython", "observation"});

bool is_instruction(const Message& message) { return message.role == "system" || message.role == "developer"; }

/// Makes each instruction from `first` on part of the user's message beside it, or a user's message of its own.
std::vector<Message> fold_instructions(std::span<const Message> messages, size_t first) {
  std::vector<Message> folded;
  bool last_has_instruction = false;
  for (const Message& message : messages) {
    const bool is_folded = is_instruction(message) && folded.size() >= first;
    const bool follows_user = !folded.empty() && folded.back().role == "user";
    const bool extends_opening = is_instruction(message) && folded.size() == 1 && is_instruction(folded.back());
    if (extends_opening || (follows_user && (is_folded || (last_has_instruction && message.role == "user")))) {
      folded.back().content += "\n\n" + message.content;
    } else {
      folded.push_back(
          {.role = is_folded ? "user" : message.role, .content = message.content, .fields = message.fields});
    }
    last_has_instruction = is_folded;
  }
  return folded;
}

/// Adds the entries of a JSON object, over any of the same names.
void update(jinja::Entries& entries, std::string_view json, std::string_view what) {
  for (auto& entry : with_context(what, [&] { return entries_from_json(json, true); })) {
    std::erase_if(entries, [&](const auto& old) { return old.first.text() == entry.first.text(); });
    entries.push_back(std::move(entry));
  }
}

jinja::Entries variables_for(std::span<const Message> messages, const ChatOptions& options,
                             const Vocabulary& vocabulary) {
  jinja::Items list;
  for (const auto& [role, content, fields] : messages) {
    const bool is_known = std::ranges::count(kKnownRoles, role) > 0;
    jinja::Entries entries{{Value(U"role"), Value(jinja::from_utf8(role, !is_known))},
                           {Value(U"content"), Value(jinja::from_utf8(content, true))}};
    update(entries, fields, "a message's fields");
    list.emplace_back(std::move(entries));
  }
  jinja::Entries variables{{Value(U"messages"), Value(std::move(list))},
                           {Value(U"add_generation_prompt"), Value(options.add_generation_prompt)},
                           {Value(U"tools"), Value::none()},
                           {Value(U"documents"), Value::none()}};
  for (const auto& [name, token] :
       {std::pair{U"bos_token", vocabulary.bos}, std::pair{U"eos_token", vocabulary.eos},
        std::pair{U"unk_token", vocabulary.unknown}, std::pair{U"pad_token", vocabulary.padding}})
    if (token != kNoToken) variables.emplace_back(Value(name), Value(jinja::from_utf8(vocabulary.tokens[token])));
  update(variables, options.variables, "the template's variables");
  return variables;
}

/// Where each of `count` messages shows in a prompt, if their contents were their indices, each followed by a '#'.
std::vector<size_t> places_of_messages(std::string_view text, std::span<const ByteRange> ranges, size_t count) {
  std::vector<size_t> places(count, std::string_view::npos);
  for (const ByteRange& range : ranges) {
    size_t index = 0;
    for (size_t at = range.begin; at < range.end; ++at) {
      if (text[at] == '#' && index < count) places[index] = at;
      index = text[at] >= '0' && text[at] <= '9' ? (index * 10) + (text[at] - '0') : 0;
    }
  }
  return places;
}

}  // namespace

ChatTemplate::ChatTemplate(Tokenizer tokenizer, std::string_view source)
    : tokenizer_(std::move(tokenizer)), knows_developer_(source.find("developer") != std::string_view::npos) {
  require(!source.empty(), "the model has no chat template; give it plain text instead of messages");
  template_ = with_context(kName, [&] { return std::make_shared<const jinja::Template>(source); });
}

std::vector<Token> ChatTemplate::encode(std::span<const Message> messages, const ChatOptions& options) const {
  const Prompt prompt = apply(adapt(messages), options);
  return tokenizer_.encode(prompt.text, {.add_special = false, .plain = prompt.from_messages});
}

std::string ChatTemplate::render(std::span<const Message> messages, const ChatOptions& options) const {
  return apply(adapt(messages), options).text;
}

ChatTemplate::Prompt ChatTemplate::apply(std::span<const Message> messages, const ChatOptions& options) const {
  const jinja::Entries variables = variables_for(messages, options, tokenizer_.vocabulary());
  Prompt prompt;
  std::vector<ByteRange>& ranges = prompt.from_messages;
  for (const char32_t character : with_context(kName, [&] { return template_->render(variables); })) {
    const size_t begin = prompt.text.size();
    append_utf8(prompt.text, jinja::code_of(character));
    if (!jinja::is_marked(character)) continue;
    if (ranges.empty() || ranges.back().end != begin) ranges.push_back({.begin = begin});
    ranges.back().end = prompt.text.size();
  }
  return prompt;
}

// Many templates refuse a system message that is not first, drop it or move it to the front, and some take none at
// all. A trial with the same roles shows whether this one does, and then the instructions go into the user's turns.
std::vector<Message> ChatTemplate::adapt(std::span<const Message> messages) const {
  require(!messages.empty(), "a chat needs at least one message");
  std::vector<Message> adapted(messages.begin(), messages.end());
  for (size_t index = 0; auto& [role, content, fields] : adapted) {
    ++index;
    require(valid_utf8_length(role) == role.size() && valid_utf8_length(content) == content.size(),
            "message {} of the chat is not valid UTF-8", index);
    if (role == "developer" && !knows_developer_) role = "system";
  }
  if (std::ranges::none_of(adapted, is_instruction) || keeps_instructions(adapted)) return adapted;
  for (const size_t first : {1, 0})
    if (auto folded = fold_instructions(adapted, first); keeps_instructions(folded)) return folded;
  // The trouble lies elsewhere, and rendering this reports it in the template's words.
  return fold_instructions(adapted, 0);
}

bool ChatTemplate::keeps_instructions(std::vector<Message> messages) const {
  for (size_t index = 0; Message & message : messages) message.content = fmt::format("{}#", index++);
  Prompt prompt;
  try {
    prompt = apply(messages, {});
  } catch (const Error&) {
    return false;
  }
  const std::vector<size_t> places = places_of_messages(prompt.text, prompt.from_messages, messages.size());
  size_t latest = 0;
  for (size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].role == "tool") continue;  // Gemma 4's puts a result before the text of the call.
    if (places[index] == std::string_view::npos) {
      if (is_instruction(messages[index])) return false;
    } else if (index > 0 || !is_instruction(messages[index])) {  // Mistral's puts the opening one in the last turn.
      if (places[index] < std::exchange(latest, places[index])) return false;
    }
  }
  return true;
}

}  // namespace nybble
