// Products with F32, F16 and BF16 panels. A lane is a row of the panel, and each element of a token is broadcast.
#include "devices/cpu/vector/floats.h"

#include "devices/cpu/fetch.h"
#include "devices/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

// Four vectors give one token enough independent chains to keep up with memory.
constexpr int kVectors = 4;
constexpr int kPanelRows = kVectors * kLanes;
constexpr int kMostTokens = 6;
// With more, transposing rows beforehand costs little. Narrower vectors transpose too few at a time.
constexpr int kMostRowTokens = kIsa == Isa::kAvx512 ? 4 : 0;
// So much of a panel, widened to F32, takes half of the first cache.
constexpr int kWidenedDepth = 16384 / (kPanelRows * sizeof(float));

/// A vector made of 16 bytes from each of several rows: rows[0], rows[step] and so on.
template <class D, class Rows>
HWY_INLINE hn::Vec<D> load_blocks(D d, Rows rows, int step, int64_t offset) {
  if constexpr (d.MaxBytes() == 16) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(rows[0] + offset));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, rows + step * (half.MaxBytes() / 16), step, offset),
                       load_blocks(half, rows, step, offset));
  }
}

/// Transposes the squares that the vectors' 16-byte blocks make.
template <class D, int side>
HWY_INLINE void transpose_blocks(D d, hn::Vec<D> (&square)[side]) {
  NYBBLE_EACH(round, side == 8 ? 3 : 2) {
    hn::Vec<D> shuffled[side];
    NYBBLE_EACH(i, side / 2) {
      shuffled[2 * i] = hn::InterleaveLower(d, square[i], square[i + side / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, square[i], square[i + side / 2]);
    }
    NYBBLE_EACH(i, side) square[i] = shuffled[i];
  }
}

template <class Element>
void interleave_as(const std::byte* const* rows, int64_t depth, Element* panel) {
  constexpr hn::ScalableTag<Element> kTag;
  constexpr int kSide = 16 / sizeof(Element);
  const int64_t whole = depth - depth % kSide;
  for (size_t first = 0; first < kPanelRows; first += hn::MaxLanes(kTag)) {
    for (int64_t k = 0; k < whole; k += kSide) {
      // Otherwise GCC keeps the rows' addresses in vector registers, which is slower than loading them again.
      asm("" : "+r"(rows) : "r"(k));
      hn::Vec<decltype(kTag)> square[kSide];
      NYBBLE_EACH(i, kSide) square[i] = load_blocks(kTag, rows + first + i, kSide, k * sizeof(Element));
      transpose_blocks(kTag, square);
      NYBBLE_EACH(i, kSide) hn::StoreU(square[i], kTag, panel + (k + i) * kPanelRows + first);
    }
  }
  for (int64_t i = whole * kPanelRows; i < depth * kPanelRows; ++i)
    hwy::CopyBytes<sizeof(Element)>(rows[i % kPanelRows] + i / kPanelRows * sizeof(Element), panel + i);
}

void interleave(Type type, const std::byte* from, int64_t stride, int count, int64_t depth, std::byte* panel) {
  const std::byte* rows[kPanelRows];
  for (int i = 0; i < kPanelRows; ++i) rows[i] = from + HWY_MIN(i, count - 1) * stride;
  if (type == Type::F32) return interleave_as(rows, depth, reinterpret_cast<uint32_t*>(panel));
  interleave_as(rows, depth, reinterpret_cast<uint16_t*>(panel));
}

template <bool paired>
HWY_INLINE Floats add_product(Floats sums, Floats weights, Floats input) {
#if HWY_TARGET == HWY_AVX3_DL
  if constexpr (paired) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(input.raw));
    return sums;
  }
#endif
  return hn::MulAdd(weights, input, sums);
}

/// The sums of a few tokens stay in registers, for the whole panel if they fit, else for each half in turn.
template <Type type, int tokens, bool paired>
HWY_NOINLINE void multiply_tile(const FloatProduct& product) {
  constexpr int kWidth = (tokens + 1) * kVectors < kRegisters ? kVectors : kVectors / 2;
  constexpr int kVectorBytes = kLanes * kElementBytes<type>;
  const int64_t x_stride = product.x_stride;
  const int64_t y_stride = product.y_stride;
  const int64_t panel_stride = product.panel_stride;
  const int64_t upcoming_stride = product.upcoming_stride;
  for (int first = 0; first < kVectors; first += kWidth) {
    float* y = product.y + first * kLanes;
    Floats sums[tokens][kWidth];
    NYBBLE_EACH(t, tokens)
      NYBBLE_EACH(v, kWidth) sums[t][v] = product.continues ? load(y + t * y_stride + v * kLanes) : splat(0);
    const std::byte* panel = product.panel + first * kVectorBytes;
    const std::byte* upcoming = product.upcoming + first * kVectorBytes;
    for (const float *x = product.x, *end = x + product.depth; x != end; ++x, panel += panel_stride) {
      NYBBLE_EACH(line, (kWidth * kVectorBytes + kCacheLine - 1) / kCacheLine) fetch(upcoming + line * kCacheLine);
      upcoming += upcoming_stride;
      Floats weights[kWidth];
      NYBBLE_EACH(v, kWidth) weights[v] = load_as<type>(panel + v * kVectorBytes);
      NYBBLE_EACH(t, tokens) {
        const Floats input = splat(x[t * x_stride]);
        NYBBLE_EACH(v, kWidth) sums[t][v] = add_product<paired>(sums[t][v], weights[v], input);
      }
    }
    NYBBLE_EACH(t, tokens)
      NYBBLE_EACH(v, kWidth) store(sums[t][v], y + t * y_stride + v * kLanes);
  }
}

