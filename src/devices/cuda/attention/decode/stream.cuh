// How one warp brings its strips of keys and values through its own ring in shared memory.
#pragma once

#include <bit>
#include <optional>

#include "devices/cuda/attention/decode/strips.cuh"
#include "devices/cuda/attention/view.cuh"

namespace nybble::cuda::attention::decode {

/// What a block's token sees. Memory is slow to answer while a product runs, so all that it takes is asked for at once.
struct Sight {
  Range keys;
  const int* pages = nullptr;
  int fresh_row = -1;  ///< The lane's, of those that earlier kernels write.

  __device__ explicit Sight(const Job& job) {
    const unsigned token = blockIdx.z;
    const auto& [table, sequences, sequence_count, table_width, shift, count] = job.pages;
    const bool is_of_keys = lane() < kMostFreshRows;
    const int* fresh = is_of_keys ? job.keys.fresh : job.values.fresh;
    if (const int i = lane() % kMostFreshRows; i < (is_of_keys ? job.keys.fresh_count : job.values.fresh_count))
      fresh_row = fresh[i * (is_of_keys ? job.keys.fresh_step : job.values.fresh_step)];
    const int position = job.positions != nullptr ? job.positions[token * job.position_step] : job.most_keys - 1;
    const int sequence = table != nullptr ? sequences[token] : 0;

    keys = {max(position + 1 - job.window, 0), position + 1};
    if ((job.positions != nullptr && !check_index(job.fault, "attention", position, job.most_keys)) ||
        (table != nullptr && !check_index(job.fault, "attention", sequence, sequence_count))) {
      keys = {};
    }
    if (table != nullptr) pages = table + int64_t{sequence} * table_width;
  }
};

/// Goes through a stretch of up to 32 strips. Each lane knows about one of them.
template <class Strip>
class Stream {
 public:
  __device__ Stream(const Job& job, std::byte* ring)
      : job_(job), keys_(job, job.keys), values_(job, job.values), ring_(shared_address(ring)) {}

  /// `first_key` is that of the lane's strip.
  __device__ void survey(const Sight& sight, int first_key) {
    first_key_ = first_key;
    live_ = sight.keys.bits<kStripKeys>(first_key);
    first_row_ = live_ != 0 ? row_of(job_.pages, sight.pages, first_key, job_.fault) : -1;
    if (first_row_ < 0) live_ = 0;
    const bool is_biased = job_.mask != nullptr && live_ != 0 && hide_masked();
    strips_ = __ballot_sync(kAllLanes, live_ != 0);
    biased_ = __ballot_sync(kAllLanes, is_biased);
  }

  /// Fills the ring with the keys that are fresh, or with the others. With no `fresh_row`, all count as fresh.
  __device__ void fill(std::optional<int> fresh_row, bool with_fresh) {
    ahead_ = strips_;
#pragma unroll 1
    for (slot_ = 0; slot_ < kForm.ring_bytes(); slot_ += kForm.strip_bytes()) {
      const bool is_values = slot_ / kForm.strip_bytes() % 2 == 1;
      if (ahead_ != 0) {
        const Source from = is_values ? Source(values_) : Source(keys_);
        const unsigned row = row_ahead();
        const unsigned fresh = fresh_row ? __reduce_or_sync(kAllLanes, bit_of(*fresh_row - row)) : ~0U;
        if (const unsigned wanted = with_fresh ? fresh : ~fresh; wanted != 0)
          start(from, row, wanted);
        else if (!with_fresh)
          bring_nearer(from, row);
      }
      if (with_fresh) group_copies();
      if (is_values) ahead_ &= ahead_ - 1;
    }
    slot_ = 0;
    left_ = strips_;
  }

  __device__ bool has_more() const { return left_ != 0; }
  /// A bit for each key of the next strip that the token sees.
  __device__ unsigned live() const { return __shfl_sync(kAllLanes, live_, first_of(left_)); }
  /// Null unless the mask adds something to the next strip's live keys.
  __device__ const half* biases() const {
    return (biased_ & left_ & -left_) != 0 ? mask() + __shfl_sync(kAllLanes, first_key_, first_of(left_)) : nullptr;
  }

  /// Gives the next strip of keys, or of values, to `use`, and then reuses its slot.
  template <bool is_values, class Use>
  __device__ __forceinline__ void take(const Use& use) {
    wait_for_copies<kForm.slots() - 1>();
    __syncwarp();
    use(Strip(static_cast<const std::byte*>(__cvta_shared_to_generic(ring_ + slot_)) +
              (is_values ? values_ : keys_).lead));
    __syncwarp();
    constexpr bool kStartsValues = is_values == (kForm.slots() % 2 == 0);
    if (ahead_ != 0) start(kStartsValues ? values_ : keys_, row_ahead(), ~0U);
    group_copies();
    if (kStartsValues) ahead_ &= ahead_ - 1;
    if (is_values) left_ &= left_ - 1;
    slot_ = slot_ + kForm.strip_bytes() == kForm.ring_bytes() ? 0 : slot_ + kForm.strip_bytes();
  }

