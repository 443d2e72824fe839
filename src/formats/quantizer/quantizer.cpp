#include "formats/quantizer/quantizer.h"

#include "base/vectorized.h"
#include "formats/formats.h"
#include "formats/quantizer/block_quantizer.h"

namespace nybble::formats {
namespace {

template <class F>
void run(const float* weights, const float* importance, int tiles, const Effort& effort, std::byte* blocks) {
  vectorized([=] {
    std::array<Floats, F::kWeights> spread_weights;
    std::array<Floats, F::kWeights> spread_importance;
    if (importance == nullptr) spread_importance.fill(all(1.F));
    for (ptrdiff_t block = 0; block < ptrdiff_t{tiles} * kLanes; block += kLanes) {
      spread(weights + block * F::kWeights, F::kWeights, spread_weights.data());
      if (importance != nullptr) spread(importance + block * F::kWeights, F::kWeights, spread_importance.data());
      BlockQuantizer<F>(spread_weights.data(), spread_importance.data(), effort).write(blocks + block * F::kBytes);
    }
  });
}

}  // namespace

Quantizer quantizer_for(Type type) {
  Quantizer quantizer{};
  with_format<All>(type, [&]<class F>(F /*format*/) { quantizer = {BlockQuantizer<F>::kLargestWeight, run<F>}; });
  return quantizer;
}

}  // namespace nybble::formats
