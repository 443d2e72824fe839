// Which rows a block of attention has, and which keys they see.
#pragma once

#include "devices/cuda/attention/job.h"
#include "devices/cuda/elements.cuh"
#include "graph/ops/alibi.h"

namespace nybble::cuda::attention {

inline constexpr float kLog2E = 1.4426950409F;
inline constexpr float kHidden = -INFINITY;

struct Range {
  int begin;
  int end;

  __device__ bool holds(int key) const { return key >= begin && key < end; }
  /// One bit for each of so many keys from `first` on.
  template <int count>
  __device__ unsigned bits(int first) const {
    return (1U << min(max(end - first, 0), count)) - 1 & ~((1U << min(max(begin - first, 0), count)) - 1);
  }
};

/// Where a cache holds a key, given its sequence's row of the table. Negative if its page does not exist.
__device__ inline int row_of(const Pages& pages, const int* own, int key, Fault* fault) {
  if (pages.table == nullptr) return key;
  const int page = own[key >> pages.shift];
  return check_index(fault, "attention", page, pages.count) ? page << pages.shift | key & (1 << pages.shift) - 1 : -1;
}

struct Row {
  Range keys;
  const float* query;
  const std::byte* mask;
  int number;  ///< Among the result's rows.
  float sink;
  float slope;
  float scale;  ///< From the product of its F16 query and a key to their score.
};

/// A block's part of the job. Every warp works it out for itself, which needs no barrier.
struct Place {
  int batch;
  int key_head;
  int first_head;
  int heads;
  int value_chunk;
  int first_token;
  int tokens;  ///< Of one sequence. None if another block has them.
  int sequence = 0;
  Range seen_by_any{};
  Range seen_by_all{};

  __device__ explicit Place(const Job& job) {
    unsigned rest = blockIdx.x;
    const auto take = [&](unsigned count) {
      const unsigned digit = count == 1 ? 0 : rest % count;
      if (count > 1) rest /= count;
      return static_cast<int>(digit);
    };
    value_chunk = take(job.value_chunks);
    const int within_group = take(ceil_div(job.group, job.block_heads)) * job.block_heads;
    key_head = take(static_cast<unsigned>(job.keys.sizes[2]));
    batch = take(static_cast<unsigned>(job.query.sizes[0]));
    first_head = key_head * job.group + within_group;
    heads = min(job.block_heads, job.group - within_group);
    // The last tokens see the most keys, so they go first.
    const int all_tokens = static_cast<int>(job.query.sizes[1]);
    first_token = ((all_tokens - 1) / job.token_stride - static_cast<int>(rest)) * job.token_stride;
    tokens = min(job.block_tokens - first_token % job.block_tokens, all_tokens - first_token);
  }

  __device__ int rows() const { return tokens * heads; }

  __device__ static Range keys_of(const Job& job, int token) {
    if (job.positions == nullptr) return {0, job.most_keys};
    const int position = job.positions[token];
    if (!check_index(job.fault, "attention", position, job.most_keys)) return {};
    return {max(position + 1 - job.window, 0), position + 1};
  }

  /// Reads the sequences and the positions.
  __device__ void look(const Job& job) {
    const int* sequences = job.pages.sequences;
    if (sequences != nullptr) sequence = sequences[first_token];
    if (sequences != nullptr && first_token % job.block_tokens != 0 && sequences[first_token - 1] == sequence)
      tokens = 0;
    seen_by_any = {job.most_keys, 0};
    seen_by_all = {0, job.most_keys};
    for (int first = 0; first < tokens; first += kWarp) {
      const int index = min(first + static_cast<int>(threadIdx.x % kWarp), tokens - 1);
      const Range keys = keys_of(job, first_token + index);
      if (sequences != nullptr) {
        const int other = sequences[first_token + index];
        check_index(job.fault, "attention", other, job.pages.sequence_count);
        tokens = __reduce_min_sync(kAllLanes, other == sequence ? tokens : index);
      }
      if (index >= tokens) continue;
      seen_by_any = {min(seen_by_any.begin, keys.begin), max(seen_by_any.end, keys.end)};
      seen_by_all = {max(seen_by_all.begin, keys.begin), min(seen_by_all.end, keys.end)};
    }
    seen_by_any = {__reduce_min_sync(kAllLanes, seen_by_any.begin), __reduce_max_sync(kAllLanes, seen_by_any.end)};
    seen_by_all = {__reduce_max_sync(kAllLanes, seen_by_all.begin), __reduce_min_sync(kAllLanes, seen_by_all.end)};
    if (sequences != nullptr && (sequence < 0 || sequence >= job.pages.sequence_count)) seen_by_any = {};
  }

