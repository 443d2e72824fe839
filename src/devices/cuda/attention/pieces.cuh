// Brings a block's queries, keys and values to shared memory as F16.
#pragma once

#include "devices/cuda/attention/view.cuh"
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda::attention {

/// The buffers, and after them the queries.
__device__ inline std::byte* panels() {
  static_assert(kSlackBytes >= kPanelAlignment);
  return shared_memory() + (0 - shared_address(shared_memory())) % kPanelAlignment;
}

/// Eight lanes convert a row, and divide it by a power of two of its own.
template <Form form>
__device__ void load_queries(const Job& job, const Place& place, Row* rows, std::byte* to) {
  constexpr int kLanes = 8;
  const int size = static_cast<int>(job.query.sizes[3]);
  const int thread = static_cast<int>(threadIdx.x);
  const auto query = [&](int index) {
    const std::byte* row = job.query.row(place.batch, rows[index].token, rows[index].head);
    return index < place.rows() ? reinterpret_cast<const float*>(row) : nullptr;
  };
  for (int at = 0; form.is_wide && thread < place.rows() && at < size; at += 16) prefetch(query(thread) + at);

#pragma unroll 1
  for (int index = thread / kLanes; index < form.rows(); index += kThreads / kLanes) {
    const float* from = query(index);
    const auto for_each_quad = [&](const auto& action) {
#pragma unroll 1
      for (int first = thread % kLanes * 4; first < job.key_chunks * form.chunk; first += form.chunk) {
        std::array<Quad, form.chunk / kLanes / 4> quads;
#pragma unroll
        for (int i = 0; i < std::ssize(quads); ++i) quads[i] = load_quad(from, first + i * kLanes * 4, size);
#pragma unroll
        for (int i = 0; i < std::ssize(quads); ++i) action(first + i * kLanes * 4, quads[i]);
      }
    };
    float largest = 0;
    for_each_quad([&](int /*at*/, const Quad& x) { largest = fmaxf(largest, largest_magnitude(x)); });
    const int exponent = half_range_exponent(across_lanes<kLanes>(largest, Max{}));
    if (thread % kLanes == 0) rows[index].scale = power_of_two(exponent) * fabsf(job.scale);
    // The query takes the scale's sign, so that the largest product has the largest score.
    const float factor = copysignf(inverse_power_of_two(exponent), job.scale);
    for_each_quad([&](int at, const Quad& x) {
      *reinterpret_cast<uint2*>(to + octet_offset(form.rows(), index, at / 8) + at % 8 * 2) = to_halves(x, factor);
    });
  }
}

/// One chunk of a tile's keys or values, where the cache holds it.
struct Piece {
  const std::byte* first;  ///< The start of the chunk in the tile's first row.
  int64_t stride;
  uint64_t live;
  int size;  ///< The elements of a row that are in this chunk.
  int chunk;
};

/// A thread moves one octet of every so many keys. Those that are not live, or past the row's end, become zeros.
template <int chunk>
__device__ void start_piece(const Piece& piece, std::byte* to) {
  constexpr int kOctets = chunk / 8;
  const int octet = static_cast<int>(threadIdx.x) % kOctets;
  const int first_key = static_cast<int>(threadIdx.x) / kOctets;
  const uint64_t live = octet * 8 < piece.size ? piece.live >> first_key : 0;
  const std::byte* from = piece.first + first_key * piece.stride + octet * 16;
  to += octet_offset(kTileKeys, first_key, octet);
#pragma unroll
  for (int key = 0; key < kTileKeys; key += kThreads / kOctets)
    start_copy(to + key * 128, from + key * piece.stride, (live >> key & 1) != 0);
}

/// Brings a piece to the second-level cache. Two threads share a row.
__device__ inline void prefetch_piece(const Piece& piece, int row_bytes) {
  const unsigned key = threadIdx.x / 2;
  if ((piece.live >> key & 1) == 0) return;
#pragma unroll 1
  for (int at = static_cast<int>(threadIdx.x % 2) * 64; at < row_bytes; at += 128)
    prefetch(piece.first + key * piece.stride + at);
}

/// Starts copying a piece's blocks as they are, with rows `pitch` bytes apart. Two threads share a row.
__device__ __noinline__ inline void start_blocks(const Piece piece, int row_bytes, int pitch, std::byte* to) {
  const bool is_aligned = (reinterpret_cast<intptr_t>(piece.first) | piece.stride | row_bytes) % 4 == 0;
  const int step = is_aligned ? 4 : 2;
  const unsigned key = threadIdx.x / 2;
  if ((piece.live >> key & 1) == 0) return;
  const std::byte* from = piece.first + key * piece.stride;
  to += key * pitch;
  for (int at = static_cast<int>(threadIdx.x % 2) * step; at < row_bytes; at += 2 * step) {
    if (is_aligned)
      start_word_copy(to + at, from + at);
    else
      *reinterpret_cast<uint16_t*>(to + at) = *reinterpret_cast<const uint16_t*>(from + at);
  }
}

/// A block in registers.
template <class F>
struct HeldBlock {
  std::array<uint16_t, F::kBytes / 2> halves{};

  __device__ uint8_t operator[](int byte) const { return halves[byte / 2] >> byte % 2 * 8; }

  template <Field field, int index = 0>
  __device__ uint32_t number() const {
    constexpr Bits kBits = formats::locate<F>(field, index);
    return kBits.read(*this);
  }

  __device__ float step() const { return F::scale(number<Field::kScale>()); }
  __device__ float offset() const {
    constexpr int kZero = F::kFamily == formats::Family::kTable ? 128 : F::kZero;
    return formats::kHasMin<F> ? F::min_scale(number<Field::kMinScale>()) : step() * -kZero;
  }
  /// Two weights before their step and offset, times 2^-24: see fragments.cuh.
  template <int first>
  __device__ half2 codes() const {
    const uint32_t low = number<Field::kCode, first>();
    const uint32_t high = number<Field::kCode, first + 1>();
    if constexpr (F::kFamily == formats::Family::kTable)
      return as_half2(kTable<F>[low] + 128 | kTable<F>[high] + 128 << 16);
    return as_half2(low | high << 16);
  }
};

/// Turns the blocks that `start_blocks` copied into halves, in place. A thread takes two blocks.
template <class F>
__device__ int decode_blocks(const Piece& piece, std::byte* data) {
  static_assert(F::kWeights == 32 && F::kStep == 1);
  const int blocks = piece.chunk / F::kWeights;
  const int key = static_cast<int>(threadIdx.x) * 2 / blocks;
  const int first = static_cast<int>(threadIdx.x) * 2 % blocks;
  std::array<HeldBlock<F>, 2> held;
  float largest = 0;
  unrolled<2>([&]<int i>() {
    if (key >= kTileKeys || (piece.live >> key & 1) == 0 || (first + i) * F::kWeights >= piece.size) return;
    held[i] = reinterpret_cast<const HeldBlock<F>*>(data)[threadIdx.x * 2 + i];
    largest = fmaxf(largest, fmaxf(fabsf(held[i].step()) * 0x1p24F, fabsf(held[i].offset()) * 2));
  });
  const int exponent = half_range_exponent(across_block(largest, Max{}));
#pragma unroll 1
  for (int i = 0; key < kTileKeys && i < 2; ++i, held[0] = held[1]) {
    const half2 step = __float2half2_rn(held[0].step() * inverse_power_of_two(exponent - 24));
    const half2 offset = __float2half2_rn(held[0].offset() * inverse_power_of_two(exponent));
    unrolled<4>([&]<int octet>() {
      std::array<Pair, 4> pairs;
      unrolled<4>(
          [&]<int j>() { pairs[j] = as_pair(__hfma2(held[0].template codes<octet * 8 + 2 * j>(), step, offset)); });
      *reinterpret_cast<uint4*>(data + octet_offset(kTileKeys, key, (first + i) * 4 + octet)) = {pairs[0], pairs[1],
                                                                                                 pairs[2], pairs[3]};
    });
  }
  return exponent;
}

/// Reads a piece of any float type twice: for its largest magnitude, and to store it as halves.
__device__ inline int convert_floats(const Piece& piece, Type type, std::byte* to) {
  const int column = static_cast<int>(threadIdx.x) % piece.chunk;
  const auto for_each_element = [&](const auto& action) {
#pragma unroll 4
    for (int key = static_cast<int>(threadIdx.x) / piece.chunk; key < kTileKeys; key += kThreads / piece.chunk) {
      const std::byte* from = piece.first + key * piece.stride + column * (type == Type::F32 ? 4 : 2);
      action(key, (piece.live >> key & 1) != 0 && column < piece.size ? load_number(type, from) : 0);
    }
  };
  float largest = 0;
  for_each_element([&](int /*key*/, float x) { largest = fmaxf(largest, fabsf(x)); });
  const int exponent = half_range_exponent(across_block(largest, Max{}));
  for_each_element([&](int key, float x) {
    reinterpret_cast<half*>(to + octet_offset(kTileKeys, key, column / 8))[column % 8] =
        __float2half_rn(x * inverse_power_of_two(exponent));
  });
  return exponent;
}

/// The whole block converts a piece to halves, and gets the power of two that it was divided by.
__device__ __noinline__ inline float convert_piece(const Piece piece, Type type, std::byte* data) {
  int exponent = 0;
  if (!formats::with_format<CacheFormats>(type,
                                          [&]<class F>(F /*format*/) { exponent = decode_blocks<F>(piece, data); }))
    exponent = convert_floats(piece, type, data);
  warpgroup::publish();
  __syncthreads();
  // A piece of zeros has the least exponent. Bringing the sums to that would overflow them.
  return power_of_two(exponent == half_range_exponent(0) ? 127 : exponent);
}

/// The pieces of a stretch of tiles, in the order of use: each live tile's chunks of keys, then one chunk of values.
template <Form form>
class Pieces {
 public:
  __device__ Pieces(const Job& job, const Place& place, const Survey& survey, int tiles)
      : job_(job), survey_(survey), tiles_(tiles), value_chunk_(place.value_chunk) {
    const unsigned repeats = static_cast<unsigned>(job.query.sizes[0]) / static_cast<unsigned>(job.keys.sizes[0]);
    keys_ = job.keys.row(place.batch / repeats, 0, place.key_head);
    values_ = job.values.row(place.batch / repeats, 0, place.key_head);
    ahead_ = {next_tile(-1), 0};
  }

  /// The first live tile after `tile`.
  __device__ int next_tile(int tile) const {
    do ++tile;
    while (tile < tiles_ && survey_.live[tile] == 0);
    return tile;
  }

  /// This may come before earlier kernels have finished.
  __device__ void prefetch_first() const {
    Cursor cursor = ahead_;
#pragma unroll 1
    for (int i = 0; i < form.buffers() && cursor.tile < tiles_; ++i, advance(cursor)) {
      const Piece next = piece(cursor);
      prefetch_piece(next, cache(cursor).bytes(next.size));
    }
  }

  __device__ void start() {
#pragma unroll 1
    for (int i = 0; i < form.buffers() - 1; ++i) fetch_next(i);
  }

  /// A piece that is ready, and the power of two that it was divided by.
  struct Ready {
    uint32_t address;
    float scale;
  };

  /// The next piece, which is that chunk of that tile. The whole block calls it, and is done with the last one.
  __device__ Ready take(int tile, int chunk) {
    wait_for_copies<form.buffers() - 2>();
    if constexpr (form.is_wide) warpgroup::publish();
    __syncthreads();
    fetch_next((current_ + form.buffers() - 1) % form.buffers());
    std::byte* data = buffer(current_);
    current_ = (current_ + 1) % form.buffers();
    const Cursor cursor{tile, chunk};
    return {shared_address(data), cache(cursor).is_direct ? 1 : convert_piece(piece(cursor), cache(cursor).type, data)};
  }

 private:
  struct Cursor {
    int tile;
    int chunk;  ///< One past the keys' last for the values.
  };

  __device__ static std::byte* buffer(unsigned index) { return panels() + index * form.piece_bytes(); }
  __device__ bool is_values(Cursor cursor) const { return cursor.chunk == job_.key_chunks; }
  __device__ const Cache& cache(Cursor cursor) const { return is_values(cursor) ? job_.values : job_.keys; }

  __device__ void advance(Cursor& cursor) const {
    cursor = is_values(cursor) ? Cursor{next_tile(cursor.tile), 0} : Cursor{cursor.tile, cursor.chunk + 1};
  }

  __device__ Piece piece(Cursor cursor) const {
    const Cache& from = cache(cursor);
    const int chunk = is_values(cursor) ? value_chunk_ : cursor.chunk;
    const std::byte* rows = (is_values(cursor) ? values_ : keys_) + survey_.first_rows[cursor.tile] * from.strides[1];
    return {rows + chunk * from.bytes(form.chunk), from.strides[1], survey_.live[cursor.tile],
            min(static_cast<int>(from.sizes[3]) - chunk * form.chunk, form.chunk), form.chunk};
  }

  __device__ void fetch_next(unsigned index) {
    if (ahead_.tile < tiles_) {
      const Cache& from = cache(ahead_);
      const Piece next = piece(ahead_);
      if (from.is_direct) {
        start_piece<form.chunk>(next, buffer(index));
      } else if (from.is_blocks) {
        start_blocks(next, from.bytes(next.size), from.bytes(form.chunk), buffer(index));
      } else {
        prefetch_piece(next, from.bytes(next.size));
      }
      advance(ahead_);
    }
    group_copies();
  }

  const Job& job_;
  const Survey& survey_;
  int tiles_;
  int value_chunk_;
  const std::byte* keys_;
  const std::byte* values_;
  Cursor ahead_;
  unsigned current_ = 0;
};

}  // namespace nybble::cuda::attention
