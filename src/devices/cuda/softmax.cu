#include "devices/cuda/lower.h"
#include "devices/cuda/normalize.cuh"
#include "graph/ops/alibi.h"
#include "graph/ops/softmax.h"

namespace nybble::cuda {
namespace {

using normalize::kHeld;
using normalize::Part;
using normalize::Values;

constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// Zero for a hidden score, even if the top one is hidden too.
__device__ float weight_of(float score, float top) { return score == kHidden ? 0 : __expf(score - top); }

/// A summary is the top score, and the sum of the weights relative to it.
struct SoftmaxRule {
  Rows rows;
  int64_t width;
  const float* x;
  Operand mask;
  Rows mask_rows;
  const float* sinks;
  float scale;
  float max_bias;

  __device__ Values load(const Part& part, const Member& member) const {
    Values scores = part.load<float>(x + member.row * width);
    Values biases{};
    float slope = 0;
    if (mask) {
      const RowIndex at = index_of(rows, member.row);
      const std::byte* row = repeating_row_of(mask, mask_rows, at);
      biases = mask.type == Type::F16 ? part.load_numbers(Type::F16, row, 2) : part.load<float>(row);
      slope = alibi_slope(max_bias, at[1], rows.middle.value);
    }
#pragma unroll
    for (int i = 0; i < kHeld; ++i) scores[i] = part.has(i) ? scores[i] * scale + biases[i] * slope : kHidden;
    return scores;
  }

  __device__ float2 summarize(const Values& scores, const Part& /*part*/, const Member& member) const {
    float top = kHidden;
    for (const float score : scores) top = fmaxf(top, score);
    top = member.combine(top, Max{});
    float total = 0;
    for (const float score : scores) total += weight_of(score, top);
    return {top, member.combine(total, Sum{})};
  }

  __device__ float2 merge(const normalize::Summaries& pieces) const {
    const float top = pieces.fold(kHidden, Max{}, [](float2 piece, float /*count*/) { return piece.x; });
    return {top,
            pieces.fold(0, Sum{}, [=](float2 piece, float /*count*/) { return piece.y * weight_of(piece.x, top); })};
  }

  __device__ void rewrite(Values& scores, const Part& /*part*/, const Member& member, float2 summary) const {
    const float sink = sinks != nullptr ? sinks[index_of(rows, member.row)[1]] : kHidden;
    const float top = fmaxf(summary.x, sink);
    const float total = summary.y * weight_of(summary.x, top) + weight_of(sink, top);
    const float factor = total == 0 ? 0 : 1 / total;
    for (float& score : scores) score = weight_of(score, top) * factor;
  }
};

}  // namespace

Lowered lower(Context& context, const Softmax& op, const Tensor& result) {
  return normalize::lower<SoftmaxRule>(context, result, [op](const Memory& memory, const Teams& teams) {
    const Operand mask = memory[op.mask];
    return SoftmaxRule{teams.rows,
                       teams.width,
                       memory[op.x].as<float>(),
                       mask,
                       mask ? Rows(mask.sizes) : teams.rows,
                       memory[op.sinks].as<float>(),
                       op.scale,
                       op.max_bias};
  });
}

}  // namespace nybble::cuda
