// A chat on the terminal: chat_example HuggingFaceTB/SmolLM2-135M-Instruct
#include <iostream>
#include <string>

#include "nybble/generate.h"

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: " << arguments[0] << " MODEL\n";
    return 2;
  }
  try {
    nybble::Chat chat(nybble::Model(arguments[1], {.quantize = "Q8_0"}));
    const auto show = [](std::string_view text) { std::cout << text << std::flush; };
    for (std::string line; std::getline(std::cin, line);) {
      const nybble::Reply reply = chat.say(line, {.max_tokens = 200, .on_text = show});
      std::cout << "\n[" << reply.decode.per_second() << " tokens/s]\n";
    }
  } catch (const nybble::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
