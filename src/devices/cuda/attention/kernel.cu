// Attention on tensor cores. A block takes some rows that share a key head and a sequence, and goes through their keys
// a tile at a time, keeping for each row its running top score, total and sums. Where there are few rows, several
// blocks share out the keys, and the last of them to finish merges their records.
#include <cfloat>

#include "devices/cuda/attention/pieces.cuh"

namespace nybble::cuda::attention {
namespace {

// Shares are 2^(score - top). A new top lies this far below the largest score, so that small shares keep their
// precision in F16. It stays until a share would near the end of that type's range, as moving it scales all the sums.
constexpr float kHeadroom = 8;
constexpr float kMostHeadroom = 15;

__device__ float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// The state of one row's softmax. Scores are in powers of two.
struct Running {
  float top = -FLT_MAX;
  float total = 0;
};

/// One warp's rows, in strips of 16. Lane 4g + t has rows g and g + 8 of each.
template <Form form>
class Warp {
 public:
  static constexpr int kStrips = form.is_wide ? 2 : 1;
  static constexpr int kKeys = form.is_wide ? kTileKeys : 16;
  using Scores = std::array<std::array<Sums, kKeys / 8>, kStrips>;

  __device__ static int number() { return static_cast<int>(threadIdx.x / kWarp); }
  __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
  __device__ static int first_row() { return form.is_wide ? number() * 16 : 0; }
  __device__ static int first_key() { return form.is_wide ? 0 : number() * kKeys; }
  __device__ static int row(int strip, int half) { return first_row() + strip * 64 + half * 8 + lane() / 4; }

  __device__ static void add_products(Scores& scores, uint32_t queries, uint32_t keys) {
    if constexpr (form.is_wide && kHasWarpgroups) {
      for (Square& strip : scores) warpgroup::settle(strip);
      warpgroup::begin();
#pragma unroll
      for (int i = 0; i < kStrips * form.chunk / 16; ++i) {
        const int strip = i % kStrips;
        const int step = i / kStrips;
        warpgroup::add_transposed_product(
            scores[strip], warpgroup::describe(queries) + offset(form.rows(), 0, 0, 4 * strip, step) / 16,
            warpgroup::describe(keys) + offset(kTileKeys, 0, 0, 0, step) / 16);
      }
      warpgroup::end();
      for (Square& strip : scores) warpgroup::settle(strip);
    } else {
#pragma unroll
      for (int step = 0; step < form.chunk / 16; ++step) {
        std::array<std::array<Pair, 4>, kStrips> q;
#pragma unroll
        for (int strip = 0; strip < kStrips; ++strip)
          q[strip] =
              load_matrices(queries + offset(form.rows(), first_row() + lane() % 16, lane() / 16, 4 * strip, step));
#pragma unroll
        for (int n = 0; n < kKeys / 16; ++n) {
          const auto k = load_matrices(
              keys + offset(kTileKeys, first_key() + lane() / 16 * 8 + lane() % 8, lane() / 8 % 2, n, step));
#pragma unroll
          for (int strip = 0; strip < kStrips; ++strip) {
            multiply_add(scores[strip][2 * n], q[strip], k[0], k[1]);
            multiply_add(scores[strip][2 * n + 1], q[strip], k[2], k[3]);
          }
        }
      }
    }
  }

  /// Turns one tile's products into shares, and brings the sums to the same top.
  __device__ void weigh(Scores& scores, const Job& job, const Row* rows, int tile, bool is_special, float key_scale) {
    std::array<float, 2 * kStrips> scales;
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i) scales[i] = rows[row(i / 2, i % 2)].scale * key_scale;
    if (is_special) {
#pragma unroll
      for (int i = 0; i < 2 * kStrips; ++i) {
        adjust(scores[i / 2], i % 2, job, rows[row(i / 2, i % 2)], tile, scales[i]);
        scales[i] = 1;
      }
    }
    std::array<float, 2 * kStrips> shrinks;
    bool any_shrinks = false;
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i) {
      shrinks[i] = to_shares(scores[i / 2], i % 2, scales[i] * kLog2E, running_[i]);
      any_shrinks |= shrinks[i] != 1;
    }
    if (__any_sync(kAllLanes, any_shrinks)) scale_sums(shrinks);
  }

