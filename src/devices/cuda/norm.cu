#include "devices/cuda/lower.h"
#include "devices/cuda/normalize.cuh"
#include "graph/ops/norm.h"

namespace nybble::cuda {
namespace {

using normalize::kHeld;
using normalize::Part;
using normalize::Values;

/// A summary is the mean, or zero if the norm is not centered, and the sum of the squared distances from it.
struct NormRule {
  Rows rows;
  Operand x;
  const float* gain;
  const float* bias;
  float epsilon;
  bool centered;

  __device__ Values load(const Part& part, const Member& member) const {
    return part.load<float>(row_of(x, index_of(rows, member.row)), x.strides[3]);
  }

  __device__ float2 summarize(const Values& values, const Part& part, const Member& member) const {
    float mean = 0;
    if (centered) {
      for (const float value : values) mean += value;
      mean = member.combine(mean, Sum{}) / static_cast<float>(member.end - member.begin);
    }
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const float distance = part.has(i) ? values[i] - mean : 0;
      squares += distance * distance;
    }
    return {mean, member.combine(squares, Sum{})};
  }

  __device__ float2 merge(const normalize::Summaries& pieces) const {
    const float mean = pieces.fold(0, Sum{}, [](float2 piece, float count) { return piece.x * count; }) / x.sizes[3];
    return {mean, pieces.fold(0, Sum{}, [=](float2 piece, float count) {
              return piece.y + count * (piece.x - mean) * (piece.x - mean);
            })};
  }

  __device__ void rewrite(Values& values, const Part& part, const Member& /*member*/, float2 summary) const {
    const float factor = rsqrtf(summary.y / x.sizes[3] + epsilon);
    for (float& value : values) value = (value - summary.x) * factor;
    if (gain != nullptr) {
      const Values gains = part.load<float>(gain);
      for (int i = 0; i < kHeld; ++i) values[i] *= gains[i];
    }
    if (bias != nullptr) {
      const Values biases = part.load<float>(bias);
      for (int i = 0; i < kHeld; ++i) values[i] += biases[i];
    }
  }
};

}  // namespace

Lowered lower(Context& context, const Norm& op, const Tensor& result) {
  return normalize::lower<NormRule>(context, result, [op](const Memory& memory, const Teams& teams) {
    return NormRule{teams.rows, memory[op.x], memory[op.gain].as<float>(), memory[op.bias].as<float>(),
                    op.epsilon, op.centered};
  });
}

}  // namespace nybble::cuda
