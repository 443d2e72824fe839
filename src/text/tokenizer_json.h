#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/vocabulary.h"

namespace nybble {

/// Reads the contents of a tokenizer.json. Throws, naming the step, for one that is not supported.
Vocabulary parse_tokenizer_json(const nlohmann::json& root);

/// The member of an object, or null if it has none.
const nlohmann::json& member(const nlohmann::json& object, const char* key);

/// Throws unless `id` is a whole number that a token can have.
Token token_id(const nlohmann::json& id);

/// The last token with this spelling, or kNoToken.
Token find_token(const Vocabulary& vocabulary, std::string_view spelling);

}  // namespace nybble
