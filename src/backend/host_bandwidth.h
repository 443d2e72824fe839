#pragma once

namespace nybble {

/// Bytes a second that so many threads move through host memory: the better of a plain read and a plain copy.
double measure_host_bandwidth(int threads);

}  // namespace nybble
