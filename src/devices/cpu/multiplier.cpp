#include "devices/cpu/multiplier.h"

#include <cstring>

#include "formats/formats.h"

namespace nybble::cpu {
namespace {

// A slab of so many tokens and a tile's results fit the second cache together, and unpacking costs about 1%.
constexpr int64_t kMostTokens = 256;
constexpr int64_t kMostResults = kMostTokens * 128;
constexpr int64_t kMostRows = 4096;
// What AMX takes at a time.
constexpr int64_t kTokenMultiple = 32;
// Below about a microsecond of work, handing a task to another core costs more than it gains.
constexpr int64_t kLeastProducts = 65536;
// Inputs of up to this size stay in the second cache, so the weights can be read once in their own order.
constexpr int64_t kCachedInputs = 192 << 10;
// How far ahead of the stream its weights are fetched: the memory's latency times a core's share of its rate.
constexpr int64_t kFetchDistance = 6144;

/// Zen fetches a steady stream faster by itself than on request. More tokens make the stream stop and start.
bool fetches_by_itself([[maybe_unused]] int64_t tokens) {
#ifdef __x86_64__
  return tokens <= 2 && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

/// Such a format's signs and codes lie apart, which is no steady stream.
bool has_codebook(Type type) {
  bool has = false;
  formats::with_format<formats::All>(type,
                                     [&]<class F>(F /*format*/) { has = F::kFamily == formats::Family::kCodebook; });
  return has;
}

}  // namespace

Multiplier::Multiplier(const Machine& machine, Type type, int64_t width)
    : machine_(&machine),
      type_(type),
      width_(width),
      packing_(machine, type, width),
      kernel_(machine.integers.for_format(type)),
      token_bytes_(is_float(type) ? std::min<int64_t>(width, kSlab) * (packing_.is_paired() ? 2 : 4)
                                  : sizeof(TokenSlab)) {}

int64_t Multiplier::tile_tokens(int64_t tokens) {
  return std::min(tokens, round_up(ceil_div(tokens, ceil_div(tokens, kMostTokens)), kTokenMultiple));
}

int64_t Multiplier::most_rows(int64_t tile_tokens) const {
  return std::min(kMostRows, kMostResults / tile_tokens) / panel_rows() * panel_rows();
}

int64_t Multiplier::least_rows(int64_t tile_tokens) const {
  return round_up(ceil_div(kLeastProducts, tile_tokens * std::max<int64_t>(width_, kSlab)), panel_rows());
}

int64_t Multiplier::tile_rows(int64_t rows, int64_t tile_tokens, int64_t parts) const {
  const int64_t even = round_up(ceil_div(rows, parts), panel_rows());
  return std::min(std::max(even, least_rows(tile_tokens)), most_rows(tile_tokens));
}

void Multiplier::set_token(const Inputs& inputs, int64_t token, const float* x) const {
  for (int64_t slab = 0; slab * kSlab < width_; ++slab) {
    const auto count = static_cast<int>(piece(slab, kSlab, width_).size());
    std::byte* to = input_at(inputs, slab, token);
    // The slabs of a token lie too far apart for the processor to see streams in them.
    if (token + 1 < inputs.tokens) fetch(to + token_bytes_, token_bytes_);
    if (packing_.is_paired()) {
      machine_->rows.narrow(Type::BF16, x + slab * kSlab, to, count);
    } else if (is_float(type_)) {
      std::memcpy(to, x + slab * kSlab, count * sizeof(float));
    } else {
      machine_->integers.quantize(kernel_.recipe, x + slab * kSlab, count, *reinterpret_cast<TokenSlab*>(to));
    }
  }
}

void Multiplier::copy_token(const Inputs& from, int64_t token, const Inputs& to, int64_t place) const {
  for (int64_t slab = 0; slab * kSlab < width_; ++slab)
    std::memcpy(input_at(to, slab, place), input_at(from, slab, token), token_bytes_);
}

/// Room for a partial panel at each end, and a cache line that keeps tokens out of each other's cache sets.
int64_t Multiplier::results_stride(int64_t rows) const { return round_up(rows, panel_rows()) + panel_rows() + 16; }

int64_t Multiplier::scratch_bytes(int64_t rows, int64_t tokens) const {
  return padded(packing_.panel_bytes(kSlab)) + padded_floats(results_stride(rows) * tokens);
}

Multiplier::Slab Multiplier::pack_slab(const Operand& matrix, int64_t panel, Range columns, std::byte* scratch) const {
  const Range rows = piece(panel, panel_rows(), matrix.rows());
  const TypeInfo& block = info(type_);
  const std::byte* from = matrix.row(0, 0, rows.first) + columns.first / block.block_size * matrix.strides[3];
  const int64_t stride = packing_.step_bytes();
  if (is_quantized(type_) || matrix.strides[3] == block.block_bytes) {
    packing_.pack_panel(from, matrix.strides[2], static_cast<int>(rows.size()), columns.size(), scratch);
    return {scratch, stride};
  }
  // A transposed matrix is made of panels already.
  const int together = packing_.is_paired() ? 2 : 1;
  if (together == 1 && matrix.strides[2] == block.block_bytes && rows.size() == panel_rows())
    return {from, matrix.strides[3]};
  const Operand column{.strides = {0, 0, 0, matrix.strides[2]}, .type = type_};
  const Operand interleaved{.strides = {0, 0, 0, together * block.block_bytes}, .type = type_};
  std::memset(scratch, 0, packing_.panel_bytes(columns.size()));
  for (int64_t k = 0; k < columns.size(); ++k) {
    std::byte* to = scratch + k / together * stride + k % together * block.block_bytes;
    copy_columns(column, from + k * matrix.strides[3], interleaved, to, {0, rows.size()});
  }
  return {scratch, stride};
}

Results Multiplier::multiply(const Operand& matrix, const Inputs& inputs, const Tile& tile, std::byte* scratch,
                             std::span<const Ahead> wanted) const {
  const int height = panel_rows();
  const Range panels{tile.rows.first / height, ceil_div(tile.rows.end, height)};
  const int64_t slabs = ceil_div(width_, kSlab);
  const int64_t tokens = tile.tokens.size();
  const int64_t panel_bytes = packing_.panel_bytes(width_);
  const int64_t slab_bytes = packing_.panel_bytes(kSlab);
  const int64_t step_bytes = packing_.step_bytes();
  const Results results{floats_at(scratch + padded(slab_bytes)), results_stride(tile.rows.size())};

  const bool is_fetched = fetches_by_itself(tokens) && !has_codebook(type_);

  // `ahead` is how far past these weights lie the ones to fetch.
  const auto multiply_slab = [&](int64_t panel, int64_t slab, int64_t ahead) {
    const Range columns = piece(slab, kSlab, width_);
    const bool is_packed = matrix.layout == Layout::kPacked;
    const Slab weights = is_packed ? Slab{matrix.data + panel * panel_bytes + slab * slab_bytes, step_bytes}
                                   : pack_slab(matrix, panel, columns, scratch);
    const std::byte* upcoming = weights.data + (is_packed ? ahead : 0);
    std::byte* x = input_at(inputs, slab, tile.tokens.first);
    float* y = results.first + (panel - panels.first) * height;
    if (is_float(type_)) {
      FloatProduct product{type_,          weights.data,
                           weights.stride, columns.size(),
                           floats_at(x),   token_bytes_ / int64_t{sizeof(float)},
                           tokens,         y,
                           results.stride, slab > 0,
                           upcoming,       weights.stride};
      if (!packing_.is_paired()) return machine_->floats.multiply(product);
      product.depth /= 2;
      machine_->floats.multiply_pairs(product);
    } else {
      const Ahead later = slabs - slab <= std::ssize(wanted) ? wanted[slabs - slab - 1] : Ahead();
      kernel_.multiply({weights.data, static_cast<int>(columns.size()), reinterpret_cast<const TokenSlab*>(x), tokens,
                        y, results.stride, slab > 0, later.moved((y - results.first) * int64_t{sizeof(float)}),
                        is_fetched ? nullptr : upcoming, machine_->isa == Isa::kAmx});
    }
  };

  if (width_ == 0) std::fill_n(results.first, tokens * results.stride, 0);
  if (input_bytes(tokens) <= kCachedInputs) {
    const int64_t ahead = tokens == 1 ? kFetchDistance : std::max(kFetchDistance, slab_bytes);
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      for (int64_t slab = 0; slab < slabs; ++slab) multiply_slab(panel, slab, ahead);
    }
  } else {
    for (int64_t slab = 0; slab < slabs; ++slab) {
      for (int64_t panel = panels.first; panel < panels.end; ++panel)
        multiply_slab(panel, slab,
                      panel + 1 < panels.end ? panel_bytes : slab_bytes - (panels.size() - 1) * panel_bytes);
    }
  }
  return {results.first + tile.rows.first % height, results.stride};
}

Results Multiplier::multiply_one(Operand stack, int64_t matrix, const Inputs& inputs, Tile tile,
                                 std::byte* scratch) const {
  if (stack.layout == Layout::kPacked) {
    tile.rows = {matrix * stack.sizes[2] + tile.rows.first, matrix * stack.sizes[2] + tile.rows.end};
  } else {
    stack.data = stack.row(matrix / stack.sizes[1], matrix % stack.sizes[1], 0);
    stack.sizes[0] = stack.sizes[1] = 1;
  }
  return multiply(stack, inputs, tile, scratch);
}

}  // namespace nybble::cpu