  /// All but its scale.
  __device__ Row row(const Job& job, int index) const {
    if (index >= rows()) return {};
    const int token = first_token + index / heads;
    const int head = first_head + index % heads;
    const Axes& sizes = job.query.sizes;
    Row row{.keys = keys_of(job, token),
            .query = reinterpret_cast<const float*>(job.query.row(batch, token, head)),
            .number = static_cast<int>((batch * sizes[1] + token) * sizes[2] + head),
            .sink = job.sinks != nullptr ? job.sinks[head] * kLog2E : kHidden};
    if (!job.mask) return row;
    const auto repeating = [&](unsigned at, int axis) { return at % static_cast<unsigned>(job.mask.sizes[axis]); };
    row.mask = job.mask.row(repeating(batch, 0), repeating(head, 1), token);
    row.slope = alibi_slope(job.max_bias, head, sizes[2]);
    return row;
  }
};

__device__ inline float mask_at(const Job& job, const Row& row, int key) {
  return job.mask.type == Type::F16 ? __half2float(reinterpret_cast<const half*>(row.mask)[key])
                                    : reinterpret_cast<const float*>(row.mask)[key];
}

/// What the loaders know of a stretch of tiles before it reads them.
struct Survey {
  static constexpr int kTiles = kLoaders;

  /// A bit for each key that some row sees. The others are not read, as they may hold anything.
  std::array<uint64_t, kTiles> live;
  /// Zero for a tile whose scores are just the scaled products.
  std::array<uint64_t, kTiles> special;
  /// Where the cache holds the tile's first key.
  std::array<int, kTiles> first_rows;

  /// A thread looks at eight keys at a time.
  __device__ void take(const Job& job, const Place& place, const Row* rows, Range tiles) {
    const int count = tiles.end - tiles.begin;
    const int* pages = job.pages.table + int64_t{place.sequence} * job.pages.table_width;
    for (int octet = static_cast<int>(threadIdx.x); octet < count * 8; octet += kLoaders) {
      const int first = tiles.begin * kTileKeys + octet * 8;
      const int first_row = row_of(job.pages, pages, first / kTileKeys * kTileKeys, job.fault);
      Octet keys{first_row < 0 ? 0 : place.seen_by_any.bits<8>(first),
                 place.seen_by_all.bits<8>(first) != 0xff || job.soft_cap > 0};
      if (job.mask && keys.live != 0) {
        const Octet masked = scan_mask(job, place, rows, first);
        keys = {keys.live & masked.live, keys.is_special || masked.is_special};
      }
      reinterpret_cast<uint8_t*>(live.data())[octet] = keys.live;
      reinterpret_cast<uint8_t*>(special.data())[octet] = keys.is_special;
      if (octet % 8 == 0) first_rows[octet / 8] = first_row;
    }
  }

 private:
  struct Octet {
    unsigned live;
    bool is_special;
  };

  __device__ static Octet scan_mask(const Job& job, const Place& place, const Row* rows, int first) {
    const int step = job.mask.sizes[1] == 1 ? place.heads : 1;
    const Axes& strides = job.mask.strides;
    const bool is_aligned =
        (reinterpret_cast<intptr_t>(job.mask.data) | strides[0] | strides[1] | strides[2]) % 16 == 0;
    Octet keys{};
    if (job.mask.type == Type::F16 && is_aligned && first + 8 <= job.most_keys) {
      constexpr uint32_t kBothHidden = 0xfc00fc00;
      std::array<uint32_t, 4> shown{};
      uint32_t any = 0;
#pragma unroll 8
      for (int i = 0; i < place.rows(); i += step) {
        const uint4 eight = *reinterpret_cast<const uint4*>(rows[i].mask + first * 2);
        shown = {shown[0] | (eight.x ^ kBothHidden), shown[1] | (eight.y ^ kBothHidden),
                 shown[2] | (eight.z ^ kBothHidden), shown[3] | (eight.w ^ kBothHidden)};
        any |= eight.x | eight.y | eight.z | eight.w;
      }
#pragma unroll
      for (int key = 0; key < 8; ++key) keys.live |= ((shown[key / 2] >> key % 2 * 16 & 0xffff) != 0 ? 1 : 0) << key;
      return {keys.live, any != 0};
    }
    for (int i = 0; i < place.rows(); i += step) {
#pragma unroll
      for (int key = 0; key < 8; ++key) {
        const float bias = first + key < job.most_keys ? mask_at(job, rows[i], first + key) : kHidden;
        keys = {keys.live | (bias != kHidden ? 1 : 0) << key, keys.is_special || bias != 0};
      }
    }
    return keys;
  }
};

}  // namespace nybble::cuda::attention
