#include "devices/cpu/isa.h"

#include <hwy/targets.h>

#include <array>
#include <cstdlib>
#include <string>

#include "base/fail.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace nybble::cpu {
namespace {

/// Linux gives a process the tile registers only if it asks for them.
[[maybe_unused]] bool enable_amx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr unsigned kTilesAndInt8 = 3U << 24;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & kTilesAndInt8) == kTilesAndInt8 && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace

std::string_view name(Isa isa) {
  return std::array{"baseline", "avx2", "avx512", "amx", "neon-dot"}[static_cast<size_t>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector isas = {Isa::kBaseline};
#if defined(NYBBLE_BASELINE_ONLY)
#elif defined(__x86_64__)
  const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX2) != 0) isas.push_back(Isa::kAvx2);
  if ((targets & HWY_AVX3_DL) != 0) isas.push_back(Isa::kAvx512);
  if (isas.back() == Isa::kAvx512 && enable_amx()) isas.push_back(Isa::kAmx);
#elif defined(__aarch64__) && defined(__linux__)
  // Highway reports these instructions only together with BF16, which many processors that have them lack.
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::kNeonDot);
#elif defined(__aarch64__) && defined(__APPLE__)
  isas.push_back(Isa::kNeonDot);
#endif
  return isas;
}

Isa chosen_isa() {
  const std::vector<Isa> isas = supported_isas();
  const char* wanted = std::getenv("NYBBLE_CPU");
  if (wanted == nullptr || *wanted == '\0') return isas.back();
  std::string choices;
  for (const Isa isa : isas) {
    if (name(isa) == wanted) return isa;
    choices.append(choices.empty() ? "" : ", ").append(name(isa));
  }
  fail("NYBBLE_CPU is '{}', which this processor does not run; unset it or choose one of {}", wanted, choices);
}

}  // namespace nybble::cpu