 private:
  static constexpr Form kForm = Strip::kForm;
  /// So many lanes copy a key, in units of 16 aligned bytes.
  static constexpr int kKeyLanes = std::bit_ceil(unsigned{kForm.pitch() / 16});

  /// The lane's part in copying a cache.
  struct Source {
    const std::byte* first;
    unsigned stride;
    int lead;  ///< How far into their first unit the rows start.

    __device__ Source(const Job& job, const Cache& cache)
        : first(cache.data + blockIdx.z * cache.token_stride +
                uint64_t{blockIdx.y >> job.group_shift} * cache.head_stride),
          stride(cache.key_stride),
          lead(kForm.type == Type::F16 ? 0 : static_cast<int>(reinterpret_cast<uintptr_t>(first) % 16)) {
      first += uint64_t{own_key()} * stride + unit() * 16 - lead;
    }
  };

  __device__ static unsigned unit() { return threadIdx.x % kKeyLanes; }
  __device__ static unsigned own_key() { return threadIdx.x % kWarp / kKeyLanes; }
  __device__ static int first_of(unsigned lanes) { return __ffs(static_cast<int>(lanes)) - 1; }
  __device__ static unsigned bit_of(unsigned key) { return key < kStripKeys ? 1U << key : 0; }

  __device__ const half* mask() const {
    return reinterpret_cast<const half*>(job_.mask + blockIdx.z * job_.mask_stride);
  }
  __device__ unsigned row_ahead() const { return __shfl_sync(kAllLanes, first_row_, first_of(ahead_)); }

  /// Tells whether the mask adds anything to the keys that it leaves.
  __device__ bool hide_masked() {
    const auto* from = reinterpret_cast<const uint4*>(mask() + first_key_);
    const auto pairs = std::bit_cast<std::array<Pair, kStripKeys / 2>>(std::array<uint4, 2>{from[0], from[1]});
    unsigned hidden = 0;
    uint32_t others = 0;
#pragma unroll
    for (int i = 0; i < kStripKeys / 2; ++i) {
      const uint32_t is_hidden = __heq2_mask(as_half2(pairs[i]), __float2half2_rn(kHidden));
      hidden |= (is_hidden & 0x20001) << 2 * i;
      others |= pairs[i] & ~is_hidden;
    }
    live_ &= ~(hidden | hidden >> 16);
    return others != 0;
  }

  /// A bit for each key from the lane's own on, if the lane has to read a unit of it.
  __device__ unsigned to_read(const Source& from) const {
    const unsigned live = __shfl_sync(kAllLanes, live_, first_of(ahead_));
    return static_cast<int>(unit()) * 16 < from.lead + job_.row_bytes ? live >> own_key() : 0;
  }

  /// Starts loading the `wanted` keys of the strip ahead. What is not read becomes zeros.
  __device__ __forceinline__ void start(const Source& from, unsigned row, unsigned wanted) const {
    const unsigned reads = to_read(from);
    const unsigned goes = wanted == ~0U ? wanted : wanted >> own_key();
    const uint32_t to = ring_ + slot_ + Strip::offset(own_key(), unit());
#pragma unroll
    for (unsigned key = 0; key < kStripKeys; key += kWarp / kKeyLanes) {
      start_filling(Strip::keys_further(to, key), from.first + uint64_t{row + key} * from.stride,
                    (reads >> key & 1) != 0, unit() < kForm.pitch() / 16 && (goes >> key & 1) != 0);
    }
  }

  __device__ void bring_nearer(const Source& from, unsigned row) const {
    const unsigned reads = to_read(from);
#pragma unroll 1
    for (unsigned key = 0; key < kStripKeys; key += kWarp / kKeyLanes) {
      if ((reads >> key & 1) != 0) prefetch(from.first + uint64_t{row + key} * from.stride);
    }
  }

  const Job& job_;
  Source keys_;
  Source values_;
  uint32_t ring_;
  int slot_ = 0;  ///< In bytes.

  // The lane's strip.
  int first_key_ = 0;
  int first_row_ = 0;
  unsigned live_ = 0;

  // These have a bit for each lane's strip.
  unsigned strips_ = 0;  ///< With any live key.
  unsigned biased_ = 0;
  unsigned left_ = 0;   ///< Not yet used up.
  unsigned ahead_ = 0;  ///< Not yet all started.
};

}  // namespace nybble::cuda::attention::decode
