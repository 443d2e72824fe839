#include "base/fail.h"
#include "formats/plain.h"

namespace nybble {

void encode(Type type, std::span<const float> from, std::span<std::byte> to, std::span<const float> /*importance*/) {
  require(std::ssize(to) == byte_size(type, std::ssize(from)), "{} bytes of {} are not {} elements", to.size(), type,
          from.size());
  const bool plain = formats::with_format<formats::AllPlain>(type, [&]<class F>(F /*format*/) {
    for (size_t i = 0; i < from.size(); ++i) F::store(&to[i * F::kBytes], from[i]);
  });
  require(plain, "there is no quantizer for {}", type);
}

}  // namespace nybble
