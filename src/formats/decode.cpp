#include "base/fail.h"
#include "base/vectorized.h"
#include "formats/block.h"
#include "formats/formats.h"
#include "formats/plain.h"

namespace nybble {

void decode(Type type, std::span<const std::byte> from, std::span<float> to) {
  require(std::ssize(from) == byte_size(type, std::ssize(to)), "{} bytes of {} are not {} elements", from.size(), type,
          to.size());
  formats::with_format<formats::AllPlain>(type, [&]<class F>(F /*format*/) {
    vectorized([bytes = from.data(), to] {
      for (size_t i = 0; i < to.size(); ++i) to[i] = F::template load<float>(bytes + i * F::kBytes);
    });
  });
  formats::with_format<formats::All>(type, [&]<class F>(F /*format*/) {
    for (size_t i = 0; i < to.size() / F::kWeights; ++i)
      formats::Block<F>::unpack(&from[i * F::kBytes]).decode(&to[i * F::kWeights]);
  });
}

}  // namespace nybble
