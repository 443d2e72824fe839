// Attention on tensor cores. A block takes some rows that share a key head and a sequence, and goes through their keys
// a tile at a time, keeping for each row its running top score, total and sums. Where there are few rows, several
// blocks share out the keys, and the last of them to finish merges their records.
#include "devices/cuda/attention/loader.cuh"
#include "devices/cuda/attention/warp.cuh"

namespace nybble::cuda::attention {
namespace {

static_assert(kSlackBytes >= kPanelAlignment);

/// The threads that work, which are whole teams: those that have no rows end at once.
struct Workers {
  int count;

  __device__ static int thread() { return static_cast<int>(threadIdx.x) - kLoaders; }
  __device__ void meet() const { cuda::meet(2, count); }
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
    const int size = static_cast<int>(job.result.sizes[3]);
    const int first = place.value_chunk * chunk;
    return {job.result.as<float>() + int64_t{row.number} * size + first, running.inverse_total(row.sink), size - first};
  }

  /// `count` pairs that lie `step` apart, which `pair(i)` gives.
  template <int count, class PairAt>
  __device__ void put(int first, int step, const PairAt& pair) const {
    if (size % 2 == 0) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (i * step < size - first)
          *reinterpret_cast<float2*>(to + first + i * step) = {pair(i).x * factor, pair(i).y * factor};
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < 2 * count; ++i) {
      if (const int at = i / 2 * step + i % 2; at < size - first)
        to[first + at] = (i % 2 == 0 ? pair(i / 2).x : pair(i / 2).y) * factor;
    }
  }
};

/// Merges the `count` consecutive records of each row, which start at `records_of(row)`. A thread takes four sums.
template <Form form, int at_once, class RecordsOf, class WriterFor>
__device__ void merge(Workers workers, int rows, int count, const RecordsOf& records_of, const WriterFor& writer_for) {
  constexpr int kQuads = form.chunk / 4;
  const int at = Workers::thread() % kQuads * 4;
#pragma unroll 1
  for (int row = Workers::thread() / kQuads; row < rows; row += workers.count / kQuads) {
    const float* records = records_of(row);
    Running all;
    Quad sums{};
#pragma unroll 1
    for (int first = 0; first < count; first += at_once, records += at_once * form.record()) {
      std::array<float2, at_once> states;
      std::array<float4, at_once> parts;
      float top = all.top;
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        const float* record = records + i * form.record();
        states[i] = first + i < count ? *reinterpret_cast<const float2*>(record + form.chunk) : float2{-FLT_MAX, 0};
        parts[i] = first + i < count ? *reinterpret_cast<const float4*>(record + at) : float4{};
        top = fmaxf(top, states[i].x);
      }
      const float kept = exp2_fast(all.top - top);
      all = {top, all.total * kept};
      sums = {sums[0] * kept, sums[1] * kept, sums[2] * kept, sums[3] * kept};
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        const float share = exp2_fast(states[i].x - top);
        all.total += states[i].y * share;
        sums = {sums[0] + parts[i].x * share, sums[1] + parts[i].y * share, sums[2] + parts[i].z * share,
                sums[3] + parts[i].w * share};
      }
    }
    writer_for(row, all).template put<2>(at, 2, [&](int i) { return float2{sums[2 * i], sums[2 * i + 1]}; });
  }
}

/// Whether the block is the last of `count` to get here. If so, it sees what the others wrote.
__device__ bool is_last_of(Workers workers, int count, unsigned* counter) {
  __shared__ bool is_last;
  workers.meet();
  if (Workers::thread() == 0) {
    __threadfence();
    is_last = atomicInc(counter, count - 1) == count - 1U;
    __threadfence();
  }
  workers.meet();
  return is_last;
}

template <Form form>
__device__ void finish(const Job& job, const Place& place, const Row* rows, Workers workers, const Warp<form>& warp,
                       int splits) {
  const auto records_of = [&](int index) {
    return job.records +
           (int64_t{rows[index].number} * job.value_chunks + place.value_chunk) * job.splits * form.record();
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
    constexpr int kWarps = kLoaders / kWarp;
    const auto of_warps = [](int row) {
      return reinterpret_cast<float*>(aligned_panels()) + row * kWarps * form.record();
    };
    workers.meet();
    warp.write(place.rows(), [&](int row, Running running) {
      return Writer::record(of_warps(row) + warp.number() * form.record(), form.chunk, running);
    });
    workers.meet();
    merge<form, kWarps>(workers, place.rows(), kWarps, of_warps, from_block);
  }
  if (splits > 1 && is_last_of(workers, splits, job.counters + blockIdx.x))
    merge<form, form.is_wide ? 8 : 11>(workers, place.rows(), splits, records_of, to_result);
}

