// Attention for decoding, at the rate of the memory and with the least to do once the query is known.
//
// A block has up to eight heads of one token that share a key head. Its warps, and those of the other blocks that share
// out a long cache, take strips of 16 keys in turn. Each loads its own and runs its own softmax. Then the block merges
// its warps' parts, and the blocks theirs.
#include "devices/cuda/attention/decode/stream.cuh"
#include "devices/cuda/attention/softmax.cuh"
#include "devices/cuda/stages.cuh"

namespace nybble::cuda::attention::decode {
namespace {

/// Two of a row's sums over some of its keys.
struct alignas(16) Part {
  Running running;
  float2 sums{};

  __device__ void add(const Part& other) {
    const float share = exp2_fast(other.running.top - running.top);
    running.total += other.running.total * share;
    sums = {sums.x + other.sums.x * share, sums.y + other.sums.y * share};
  }
};

/// Merges the parts that an aligned run of `lanes` lanes have.
template <size_t count>
__device__ Part merge(const std::array<Part, count>& parts, int lanes = 1) {
  const auto other = [](float value, int distance) { return __shfl_xor_sync(kAllLanes, value, distance); };
  Part all;
  for (const Part& part : parts) all.running.top = fmaxf(all.running.top, part.running.top);
#pragma unroll 1
  for (int i = 1; i < lanes; i *= 2) all.running.top = fmaxf(all.running.top, other(all.running.top, i));
  for (const Part& part : parts) all.add(part);
#pragma unroll 1
  for (int i = 1; i < lanes; i *= 2) {
    all.running.total += other(all.running.total, i);
    all.sums = {all.sums.x + other(all.sums.x, i), all.sums.y + other(all.sums.y, i)};
  }
  return all;
}

/// Passes a part from one block to another in a single trip, with no fence. It holds zeros when empty, and otherwise
/// the part's bits inverted: arithmetic never gives a float whose bits are all ones.
struct Mailbox {
  uint4* words;

  __device__ static uint4 sealed(const Part& part) { return inverted(std::bit_cast<uint4>(part)); }
  __device__ static Part opened(const uint4& seen) { return std::bit_cast<Part>(inverted(seen)); }
  __device__ static bool is_whole(const uint4& seen) { return min(min(seen.x, seen.y), min(seen.z, seen.w)) != 0; }
  __device__ static uint4 inverted(const uint4& x) { return {~x.x, ~x.y, ~x.z, ~x.w}; }

  __device__ void put(const Part& part) const { store_for_all(words, sealed(part)); }
  __device__ uint4 look() const { return load_latest(words); }
  __device__ void clear() const { *words = {}; }
};

/// The block's heads.
struct Heads {
  int first;
  int count;

  __device__ explicit Heads(const Job& job) {
    const int within_group = static_cast<int>(blockIdx.y & (1U << job.group_shift) - 1) * job.block_heads;
    first = static_cast<int>(blockIdx.y >> job.group_shift) * job.group + within_group;
    count = min(job.block_heads, max(job.group - within_group, 0));
  }
};

/// The block's queries as F16, each divided by a power of two of its own.
template <class Strip>
struct Rows {
  /// In the order in which lanes take them. With one more step, the rows that half a warp reads use different banks.
  std::array<std::array<uint2, 4 * (Strip::kSteps + 1)>, kRows> queries;
  std::array<float, kRows> scales;  ///< From the product of a query and a key to their score.
  std::array<float, kRows> sinks;
};

/// One warp's softmax. The lane has rows 2t and 2t + 1.
template <class Strip>
class Softmax {
 public:
  __device__ Softmax(const Job& job, const Rows<Strip>& rows)
      : job_(job),
        queries_(&rows.queries[lane() / 4][lane() % 4]),
        scales_{rows.scales[lane() % 4 * 2], rows.scales[lane() % 4 * 2 + 1]} {}

  __device__ void add_strip(Stream<Strip>& stream) {
    const unsigned live = stream.live() >> lane() / 4;
    Sums scores;
    stream.template take<false>([&](const Strip& keys) { scores = keys.products(queries_); });
#pragma unroll
    for (int i = 0; i < 4; ++i) scores[i] *= scales_[i % 2];
    if (const half* biases = stream.biases(); biases != nullptr || job_.soft_cap > 0) adjust(scores, biases);
#pragma unroll
    for (int i = 0; i < 4; ++i) scores[i] = (live >> i / 2 * 8 & 1) != 0 ? scores[i] : kHidden;
    stream.template take<true>([&](const Strip& values) {
      to_shares(scores, values.boosts());
      values.add_values(sums_, scores);
    });
  }

