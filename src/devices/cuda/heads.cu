// A warp finishes one head of one token: its norm, RoPE and the cache write. Each lane holds every 32nd element, and
// loads that element's partner in RoPE as well, so that all of its loads are under way together.
#include <numeric>

#include "devices/cuda/elements.cuh"
#include "devices/cuda/heads.h"
#include "formats/rounding.h"

namespace nybble::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kUsualHead = 128;
constexpr int kLargestHead = 512;

struct Heads {
  const float* x;
  int first_head;  ///< Among those of all branches.
  int count;
  int size;
  bool normalizes;
  float epsilon;
  const float* gain;
  const float* cos;
  const float* sin;
  int pairs;
  bool is_adjacent;
  Operand rows;
  std::byte* result;
  Type type;
  int64_t head_bytes;
  int64_t result_rows;
};

struct HeadsJob {
  std::array<Heads, Projection::kMaxBranches> branches;
  int heads;  ///< Of one token.
  unsigned blocks_a_token;
  Fault* fault;
};

/// What goes into one element of a head. All of it is known before the products are.
struct Term {
  int at;
  int pair;  ///< Negative if it does not turn.
  int partner;
  float gain;
  float partner_gain;  ///< With the sign of the sine.

  Term() = default;
  __device__ Term(const Heads& heads, int element) : at(max(min(element, heads.size - 1), 0)), pair(-1), partner(at) {
    const bool is_second = heads.is_adjacent ? at % 2 == 1 : at >= heads.pairs;
    if (at < 2 * heads.pairs) {
      pair = heads.is_adjacent ? at / 2 : at - (is_second ? heads.pairs : 0);
      partner = heads.is_adjacent ? at ^ 1 : pair + (is_second ? 0 : heads.pairs);
    }
    gain = heads.gain != nullptr ? heads.gain[at] : 1;
    partner_gain = (heads.gain != nullptr ? heads.gain[partner] : 1) * (is_second ? 1.0F : -1.0F);
  }
};

/// Out of line, so that the kernel's instances share it.
__device__ __noinline__ void round_one_block(Type type, const float* weights, std::byte* blocks, int block) {
  formats::with_format<formats::Rounded>(type, [&]<class F>(F /*format*/) {
    formats::round_block<F>(weights, reinterpret_cast<uint8_t*>(blocks) + block * F::kBytes);
  });
}

/// Each lane rounds one block of the head, exactly as the host does.
template <int held>
__device__ void store_blocks(const Heads& heads, const std::array<float, held>& y, std::byte* to) {
  float* staged = reinterpret_cast<float*>(shared_memory()) + threadIdx.x / kWarp * held * (kWarp + 1);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
#pragma unroll
  for (int i = 0; i < held; ++i) staged[i * (kWarp + 1) + lane] = y[i];
  __syncwarp();
  if (lane * kWarp < heads.size) round_one_block(heads.type, staged + lane * (kWarp + 1), to, lane);
}

template <int held>
__global__ void __launch_bounds__(kWarps* kWarp) finish(const __grid_constant__ HeadsJob job) {
  const int64_t token = blockIdx.x / job.blocks_a_token;
  const int number = static_cast<int>(blockIdx.x % job.blocks_a_token * kWarps + threadIdx.x / kWarp);
  const Heads& heads = job.branches[(number >= job.branches[1].first_head) + (number >= job.branches[2].first_head)];
  const int head = number - heads.first_head;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  allow_next_kernel();
  std::array<Term, held> terms;
#pragma unroll
  for (int i = 0; i < held; ++i) terms[i] = Term(heads, i * kWarp + lane);
  const float* x = heads.x + (token * heads.count + head) * heads.size;
  const float* cos = heads.cos + token * heads.pairs;
  const float* sin = heads.sin + token * heads.pairs;
  wait_for_inputs();
  if (number >= job.heads) return;

  std::array<float4, held> loaded;
#pragma unroll
  for (int i = 0; i < held; ++i) {
    const Term& term = terms[i];
    loaded[i] = {x[term.at], x[term.partner], term.pair < 0 ? 1 : cos[term.pair], term.pair < 0 ? 0 : sin[term.pair]};
  }
  const int64_t row = heads.rows ? load_index(heads.rows.type, heads.rows.data + token * heads.rows.strides[3]) : token;
  std::array<float, held> y;
  float squares = 0;
#pragma unroll
  for (int i = 0; i < held; ++i) {
    const auto [own, partner, cosine, sine] = loaded[i];
    y[i] = own * terms[i].gain * cosine + (terms[i].pair < 0 ? 0 : partner * terms[i].partner_gain * sine);
    if (i * kWarp + lane < heads.size) squares += own * own;
  }
  const float mean = __fdividef(across_lanes(squares, Sum{}), static_cast<float>(heads.size));
  const float factor = heads.normalizes ? rsqrtf(mean + heads.epsilon) : 1;
#pragma unroll
  for (int i = 0; i < held; ++i) y[i] *= factor;

  if (heads.rows && !check_index(job.fault, "set_rows", row, heads.result_rows)) return;
  std::byte* to = heads.result + (row * heads.count + head) * heads.head_bytes;
  if (!is_float(heads.type)) return store_blocks<held>(heads, y, to);
  const auto store_as = [&]<class T>(T* elements) {
#pragma unroll
    for (int i = 0; i < held; ++i) {
      if (i * kWarp + lane < heads.size) elements[i * kWarp + lane] = T(y[i]);
    }
  };
  if (heads.type == Type::F32) store_as(reinterpret_cast<float*>(to));
  if (heads.type == Type::F16) store_as(reinterpret_cast<half*>(to));
  if (heads.type == Type::BF16) store_as(reinterpret_cast<nv_bfloat16*>(to));
}

