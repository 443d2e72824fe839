// Lets quantizers.py call `encode`, and so time it apart from reading and writing files.
#include "nybble/error.h"
#include "nybble/type.h"

/// Takes what ggml_quantize_chunk takes. Returns the bytes written, or 0 if the weights were refused.
extern "C" size_t encode_rows(uint32_t type_number, const float* weights, std::byte* blocks, int64_t first,
                              int64_t rows, int64_t columns, const float* importance) {
  try {
    const nybble::Type type = nybble::type_numbered(type_number);
    const std::span to(blocks + nybble::byte_size(type, first), nybble::byte_size(type, rows * columns));
    nybble::encode(type, std::span(weights + first, rows * columns), to,
                   std::span(importance, importance == nullptr ? 0 : columns));
    return to.size();
  } catch (const nybble::Error&) {
    return 0;
  }
}
