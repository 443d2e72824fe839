// The conformance harness: it holds a device to the reference, and measures it against its own limits.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nybble/device.h"
#include "nybble/error.h"

namespace nybble::check {

struct Options {
  std::vector<std::string> operations;  ///< If empty, all of them.
  uint64_t seed = 1;
  int64_t skip = 0;      ///< How many of the chosen cases to leave out, from the first.
  bool verbose = false;  ///< Whether to report every case, and not only those that go wrong.
};

struct Tally {
  int passed = 0;
  int failed = 0;
  int unsupported = 0;
};

/// "3 passed, 0 failed, 0 unsupported".
std::string to_string(const Tally& tally);

/// What `Options::operations` may name, for `check_device` and for `measure_device`.
std::vector<std::string> checked_operations();
std::vector<std::string> measured_operations();

/// Runs the cases on `device` and on the reference, and reports each line as soon as it is known.
Tally check_device(const Device& device, const Options& options, const Log& report);

/// Times the large cases, and reports each as a share of the device's limit. A case passes if it runs.
Tally measure_device(const Device& device, const Options& options, const Log& report);

}  // namespace nybble::check