  __device__ void add_values(const Scores& shares, uint32_t values, float scale) {
    if (scale != value_scale_) {
      std::array<float, 2 * kStrips> ratios;
      ratios.fill(value_scale_ / scale);
      scale_sums(ratios);
      value_scale_ = scale;
    }
    std::array<std::array<std::array<Pair, 4>, kStrips>, kKeys / 16> p;
#pragma unroll
    for (int i = 0; i < kKeys / 4 * kStrips; ++i) {
      const int n = i / 4 / kStrips;
      const Sums& four = shares[i / 4 % kStrips][2 * n + i / 2 % 2];
      p[n][i / 4 % kStrips][i % 4] = to_pair(four[i % 2 * 2], four[i % 2 * 2 + 1]);
    }
    if constexpr (form.is_wide && kHasWarpgroups) {
      for (Square& square : sums_) warpgroup::settle(square);
      warpgroup::begin();
#pragma unroll
      for (int i = 0; i < kKeys / 16 * kSquares; ++i) {
        const int square = i % kSquares;
        warpgroup::add_product(
            sums_[square], p[i / kSquares][square % kStrips],
            warpgroup::describe(values) + offset(kTileKeys, 0, 0, i / kSquares, square / kStrips * 4) / 16);
      }
      warpgroup::end();
      for (Square& square : sums_) warpgroup::settle(square);
    } else {
#pragma unroll
      for (int n = 0; n < kKeys / 16; ++n) {
#pragma unroll
        for (int step = 0; step < form.chunk / 16; ++step) {
          const auto v =
              load_matrices<true>(values + offset(kTileKeys, first_key() + lane() % 16, lane() / 16, n, step));
#pragma unroll
          for (int strip = 0; strip < kStrips; ++strip) {
            multiply_add(sums(strip, 2 * step), p[n][strip], v[0], v[1]);
            multiply_add(sums(strip, 2 * step + 1), p[n][strip], v[2], v[3]);
          }
        }
      }
    }
  }

  /// Gives each of the first `rows` rows to the writer that `writer_for(row, running)` makes.
  template <class WriterFor>
  __device__ void write(int rows, const WriterFor& writer_for) {
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i) {
      const Running running{running_[i].top, across_lanes<4>(running_[i].total, Sum{})};
      if (row(i / 2, i % 2) >= rows) continue;
      const auto writer = writer_for(row(i / 2, i % 2), running);
#pragma unroll
      for (int n = 0; n < form.chunk / 8; ++n) {
        const Sums& four = sums(i / 2, n);
        writer.put(n * 8 + lane() % 4 * 2, four[i % 2 * 2] * value_scale_, four[i % 2 * 2 + 1] * value_scale_);
      }
    }
  }

 private:
  using StripScores = typename Scores::value_type;
  static constexpr int kSquares = kStrips * form.chunk / 64;

  __device__ Sums& sums(int strip, int octet) { return sums_[octet / 8 * kStrips + strip][octet % 8]; }

  /// octet_offset(rows, row + 16 * down, octet + 2 * across), in a form whose constants the compiler can fold.
  __device__ static int offset(int rows, int row, int octet, int down, int across) {
    return (octet_offset(rows, row, octet) ^ across % 4 * 32) + (across / 4 * rows + down * 16) * 128;
  }

  /// From products to scores, with the cap, the mask and the range.
  __device__ static void adjust(StripScores& scores, int half, const Job& job, const Row& row, int tile, float scale) {
    const int first = tile * kTileKeys + first_key() + lane() % 4 * 2;
    const auto for_each_score = [&](const auto& action) {
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) action(first + i / 2 * 8 + i % 2, scores[i / 2][2 * half + i % 2]);
    };
    const Range keys = row.keys;
    const float cap = job.soft_cap;
    if (cap > 0) {
      const float rate = __fdividef(2 * kLog2E * scale, cap);
      for_each_score(
          [&](int /*key*/, float& score) { score = cap - __fdividef(2 * cap, 1 + exp2_fast(score * rate)); });
      scale = 1;
    }
    for_each_score([&](int key, float& score) { score = keys.holds(key) ? score * scale : kHidden; });
    if (row.mask == nullptr) return;
    for_each_score([&](int key, float& score) {
      const float bias = mask_at(job, row, min(key, job.most_keys - 1));
      score = bias == kHidden ? kHidden : score + bias * row.slope;
    });
  }

  /// Gives what the row's earlier shares have to be multiplied by.
  __device__ static float to_shares(StripScores& scores, int half, float scale, Running& running) {
    float largest = kHidden;
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) largest = fmaxf(largest, scores[i / 2][2 * half + i % 2]);
    largest = across_lanes<4>(largest, Max{}) * scale;
    const float top = largest - running.top > kMostHeadroom ? largest - kHeadroom : running.top;
    const float shrink = exp2_fast(running.top - top);
    running = {top, running.total * shrink};
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = exp2_fast(score * scale - top);
      running.total += score;
    }
    return shrink;
  }

  __device__ void scale_sums(const std::array<float, 2 * kStrips>& factors) {
#pragma unroll
    for (int i = 0; i < 4 * kStrips; ++i) {
#pragma unroll
      for (int n = 0; n < form.chunk / 8; ++n) sums(i / 4, n)[i % 4] *= factors[i / 2];
    }
  }

  std::array<Square, kSquares> sums_{};
  std::array<Running, 2 * kStrips> running_{};
  float value_scale_ = 1;
};