template <Type type, bool paired = false>
void multiply_tiles(FloatProduct product) {
  for (int64_t left = product.tokens; left > 0;) {
    const int tokens = next_tile<kMostTokens>(left);
    with_count<kMostTokens>(tokens, [&]<int count>() NYBBLE_INLINE { multiply_tile<type, count, paired>(product); });
    product.x += tokens * product.x_stride;
    product.y += tokens * product.y_stride;
    left -= tokens;
    // One tile has fetched it all, so the others fetch the tokens that follow their own.
    const int64_t tile_bytes = kMostTokens * product.x_stride * int64_t{sizeof(float)};
    product.upcoming = reinterpret_cast<const std::byte*>(product.x) + tile_bytes;
    product.upcoming_stride = HWY_MIN(tile_bytes / HWY_MAX(product.depth, 1), 2 * kCacheLine);
  }
}

/// Many tokens share one conversion of the panel, a piece at a time.
template <Type type>
void multiply_as(const FloatProduct& product) {
  if (product.tokens <= 2 * kMostTokens) return multiply_tiles<type>(product);
  HWY_ALIGN float widened[kWidenedDepth][kPanelRows];
  FloatProduct part = product;
  part.panel = reinterpret_cast<const std::byte*>(widened);
  part.panel_stride = sizeof widened[0];
  for (int64_t first = 0; first < product.depth; first += kWidenedDepth) {
    part.depth = HWY_MIN(kWidenedDepth, product.depth - first);
    for (int64_t k = 0; k < part.depth; ++k) {
      const std::byte* from = product.panel + (first + k) * product.panel_stride;
      NYBBLE_EACH(v, kVectors) store(load_as<type>(from + v * kLanes * kElementBytes<type>), &widened[k][v * kLanes]);
    }
    multiply_tiles<Type::F32>(part);
    part.x += part.depth;
    part.upcoming += part.depth * product.upcoming_stride;
    part.continues = true;
  }
}

void multiply(const FloatProduct& product) {
  if (product.type == Type::F32) return multiply_as<Type::F32>(product);
  product.type == Type::F16 ? multiply_as<Type::F16>(product) : multiply_as<Type::BF16>(product);
}

/// Rows that lie evenly apart.
struct StridedRows {
  const std::byte* first;
  int64_t stride;

  HWY_INLINE const std::byte* operator[](int row) const { return first + row * stride; }
  HWY_INLINE StridedRows operator+(int rows) const { return {(*this)[rows], stride}; }
};

/// Takes one vector's rows at a time, eight columns at each step. The shuffles run beside the multiplications.
template <int tokens, class D = hn::Rebind<uint16_t, decltype(kF32)>>
HWY_NOINLINE void multiply_row_tile(const FloatProduct& product) {
  constexpr int kSide = 8;
  constexpr int kLines = kPanelRows * sizeof(uint16_t) / kCacheLine;
  const std::byte* upcoming = product.upcoming;
  const int64_t upcoming_stride = product.upcoming_stride;
  const int64_t x_stride = product.x_stride;
  for (int first = 0; first < kPanelRows; first += kLanes) {
    Floats sums[tokens];
    NYBBLE_EACH(t, tokens) sums[t] = product.continues ? load(product.y + t * product.y_stride + first) : splat(0);
    StridedRows rows = StridedRows{product.panel, product.panel_stride} + first;
    for (const float *x = product.x, *end = x + product.depth; x != end; x += kSide) {
      NYBBLE_EACH(share, kSide / kVectors) {
        NYBBLE_EACH(line, kLines) fetch(upcoming + line * kCacheLine);
        upcoming += upcoming_stride;
      }
      // Otherwise GCC counts up an address for each row, and runs out of registers.
      asm("" : "+r"(rows.first), "+r"(x));
      hn::Vec<D> square[kSide];
      NYBBLE_EACH(i, kSide) square[i] = load_blocks(D(), rows + i, kSide, 0);
      rows.first += kSide * sizeof(uint16_t);
      transpose_blocks(D(), square);
      NYBBLE_EACH(i, kSide)
        NYBBLE_EACH(t, tokens) sums[t] = hn::MulAdd(from_halves(square[i]), splat(x[t * x_stride + i]), sums[t]);
    }
    NYBBLE_EACH(t, tokens) store(sums[t], product.y + t * product.y_stride + first);
  }
}

template <int most = kMostRowTokens>
void multiply_rows([[maybe_unused]] const FloatProduct& product) {
  if constexpr (most > 0)
    with_count<most>(static_cast<int>(product.tokens),
                     [&]<int count>() NYBBLE_INLINE { multiply_row_tile<count>(product); });
}

/// Intel's processors have the instruction too, but it gains them nothing.
bool prefers_pairs() {
#if HWY_TARGET == HWY_AVX3_DL
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

constexpr FloatKernels kKernels{kPanelRows,
                                interleave,
                                multiply,
                                multiply_rows,
                                kMostRowTokens,
                                prefers_pairs,
                                multiply_tiles<Type::F32, kIsa == Isa::kAvx512>};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(FloatKernels);
