#pragma once

#include <gmock/gmock.h>

#include <random>

#include "engine/checkpoint/synthetic.h"
#include "nybble/generate.h"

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

using Floats = std::vector<float>;

inline void append(Floats& all, std::span<const float> more) { all.insert(all.end(), more.begin(), more.end()); }
inline Floats copied(std::span<const float> values) { return {values.begin(), values.end()}; }

inline Floats all_logits(const Model& model, std::span<const Token> tokens, size_t step) {
  Sequence sequence = model.start();
  Floats all;
  for (size_t first = 0; first < tokens.size(); first += step) {
    const size_t count = std::min(step, tokens.size() - first);
    append(all, model.step({{sequence, tokens.subspan(first, count), count}}).values);
  }
  return all;
}

inline Floats last_logits(const Model& model, std::span<const Token> tokens) {
  Sequence sequence = model.start();
  return copied(model.feed(sequence, tokens));
}

inline GenerateOptions greedy(int max_tokens) { return {.sampling = {.temperature = 0}, .max_tokens = max_tokens}; }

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