  /// Leaves a record for each of the first `count` rows.
  __device__ void write(float* records, int count) const {
    constexpr Form kForm = Strip::kForm;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float total = across_keys(running_[i].total, Sum{});
      const int row = lane() % 4 * 2 + i;
      if (row >= count) continue;
      float* record = records + row * kForm.record();
      *reinterpret_cast<float2*>(record + kForm.size) = {running_[i].top, total};
#pragma unroll
      for (int j = 0; j < 2 * Strip::kSteps; ++j)
        record[j / 2 * 16 + Strip::value_element(j % 2)] = sums_[j / 2][j % 2 * 2 + i];
    }
  }

 private:
  template <class Combine>
  __device__ static float across_keys(float value, Combine combine) {
#pragma unroll
    for (int distance = 4; distance < kWarp; distance *= 2)
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    return value;
  }

  __device__ void adjust(Sums& scores, const half* biases) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (job_.soft_cap > 0) scores[i] = capped(scores[i], 1, job_.soft_cap);
      if (biases != nullptr) scores[i] += __half2float(biases[lane() / 4 + i / 2 * 8]);
    }
  }

  __device__ void to_shares(Sums& scores, float2 boosts) {
    std::array<float, 2> largest;
#pragma unroll
    for (int i = 0; i < 2; ++i) largest[i] = fmaxf(scores[i] * kLog2E + boosts.x, scores[i + 2] * kLog2E + boosts.y);
    if (__any_sync(kAllLanes, running_[0].is_passed_by(largest[0]) || running_[1].is_passed_by(largest[1]))) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float shrink = running_[i].make_room_for(across_keys(largest[i], Max{}));
        for (Sums& sums : sums_) sums[i] *= shrink, sums[i + 2] *= shrink;
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) scores[i] = running_[i % 2].add(scores[i], kLog2E);
  }

  const Job& job_;
  const uint2* queries_;
  std::array<float, 2> scales_;
  std::array<Sums, Strip::kSteps> sums_{};
  std::array<Running, 2> running_{};
};

/// A thread's part of the block's queries.
template <class Strip>
class Query {
 public:
  __device__ Query(const Job& job, Heads heads)
      : from_(pinned(reinterpret_cast<const float*>(job.query + blockIdx.z * job.token_stride +
                                                    uint64_t{heads.first + row()} * job.head_stride) +
                     first())),
        size_(static_cast<int>(row()) < heads.count ? job.size - first() : 0) {}

  __device__ void load() {
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) {
      const int at = i / 4 * kRowLanes * 4 + Strip::query_element(0, i % 4);
      quads_[i / 4][i % 4] = at < size_ ? from_[at] : 0;
    }
  }

  __device__ void convert(const Job& job, Rows<Strip>& to) const {
    float largest = 0;
    for (const Quad& x : quads_) largest = fmaxf(largest, largest_magnitude(x));
    const unsigned own_row = kAllLanes >> (kWarp - kRowLanes) << lane() / kRowLanes * kRowLanes;
    const int exponent = half_range_exponent(__uint_as_float(__reduce_max_sync(own_row, __float_as_uint(largest))));
    to.scales[row()] = power_of_two(exponent) * job.scale;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (quad(i) < 4 * Strip::kSteps)
        to.queries[row()][quad(i)] = to_halves(quads_[i], inverse_power_of_two(exponent));
    }
  }

 private:
  static constexpr int kRowLanes = Strip::kForm.warps() * kWarp / kRows;
  static constexpr int kQuads = ceil_div(4 * Strip::kSteps, kRowLanes);

  __device__ static unsigned row() { return threadIdx.x / kRowLanes; }
  __device__ static int quad(int i) { return static_cast<int>(threadIdx.x % kRowLanes) + i * kRowLanes; }
  __device__ static int first() { return quad(0) / 4 * 16 + Strip::query_element(lane() % 4, 0); }

  const float* from_;
  int size_;  ///< From `from_` on.
  std::array<Quad, kQuads> quads_;
};

/// What a block does with its warps' records. An item is two sums of one row.
template <Form form>
class Ending {
 public:
  __device__ Ending(const Job& job, const float* sinks, Heads heads, int splits)
      : job_(job), sinks_(sinks), heads_(heads), splits_(splits) {}

