#pragma once

#include "check/cases.h"
#include "check/check.h"
#include "nybble/plan.h"

namespace nybble::check {

/// What a run left behind.
struct Outcome {
  std::vector<Bytes> outputs;  ///< Empty for one that writes into an array.
  std::vector<Bytes> arrays;

  bool operator==(const Outcome&) const = default;
};

/// One case, built on one device.
class Trial {
 public:
  Trial(const Case& test, const Device& device, uint64_t seed, Builder::Purpose purpose = Builder::Purpose::kChecking);

  const Tensors& outputs() const { return outputs_; }
  const Record& record() const { return builder_.record(); }

  Plan compile(const CompileOptions& options) const { return nybble::compile(builder_.device(), outputs_, options); }
  /// Starts a run on the case's inputs.
  void start(Plan& plan) const;
  /// Runs from the case's first state, whatever earlier runs wrote.
  Outcome run(Plan& plan) const;

  /// The tensors that the case made, on one line.
  std::string describe() const;

 private:
  Builder builder_;
  Tensors outputs_;
};

/// Whether an output is a write into an array.
bool is_effect(const Tensor& output);

/// Runs `attempt` on each chosen case, and reports what it throws. It stops if a failure has left the device unusable.
Tally run_cases(const Device& device, const Cases& all, const Options& options, const Log& report,
                const std::function<void(const Case&)>& attempt);

}  // namespace nybble::check
