#pragma once

#include "engine/speech/listener.h"

namespace nybble {

/// The frame at which each token of `text` starts, and then that at which the last one ends. `task` is a prefix
/// without a prompt, and the sound fills the window's first `frames`.
std::vector<int> align_tokens(Listener& listener, const SpeechTokens& tokens, int window, int frames,
                              std::vector<Token> task, std::span<const Token> text);

}  // namespace nybble
