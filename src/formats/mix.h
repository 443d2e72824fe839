// Which format each tensor of a model gets. The names and the choices are those that llama.cpp's users know.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble::formats {

/// What a mix needs to know of the whole model.
struct ModelOutline {
  int layers = 0;
  int queries_per_key = 1;  ///< Query heads for each key-value head.
  int experts = 0;
  bool tied_output = false;  ///< There is no output.weight: the token embedding serves as the output matrix.
  bool has_importance = false;
};

class Mix {
 public:
  /// From the name of a mix (Q4_K_M), a block format or a float type, in any letter case. Throws if there is none.
  /// A pure mix gives every matrix the same format, where its rows allow.
  explicit Mix(std::string_view name, bool pure = false);

  std::string_view name() const { return name_; }
  /// The format of most matrices.
  Type main_type() const { return main_type_; }
  /// GGUF's general.file_type.
  uint32_t file_type() const { return file_type_; }

  /// The format for the tensor with this GGUF name ("blk.3.attn_v.weight"). Nothing if the tensor stays as it is:
  /// vectors, norms, routers, position tables and the like.
  std::optional<Type> choose(std::string_view tensor, const Shape& shape, const ModelOutline& model) const;
  /// The same, before a format whose blocks do not divide the rows gives way to its substitute.
  std::optional<Type> prefer(std::string_view tensor, const Shape& shape, const ModelOutline& model) const;

 private:
  std::string_view name_;
  Type main_type_;
  uint32_t file_type_;
  bool pure_;
};

}  // namespace nybble::formats
