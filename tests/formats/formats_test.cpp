#include "formats/formats.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "formats/block.h"
#include "formats/random.h"

namespace nybble::formats {
namespace {

std::vector<std::byte> random_bytes(Type type, int64_t count, uint64_t seed = 1, float deviation = 1) {
  std::vector<std::byte> bytes(byte_size(type, count));
  fill_random(type, bytes, seed, deviation);
  return bytes;
}

TEST(Block, PackingUndoesUnpacking) {
  for (const TypeInfo& type : all_types()) {
    const auto bytes = random_bytes(type.type, 1 << 14);
    std::vector<std::byte> again(bytes.size());
    const bool is_block = with_format<All>(type.type, [&]<class F>(F /*format*/) {
      for (size_t i = 0; i < bytes.size(); i += F::kBytes) Block<F>::unpack(&bytes[i]).pack(&again[i]);
    });
    EXPECT_TRUE(!is_block || again == bytes) << type.name;
  }
}

}  // namespace
}  // namespace nybble::formats