/// Takes pieces from the ring until it ends.
template <Form form>
__device__ void consume(const Job& job, const Row* rows, const Ring& ring, uint32_t queries, Warp<form>& warp) {
  Cursor cursor;
  const auto take = [&] {
    ring.filled(cursor.index).wait(cursor.parity);
    return ring.labels[cursor.index];
  };
  const auto data = [&] { return shared_address(buffer<form>(cursor.index)); };
  const auto give_back = [&] {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) ring.emptied(cursor.index).arrive();
    cursor.advance(job.buffers);
  };
  for (Label keys = take(); keys.first_key >= 0; keys = take()) {
    typename Warp<form>::Scores scores{};
#pragma unroll 1
    for (int chunk = 0;;) {
      warp.add_products(scores, queries + chunk * form.rows() * form.chunk * 2, data());
      give_back();
      if (++chunk == job.key_chunks) break;
      const float earlier = std::exchange(keys.scale, take().scale);
#pragma unroll
      for (int i = 0; i < Warp<form>::kKeys / 2; ++i) scores[i / 4][i % 4] *= __fdividef(earlier, keys.scale);
    }
    warp.weigh(scores, job, rows, keys.first_key, keys.is_special, keys.scale);
    const float value_scale = take().scale;
    warp.add_values(scores, data(), value_scale);
    give_back();
  }
}

template <Form form>
__device__ __forceinline__ void attend_in(const Job& job) {
  __shared__ std::array<Row, form.rows()> rows;
  __shared__ Survey survey;
  __shared__ Ring ring;
  static_assert(sizeof rows + sizeof survey + sizeof ring + 128 <= kStaticSharedBytes);
  allow_next_kernel();
  Place place(job);
  if (!job.knows_keys_early) wait_for_inputs();
  place.look(job);

  const int first_tile = place.seen_by_any.begin / kTileKeys;
  const int tiles = max(ceil_div(place.seen_by_any.end, kTileKeys) - first_tile, 0);
  const int splits = tiles <= 2 * form.least_split_tiles() ? 1 : min(job.splits, tiles / form.least_split_tiles());
  const int split = static_cast<int>(blockIdx.y);
  if (place.tokens == 0 || split >= splits) return;
  const Workers workers{kLoaders * (form.is_wide ? ceil_div(place.rows(), 64) : 1)};
  if (const int thread = Workers::thread(); thread >= 0 && thread < form.rows()) rows[thread] = place.row(job, thread);
  ring.initialize(workers.count / kWarp);
  __syncthreads();

  // The shuffle tells the compiler that the lanes agree.
  const int number = __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarp), 0) - kLoaders / kWarp;
  if (number < 0) {
    const Range own = {first_tile + tiles * split / splits, first_tile + tiles * (split + 1) / splits};
    Loader<form>(job, place, ring, survey).run(rows.data(), own);
    return;
  }
  if (number >= workers.count / kWarp) return;
  Warp<form> warp(number);
  std::byte* queries = buffer<form>(job.buffers);
  wait_for_inputs();
  warp.load_queries(job, place.rows(), rows.data(), queries);
  if constexpr (form.is_wide) warpgroup::publish();
  workers.meet();
  consume<form>(job, rows.data(), ring, shared_address(queries), warp);
  finish<form>(job, place, rows.data(), workers, warp, splits);
}

// nvcc cannot launch a kernel whose template argument is a struct. The narrow form's limit lets it start beside the
// product that comes before it.
template <int chunk, bool is_wide>
__global__ void __maxnreg__(is_wide ? 128 : 96) attend(const __grid_constant__ Job job) {
  attend_in<Form{chunk, is_wide}>(job);
}

}  // namespace

void launch(const Context& context, Form form, const Grid& grid, const Job& job) {
  const auto narrow = form.chunk == 64 ? attend<64, false> : attend<128, false>;
  const auto wide = form.chunk == 64 ? attend<64, true> : attend<128, true>;
  context.launch(form.is_wide ? wide : narrow, grid, job);
}

}  // namespace nybble::cuda::attention
