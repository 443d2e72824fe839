// Each operation's kernel, or nothing for a form of it that the device declines.
#pragma once

#include "devices/cuda/context.h"

namespace nybble {

struct ExpertProduct;
struct GetRows;
struct Product;
struct Projection;

namespace cuda {

using Lowered = std::optional<Kernel>;

Lowered lower(Context& context, const ExpertProduct& op, const Tensor& result);
Lowered lower(Context& context, const GetRows& op, const Tensor& result);
Lowered lower(Context& context, const Product& op, const Tensor& result);
Lowered lower(Context& context, const Projection& op, const Tensor& first_result);

}  // namespace cuda
}  // namespace nybble
