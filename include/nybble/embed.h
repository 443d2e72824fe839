// Vectors for texts, from an encoder such as BERT.
#pragma once

#include "nybble/model.h"

namespace nybble {

struct EmbedOptions {
  bool normalize = true;  ///< To the length 1.
  bool truncate = false;  ///< Cuts a text that is longer than the context. Otherwise that is an error.
};

/// `model.info().embedding` floats for each text in turn. Each step takes as many whole texts as fit, with no padding.
std::vector<float> embed(const Model& model, std::span<const std::string> texts, const EmbedOptions& options = {});

}  // namespace nybble
