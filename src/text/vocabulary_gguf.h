#pragma once

#include "files/gguf_metadata.h"
#include "text/vocabulary.h"

namespace nybble {

bool has_vocabulary(const GgufMetadata& metadata);

/// Reads the tokenizer.* keys. Throws, naming the file, for a kind of tokenizer that is not supported.
Vocabulary read_vocabulary(const GgufMetadata& metadata);

/// Sets the tokenizer.* keys as llama.cpp reads them. What they cannot say goes under tokenizer.nybble.*.
void write_vocabulary(const Vocabulary& vocabulary, GgufMetadata& metadata);

}  // namespace nybble
