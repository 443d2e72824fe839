#pragma once

#include <string_view>
#include <vector>

#include "models/dimensions.h"

namespace nybble {

/// All that is needed to make up a model like a real one.
struct SyntheticShape {
  std::string_view name;
  std::string_view architecture;
  Dimensions size;
  bool is_tied = false;
  /// How the names end of the tensors that it has and that its architecture can do without.
  std::vector<std::string_view> optional_tensors;
  /// Sets the keys that only its architecture has.
  void (*add_settings)(GgufMetadata& metadata, const Dimensions& size) = nullptr;

  GgufMetadata metadata(const std::string& source) const;
};

/// Throws, with the choices, if there is none.
SyntheticShape synthetic_shape(std::string_view name);

/// Applies a list like "layers=4,width=2880".
void change_sizes(Dimensions& size, std::string_view changes);

}  // namespace nybble
