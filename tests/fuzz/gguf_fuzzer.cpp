#include "files/gguf.h"
#include "fuzzer.h"

namespace nybble {
namespace {

void read_value(GgufValue value) {
  switch (value.type()) {
    case GgufType::kArray: value.for_each(read_value); break;
    case GgufType::kString: expect(value.as<std::string>().size() < value.bytes().size(), "a string fits"); break;
    case GgufType::kBool: std::ignore = value.as<bool>(); break;
    default: std::ignore = value.as<double>();
  }
}

}  // namespace

void exercise(std::string_view input) {
  const GgufFile file(kFolder.write("model.gguf", input));
  check_tensors(file);
  for (const GgufMetadata::Entry& entry : file.metadata().entries()) read_value(entry.value());
}

}  // namespace nybble
