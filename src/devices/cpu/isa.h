// Run-time dispatch. The files in vector/ are compiled once for each instruction set, and each fills in one table of
// functions. The rest of the device is plain C++ that calls through those tables.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace nybble::cpu {

enum class Isa : uint8_t {
  kBaseline,  ///< What every processor of the architecture has: SSE2, or NEON.
  kAvx2,
  kAvx512,   ///< With VNNI: Ice Lake, Zen 4 and later.
  kAmx,      ///< The same kernels, but long products of block formats use the tile registers.
  kNeonDot,  ///< With the dot-product instructions.
};

std::string_view name(Isa isa);

/// Those that this processor runs, the best last.
std::vector<Isa> supported_isas();

/// The best, or the one that the environment variable NYBBLE_CPU names. Throws if the processor lacks that one.
Isa chosen_isa();

/// A file in vector/ defines this for its table.
template <class Table, Isa isa>
const Table& compiled();

template <class Table>
const Table& kernels([[maybe_unused]] Isa isa) {
#if defined(NYBBLE_BASELINE_ONLY)
#elif defined(__x86_64__)
  if (isa == Isa::kAvx2) return compiled<Table, Isa::kAvx2>();
  if (isa == Isa::kAvx512 || isa == Isa::kAmx) return compiled<Table, Isa::kAvx512>();
#elif defined(__aarch64__)
  if (isa == Isa::kNeonDot) return compiled<Table, Isa::kNeonDot>();
#endif
  return compiled<Table, Isa::kBaseline>();
}

}  // namespace nybble::cpu
