// Each operation's kernel, or nothing for a form of it that the device declines.
#pragma once

#include "devices/cuda/context.h"

namespace nybble {

struct Attention;
struct ExpertProduct;
struct Fold;
struct Generate;
struct GetRows;
struct Interpolate;
struct Map;
struct Mixture;
struct Norm;
struct Product;
struct Projection;
struct Rearrange;
struct Recurrence;
struct Reduce;
struct Rope;
struct Scan;
struct SetRows;
struct Softmax;
struct SolveTriangular;
struct Sort;
struct Stencil;

namespace cuda {

using Lowered = std::optional<Kernel>;

Lowered lower(Context& context, const Attention& op, const Tensor& result);
Lowered lower(Context& context, const ExpertProduct& op, const Tensor& result);
Lowered lower(Context& context, const Fold& op, const Tensor& result);
Lowered lower(Context& context, const Generate& op, const Tensor& result);
Lowered lower(Context& context, const GetRows& op, const Tensor& result);
Lowered lower(Context& context, const Interpolate& op, const Tensor& result);
Lowered lower(Context& context, const Map& op, const Tensor& result);
Lowered lower(Context& context, const Mixture& op, const Tensor& result);
Lowered lower(Context& context, const Norm& op, const Tensor& result);
Lowered lower(Context& context, const Product& op, const Tensor& result);
Lowered lower(Context& context, const Projection& op, const Tensor& first_result);
Lowered lower(Context& context, const Rearrange& op, const Tensor& result);
Lowered lower(Context& context, const Recurrence& op, const Tensor& result);
Lowered lower(Context& context, const Reduce& op, const Tensor& result);
Lowered lower(Context& context, const Rope& op, const Tensor& result);
Lowered lower(Context& context, const Scan& op, const Tensor& result);
Lowered lower(Context& context, const SetRows& op, const Tensor& result);
Lowered lower(Context& context, const Softmax& op, const Tensor& result);
Lowered lower(Context& context, const SolveTriangular& op, const Tensor& result);
Lowered lower(Context& context, const Sort& op, const Tensor& result);
Lowered lower(Context& context, const Stencil& op, const Tensor& result);

}  // namespace cuda
}  // namespace nybble