/// A branch that only writes blocks may be cut anywhere between them.
int64_t head_size(const Projection::Branch& branch) {
  if (branch.head_norm) return branch.head_norm->x.shape()[-1];
  return branch.rope ? branch.rope->head_size() : std::gcd(branch.outputs(), kUsualHead);
}

}  // namespace

bool needs_heads(const Projection::Branch& branch) {
  return branch.has_wide_stages() ||
         (branch.rope && (branch.rope->pairing != Pairing::kAdjacent || branch.rope->head_size() % 2 != 0));
}

bool can_finish_heads(const Projection::Branch& branch) {
  const int64_t size = head_size(branch);
  const Type type = branch.result.type();
  const bool is_writable =
      is_float(type) || (size % kWarp == 0 && formats::with_format<formats::Rounded>(type, [](auto /*format*/) {}));
  return size <= kLargestHead && is_writable && !branch.residual &&
         (!branch.rope || branch.rope->head_size() == size) &&
         (!branch.head_norm || (!branch.head_norm->centered && !branch.head_norm->bias));
}

void finish_heads(const Context& context, const Projection& op, const Memory& memory,
                  std::span<float* const, Projection::kMaxBranches> products) {
  HeadsJob job{.fault = context.fault()};
  int largest = 0;
  for (size_t i = 0; i < job.branches.size(); ++i) {
    job.branches[i].first_head = job.heads;
    if (products[i] == nullptr) continue;
    const Projection::Branch& branch = op.branches[i];
    const Norm norm = branch.head_norm.value_or(Norm{});
    const Rope rope = branch.rope.value_or(Rope{});
    const int size = static_cast<int>(head_size(branch));
    job.branches[i] = {.x = products[i],
                       .first_head = job.heads,
                       .count = static_cast<int>(branch.outputs() / size),
                       .size = size,
                       .normalizes = branch.head_norm.has_value(),
                       .epsilon = norm.epsilon,
                       .gain = memory[norm.gain].as<const float>(),
                       .cos = memory[rope.rotation.cos].as<const float>(),
                       .sin = memory[rope.rotation.sin].as<const float>(),
                       .pairs = branch.rope ? static_cast<int>(rope.pairs()) : 0,
                       .is_adjacent = rope.pairing == Pairing::kAdjacent,
                       .rows = memory[branch.rows],
                       .result = memory[branch.result].data,
                       .type = branch.result.type(),
                       .head_bytes = byte_size(branch.result.type(), size),
                       .result_rows = branch.result.shape().rows()};
    job.heads += job.branches[i].count;
    largest = std::max(largest, size);
  }
  if (job.heads == 0) return;
  job.blocks_a_token = ceil_div(job.heads, kWarps);
  const int held = (largest <= kUsualHead ? kUsualHead : kLargestHead) / kWarp;
  context.launch(largest <= kUsualHead ? finish<kUsualHead / kWarp> : finish<kLargestHead / kWarp>,
                 {grid_size(op.tokens() * job.blocks_a_token), kWarps * kWarp, kWarps * held * (kWarp + 1) * 4}, job);
}

}  // namespace nybble::cuda
