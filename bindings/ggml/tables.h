#pragma once

#include <ggml-backend.h>

#include <string_view>

namespace nybble::ggml {

/// The tables of functions that a host calls, laid out as one set of ggml's headers has them.
struct Tables {
  // The first and the last version of ggml that they fit, without the number of the patch.
  std::string_view oldest;
  std::string_view newest;
  ggml_backend_reg_t (*registration)();
};

/// tables.cpp is compiled once for each set of headers, and each time it defines one of these.
template <int index>
Tables tables();

}  // namespace nybble::ggml
