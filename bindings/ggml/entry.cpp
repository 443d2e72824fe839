// The two functions that a host looks for. They choose the tables that fit its version, or decline it.
#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <utility>

#include "host.h"
#include "tables.h"

namespace nybble::ggml {
namespace {

/// The major and the minor number; zeros if the text has none.
std::pair<int, int> release(std::string_view version) {
  std::pair<int, int> numbers;
  const char* end = version.data() + version.size();
  const char* dot = std::from_chars(version.data(), end, numbers.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, numbers.second);
  return numbers;
}

template <int... indices>
std::optional<Tables> fitting_tables(std::integer_sequence<int, indices...> /*all*/) {
  const std::string_view version = ggml_version();
  std::string known;
  for (const Tables& built : {tables<indices>()...}) {
    if (release(built.oldest) <= release(version) && release(version) <= release(built.newest)) return built;
    known += fmt::format("{}{}", known.empty() ? "" : " and ", built.oldest);
    if (built.newest != built.oldest) known += fmt::format(" to {}", built.newest);
  }
  log(GGML_LOG_LEVEL_ERROR,
      fmt::format("this program has ggml {}, but the plug-in was built for {}, so it is not used. If the program's is "
                  "0.12 or later, build the plug-in for it: make plugin GGML=/path/to/its/source",
                  version, known));
  return std::nullopt;
}

std::optional<Tables> fitting_tables() { return fitting_tables(std::make_integer_sequence<int, NYBBLE_GGML_COUNT>()); }

}  // namespace
}  // namespace nybble::ggml

extern "C" [[gnu::visibility("default")]] int ggml_backend_score() {
  int score = 0;
  nybble::ggml::succeeds([&] { score = nybble::ggml::fitting_tables() ? 1 : 0; });
  return score;
}

extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  ggml_backend_reg_t registration = nullptr;
  nybble::ggml::succeeds([&] {
    if (const auto tables = nybble::ggml::fitting_tables()) registration = tables->registration();
  });
  return registration;
}