  __device__ void merge_warps() const {
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < items(); item += form.threads()) {
      std::array<Part, form.warps()> parts;
#pragma unroll
      for (int warp = 0; warp < form.warps(); ++warp) {
        const auto* record = reinterpret_cast<const float2*>(shared_memory() + warp * form.ring_bytes()) +
                             item / kRowItems * (form.record() / 2);
        parts[warp] = {std::bit_cast<Running>(record[kRowItems]), record[item % kRowItems]};
      }
      const Part part = merge(parts);
      splits_ == 1 ? finish(item, part) : mailbox(blockIdx.x, item).put(part);
    }
  }

  /// The last splits wait for the others, which started before them and had no less to do. A few lanes share an item.
  __device__ void merge_splits() const {
    constexpr int kAtOnce = 4;
    const int shift = kWarp - __clz(ceil_div(splits_, kAtOnce) - 1);
    const int first = (lane() & (1 << shift) - 1) * kAtOnce;
    const int count = splits_ - first;
#pragma unroll 1
    for (unsigned thread = (splits_ - 1 - blockIdx.x) * form.threads() + threadIdx.x; thread >> shift < items();
         thread += splits_ * form.threads()) {
      const unsigned item = thread >> shift;
      std::array<uint4, kAtOnce> seen;
      for (bool is_whole = false; !is_whole;) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) seen[i] = i < count ? mailbox(first + i, item).look() : Mailbox::sealed({});
        is_whole = true;
        for (const uint4& words : seen) is_whole &= Mailbox::is_whole(words);
      }
      std::array<Part, kAtOnce> parts;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (i < count) mailbox(first + i, item).clear();
        parts[i] = Mailbox::opened(seen[i]);
      }
      const Part part = merge(parts, 1 << shift);
      if (first == 0) finish(item, part);
    }
  }

 private:
  static constexpr unsigned kRowItems = form.size / 2;

  __device__ unsigned items() const { return heads_.count * kRowItems; }

  __device__ Mailbox mailbox(unsigned split, unsigned item) const {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + split;
    return {job_.mail + (block * (form.mail_bytes() / unsigned{sizeof(Part)}) + item)};
  }

  __device__ void finish(unsigned item, const Part& part) const {
    const unsigned row = blockIdx.z * job_.heads + heads_.first + item / kRowItems;
    const unsigned at = item % kRowItems * 2;
    const float factor = part.running.inverse_total(sinks_[item / kRowItems]);
    if (static_cast<int>(at) < job_.size)
      *reinterpret_cast<float2*>(job_.result + uint64_t{row} * job_.size + at) = {part.sums.x * factor,
                                                                                  part.sums.y * factor};
  }

  const Job& job_;
  const float* sinks_;
  Heads heads_;
  int splits_;
};

// The register limit lets it start beside the product that comes before it.
template <class Strip>
__global__ void __maxnreg__(768 / Strip::kForm.warps()) attend_once(const __grid_constant__ Job job) {
  constexpr Form kForm = Strip::kForm;
  __shared__ Rows<Strip> rows;
  static_assert(sizeof rows + 128 <= kStaticBytes);
  allow_next_kernel();
  if (!job.knows_keys) wait_for_inputs();
  const Sight sight(job);
  const int first_strip = sight.keys.begin / kStripKeys;
  const int strips = ceil_div(sight.keys.end, kStripKeys) - first_strip;
  const int rounds = ceil_div(strips, kForm.warps());
  const int splits = rounds <= kMostUnsplitRounds ? 1 : min(static_cast<int>(gridDim.x), rounds);
  if (static_cast<int>(blockIdx.x) >= splits) return;

  // The shuffle tells the compiler that the lanes agree.
  const int warp = __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarp), 0);
  std::byte* ring = shared_memory() + warp * kForm.ring_bytes();
  const int warps = splits * kForm.warps();
  const int own_strip = first_strip + lane() * warps + static_cast<int>(blockIdx.x) * kForm.warps() + warp;
  Stream<Strip> stream(job, ring);
  stream.survey(sight, own_strip * kStripKeys);
  const std::optional<int> fresh_row = job.knows_caches ? std::optional<int>(sight.fresh_row) : std::nullopt;
  if (job.knows_keys) stream.fill(fresh_row, false);
  const Heads heads(job);
  if (const int row = static_cast<int>(threadIdx.x); row < heads.count)
    rows.sinks[row] = job.sinks != nullptr ? job.sinks[heads.first + row] * kLog2E : kHidden;
  Query<Strip> query(job, heads);

  wait_for_inputs();
  query.load();
  stream.fill(fresh_row, true);
  query.convert(job, rows);
  __syncthreads();
  Softmax<Strip> softmax(job, rows);
  for (int done = warps * kWarp;; done += warps * kWarp) {
    while (stream.has_more()) softmax.add_strip(stream);
    if (done >= strips) break;
    stream.survey(sight, (own_strip + done) * kStripKeys);
    stream.fill(std::nullopt, true);
  }
  softmax.write(reinterpret_cast<float*>(ring), heads.count);
  __syncthreads();

  const Ending<kForm> ending(job, rows.sinks.data(), heads, splits);
  ending.merge_warps();
  if (splits > 1) ending.merge_splits();
}

template <int size>
auto kernel_for(Type type) {
  if (type == Type::Q8_0) return attend_once<BlockStrip<formats::Q8_0, size>>;
  return type == Type::Q4_0 ? attend_once<BlockStrip<formats::Q4_0, size>> : attend_once<HalfStrip<size>>;
}

}  // namespace

void launch(const Context& context, Form form, const Grid& grid, const Job& job) {
  const auto kernel = form.size == 64 ? kernel_for<64> : (form.size == 128 ? kernel_for<128> : kernel_for<256>);
  context.launch(kernel(form.type), grid, job);
}

}  // namespace nybble::cuda::attention::decode
