#pragma once

#include <functional>
#include <string>
#include <vector>

#include "check/builder.h"
#include "nybble/operations.h"

namespace nybble::check {

using Tensors = std::vector<Tensor>;

/// Builds the same graph on whichever device it is given. Its tolerance follows from that graph: see tolerance.h.
struct Case {
  std::string operation;
  std::string name;
  std::function<Tensors(Builder&)> build;
};

class Cases {
 public:
  /// `build` gives the Tensor, or the Tensors, to compare.
  template <class Build>
  void add(std::string_view operation, std::string_view name, const Build& build) {
    append(operation, name, [build = build](Builder& b) { return Tensors{build(b)}; });
  }

  /// The same several times over, for a case that draws its own shapes.
  template <class Build>
  void add_random(std::string_view operation, int count, const Build& build) {
    for (int i = 0; i < count; ++i) add(operation, "random " + std::to_string(i), build);
  }

  /// Those of the named operations, or all if none is named, grouped by operation. Throws on an unknown name.
  std::vector<Case> select(const std::vector<std::string>& operations) const;
  std::vector<std::string> operations() const;

 private:
  void append(std::string_view operation, std::string_view name, std::function<Tensors(Builder&)> build);

  std::vector<Case> cases_;
};

Cases conformance_cases();
/// Cases large enough to time. Nothing compares their results.
Cases timed_cases();

inline constexpr std::array kFloatTypes = {Type::F32, Type::F16, Type::BF16};
/// What keys and values may be stored as.
inline constexpr std::array kCacheTypes = {Type::F32,  Type::F16,  Type::BF16, Type::Q8_0,  Type::Q4_0,
                                           Type::Q4_1, Type::Q5_0, Type::Q5_1, Type::IQ4_NL};
/// The float types and every block format.
std::vector<Type> weight_types();

// Each is a file of cases/.
void add_elementwise_cases(Cases& cases);
void add_copy_cases(Cases& cases);
void add_row_cases(Cases& cases);
void add_product_cases(Cases& cases);
void add_projection_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_block_cases(Cases& cases);
void add_hard_cases(Cases& cases);
void add_timed_elementwise_cases(Cases& cases);
void add_timed_cases(Cases& cases);
void add_shaping_cases(Cases& cases);
void add_reduction_cases(Cases& cases);
void add_window_cases(Cases& cases);
void add_recurrent_cases(Cases& cases);
void add_expert_cases(Cases& cases);
void add_composite_cases(Cases& cases);
void add_timed_array_cases(Cases& cases);
void add_timed_recurrent_cases(Cases& cases);
void add_timed_expert_cases(Cases& cases);

}  // namespace nybble::check
