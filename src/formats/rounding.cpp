#include "formats/rounding.h"

#include "base/vectorized.h"

namespace nybble::formats {

bool round_blocks(Type type, const float* weights, int64_t count, std::byte* blocks) {
  return with_format<Rounded>(type, [&]<class F>(F /*format*/) {
    vectorized([=] {
      for (int64_t i = 0; i < count / F::kWeights; ++i)
        round_block<F>(weights + i * F::kWeights, reinterpret_cast<uint8_t*>(blocks) + i * F::kBytes);
    });
  });
}

}  // namespace nybble::formats
