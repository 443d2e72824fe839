#include "check/cases.h"

#include <fmt/format.h>

#include <algorithm>

namespace nybble::check {

Cases conformance_cases() {
  Cases cases;
  add_elementwise_cases(cases);
  add_copy_cases(cases);
  add_row_cases(cases);
  add_product_cases(cases);
  add_projection_cases(cases);
  add_attention_cases(cases);
  add_block_cases(cases);
  add_shaping_cases(cases);
  add_reduction_cases(cases);
  add_window_cases(cases);
  add_recurrent_cases(cases);
  add_expert_cases(cases);
  add_composite_cases(cases);
  add_hard_cases(cases);
  return cases;
}

Cases timed_cases() {
  Cases cases;
  add_timed_elementwise_cases(cases);
  add_timed_cases(cases);
  add_timed_array_cases(cases);
  add_timed_recurrent_cases(cases);
  add_timed_expert_cases(cases);
  return cases;
}

void Cases::append(std::string_view operation, std::string_view name, std::function<Tensors(Builder&)> build) {
  cases_.push_back({std::string(operation), std::string(name), std::move(build)});
}

std::vector<std::string> Cases::operations() const {
  std::vector<std::string> names;
  for (const Case& known : cases_) {
    if (std::ranges::count(names, known.operation) == 0) names.push_back(known.operation);
  }
  return names;
}

std::vector<Case> Cases::select(const std::vector<std::string>& operations) const {
  const std::vector<std::string> all = this->operations();
  std::vector<Case> chosen;
  for (const std::string& operation : operations.empty() ? all : operations) {
    require(std::ranges::count(all, operation) > 0, "there are no cases for '{}'; choose among {}", operation,
            fmt::format("{}", fmt::join(all, ", ")));
    std::ranges::copy_if(cases_, std::back_inserter(chosen),
                         [&](const Case& known) { return known.operation == operation; });
  }
  return chosen;
}

std::vector<Type> weight_types() {
  std::vector<Type> types;
  for (const TypeInfo& known : all_types()) {
    if (is_float(known.type) || is_quantized(known.type)) types.push_back(known.type);
  }
  return types;
}

}  // namespace nybble::check