/// Stores a row's sums, either finished or as a record.
struct Writer {
  float* to;
  float factor;
  int size;

  __device__ static Writer record(float* to, int chunk, Running running) {
    if (threadIdx.x % 4 == 0) *reinterpret_cast<float2*>(to + chunk) = {running.top, running.total};
    return {to, 1, chunk};
  }

  __device__ static Writer result(const Job& job, const Place& place, const Row& row, int chunk, Running running) {
    const float sink = job.sinks != nullptr ? exp2_fast(job.sinks[row.head] * kLog2E - running.top) : 0;
    const int first = place.value_chunk * chunk;
    return {reinterpret_cast<float*>(job.result.row(place.batch, row.token, row.head)) + first,
            running.total == 0 ? 0 : 1 / (running.total + sink), static_cast<int>(job.result.sizes[3]) - first};
  }

  __device__ void put(int at, float first, float second) const {
    if (size % 2 == 0 && at < size) {
      *reinterpret_cast<float2*>(to + at) = {first * factor, second * factor};
    } else {
      if (at < size) to[at] = first * factor;
      if (at + 1 < size) to[at + 1] = second * factor;
    }
  }
};

/// Merges the `count` consecutive records of each row, which start at `records_of(row)`. A thread takes four sums.
template <Form form, class RecordsOf, class WriterFor>
__device__ void merge(int rows, int count, const RecordsOf& records_of, const WriterFor& writer_for) {
  constexpr int kQuads = form.chunk / 4;
  const int at = static_cast<int>(threadIdx.x) % kQuads * 4;
  for (int row = static_cast<int>(threadIdx.x) / kQuads; row < rows; row += kThreads / kQuads) {
    const float* record = records_of(row);
    Running all;
    Quad sums{};
#pragma unroll 8
    for (int i = 0; i < count; ++i, record += form.record()) {
      const auto [top, total] = *reinterpret_cast<const float2*>(record + form.chunk);
      const float4 part = *reinterpret_cast<const float4*>(record + at);
      const float higher = fmaxf(all.top, top);
      const float kept = exp2_fast(all.top - higher);
      const float added = exp2_fast(top - higher);
      all = {higher, all.total * kept + total * added};
      sums = {sums[0] * kept + part.x * added, sums[1] * kept + part.y * added, sums[2] * kept + part.z * added,
              sums[3] * kept + part.w * added};
    }
    const Writer writer = writer_for(row, all);
    writer.put(at, sums[0], sums[1]);
    writer.put(at + 2, sums[2], sums[3]);
  }
}

/// Whether the block is the last of `count` to get here. If so, it sees what the others wrote.
__device__ bool is_last_of(int count, unsigned* counter) {
  __threadfence();
  __syncthreads();
  const bool is_last = __syncthreads_or(threadIdx.x == 0 && atomicInc(counter, count - 1) == count - 1U) != 0;
  if (is_last) __threadfence();
  return is_last;
}

