#pragma once

#include <span>

#include "check/builder.h"

namespace nybble::check {

std::vector<double> to_doubles(Type type, std::span<const std::byte> bytes);

/// Gives the root-mean-square error as a share of `wanted`'s root mean square. Throws, with the first wrong element, if
/// that is over `tolerance`, if any one element is far off, or if either side holds a NaN. Equal infinities agree.
double compare(const Shape& shape, std::span<const double> got, std::span<const double> wanted, double tolerance);

/// The same for the whole memory of an array, of which only what either run has changed counts.
double compare_written(const Record::Filled& before, const Bytes& got, const Bytes& wanted, double tolerance);

}  // namespace nybble::check
