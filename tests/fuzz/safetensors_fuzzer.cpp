// An input that starts with a brace is the index of a sharded set. Any other is a safetensors file.
#include "files/safetensors.h"
#include "fuzzer.h"

namespace nybble {

void exercise(std::string_view input) {
  check_tensors(
      SafetensorsFile(kFolder.write(input.starts_with("{\"") ? kSafetensorsIndexName : "one.safetensors", input)));
}

}  // namespace nybble
