#pragma once

#include <gmock/gmock.h>

#include <random>

#include "engine/checkpoint/synthetic.h"
#include "nybble/model.h"

namespace nybble {

inline Checkpoint tiny_checkpoint(const std::string& mix = "Q4_K_M") {
  return synthetic_checkpoint("llama-tiny:" + mix);
}

inline Model tiny_model(ModelOptions options = {}, const Checkpoint& checkpoint = tiny_checkpoint()) {
  if (options.device == "auto") options.device = "cpu";
  return Model(checkpoint, options);
}

inline std::vector<Token> some_tokens(size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % 256);
  return tokens;
}

/// The message of the Error that `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace nybble