template <Form form>
__device__ void finish(const Job& job, const Place& place, const Row* rows, Warp<form>& warp, int splits) {
  const auto records_of = [&](int index) {
    const Axes& sizes = job.result.sizes;
    const int64_t row = (place.batch * sizes[1] + rows[index].token) * sizes[2] + rows[index].head;
    return job.records + (row * job.value_chunks + place.value_chunk) * job.splits * form.record();
  };
  const auto to_result = [&](int row, Running running) {
    return Writer::result(job, place, rows[row], form.chunk, running);
  };
  const auto from_block = [&](int row, Running running) {
    return splits == 1 ? to_result(row, running)
                       : Writer::record(records_of(row) + blockIdx.y * form.record(), form.chunk, running);
  };
  if constexpr (form.is_wide) {
    warp.write(place.rows(), from_block);
  } else {
    constexpr int kWarps = kThreads / kWarp;
    const auto of_warps = [](int row) { return reinterpret_cast<float*>(panels()) + row * kWarps * form.record(); };
    __syncthreads();
    warp.write(place.rows(), [&](int row, Running running) {
      return Writer::record(of_warps(row) + warp.number() * form.record(), form.chunk, running);
    });
    __syncthreads();
    merge<form>(place.rows(), kWarps, of_warps, from_block);
  }
  if (splits > 1 && is_last_of(splits, job.counters + blockIdx.x))
    merge<form>(place.rows(), splits, records_of, to_result);
}

template <Form form>
__device__ __forceinline__ void attend_in(const Job& job) {
  __shared__ std::array<Row, form.rows()> rows;
  __shared__ Survey survey;
  allow_next_kernel();
  Place place(job);
  if (!job.knows_keys_early) wait_for_inputs();
  place.look(job);

  const int first_tile = place.seen_by_any.begin / kTileKeys;
  const int tiles = max(ceil_div(place.seen_by_any.end, kTileKeys) - first_tile, 0);
  const int splits = tiles <= 2 * form.least_split_tiles() ? 1 : min(job.splits, tiles / form.least_split_tiles());
  const int split = static_cast<int>(blockIdx.y);
  if (place.tokens == 0 || split >= splits) return;
  const Range own = {first_tile + tiles * split / splits, first_tile + tiles * (split + 1) / splits};
  if (threadIdx.x < form.rows()) rows[threadIdx.x] = place.row(job, static_cast<int>(threadIdx.x));

  std::byte* queries = panels() + form.buffers() * form.piece_bytes();
  Warp<form> warp;
  for (int first = own.begin; first == own.begin || first < own.end; first += Survey::kTiles) {
    const int count = min(own.end - first, Survey::kTiles);
    __syncthreads();
    survey.take(job, place, rows.data(), {first, first + count});
    __syncthreads();
    Pieces<form> pieces(job, place, survey, count);
    if (!form.is_wide && job.knows_keys_early) pieces.prefetch_first();
    wait_for_inputs();
    pieces.start();
    if (first == own.begin) load_queries<form>(job, place, rows.data(), queries);

    for (int tile = pieces.next_tile(-1); tile < count; tile = pieces.next_tile(tile)) {
      typename Warp<form>::Scores scores{};
      float key_scale = 1;
      for (int chunk = 0; chunk < job.key_chunks; ++chunk) {
        const auto keys = pieces.take(tile, chunk);
        if (chunk > 0 && keys.scale != key_scale) {
          const float ratio = key_scale / keys.scale;
          for (auto& strip : scores) {
#pragma unroll
            for (int i = 0; i < Warp<form>::kKeys / 2; ++i) strip[i / 4][i % 4] *= ratio;
          }
        }
        key_scale = keys.scale;
        warp.add_products(scores, shared_address(queries) + chunk * form.rows() * form.chunk * 2, keys.address);
      }
      warp.weigh(scores, job, rows.data(), first + tile, survey.special[tile] != 0, key_scale);
      const auto values = pieces.take(tile, job.key_chunks);
      warp.add_values(scores, values.address, values.scale);
    }
  }
  finish<form>(job, place, rows.data(), warp, splits);
}

// nvcc cannot launch a kernel whose template argument is a struct.
template <int chunk, bool is_wide>
__global__ void __launch_bounds__(kThreads, is_wide ? 2 : 3) attend(const __grid_constant__ Job job) {
  attend_in<Form{chunk, is_wide}>(job);
}

}  // namespace

void launch(const Context& context, Form form, const Grid& grid, const Job& job) {
  const auto narrow = form.chunk == 64 ? attend<64, false> : attend<128, false>;
  const auto wide = form.chunk == 64 ? attend<64, true> : attend<128, true>;
  context.launch(form.is_wide ? wide : narrow, grid, job);
}

}  // namespace nybble::cuda::attention
