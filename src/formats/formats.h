// The list of block formats.
#pragma once

#include <tuple>

#include "formats/codebook_formats.h"
#include "formats/dispatch.h"
#include "formats/integer_formats.h"
#include "formats/table_formats.h"

namespace nybble::formats {

using All = std::tuple<Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, TQ1_0, TQ2_0, Q1_0, Q2_0,  //
                       IQ4_NL, IQ4_XS, MXFP4, NVFP4,                                                          //
                       IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S>;

}  // namespace nybble::formats
