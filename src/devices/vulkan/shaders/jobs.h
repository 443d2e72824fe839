// The shaders' arguments, in the part of C++ that is also GLSL. Addresses come first in each struct, and a struct that
// is part of another fills whole multiples of eight bytes, so that both languages lay them out alike.
//
// An address of zero stands for a tensor that was left out. Offsets within a tensor fit 32 bits.
#ifdef __cplusplus
#pragma once

#include <array>
#include <cstdint>

namespace nybble::vulkan {

using uint = uint32_t;
using uvec4 = std::array<uint32_t, 4>;
using vec4 = std::array<float, 4>;
using Address = uint64_t;
#else
#define Address uint64_t
#endif

/// What comes before every job.
struct Common {
  Address fault;
  Address formats;  ///< A Format for each type's number, their tables, and counters.
  uint first_group;
  uint zero;
};

/// The operations that take indices.
const uint kNoFault = 0;
const uint kGetRowsFault = 1;
const uint kSetRowsFault = 2;
const uint kAttentionFault = 3;
const uint kExpertFault = 4;
const uint kRecurrenceFault = 5;

/// An index that was out of range, in memory that the host reads.
struct Fault {
  int64_t index;
  uint size;
  uint operation;
};

struct View {
  Address at;
  uvec4 strides;  ///< In bytes, and zero along axes of size one.
  uint type;
  uint block_bytes;
};

/// The same for F32.
struct Rows {
  Address at;
  uvec4 strides;
};

// Formats. Tables are named by their offsets from Common::formats.

const uint kFields = 6;
const uint kUnitWeights = 32;
const uint kStripRows = 16;

/// One of a format's fields. A table of places has a formats::Bits for each number, in the form of `read_number`.
struct FieldLayout {
  uint width;
  uint span;
  uint in_block;  ///< Places in a block as files hold it.
  uint in_unit;   ///< Places in a packed unit, unless the span is longer than that.
};

/// `step * number + base`.
struct Line {
  int step;
  int base;
};

struct Format {
  uint weights;
  uint bytes;
  FieldLayout fields[kFields];
  float scale_factor;  ///< What a scale that is a half is multiplied by.
  uint scales;         ///< Otherwise, a float for each.
  Line group_scale;
  Line group_min;
  uint values;       ///< For each code, the signed bytes of its weights.
  uint value_bytes;  ///< From one code's to the next.
  uint signs;        ///< For each sign, eight bytes to XOR with values, and eight to add to them.
  uint is_table;
  uint unit_bytes;    ///< See kernels/formats.h.
  uint shared_bytes;  ///< Of the scales that several units share.
};

/// A stack of packed matrices.
struct Packed {
  Address at;
  uint rows;  ///< Of one matrix.
  uint units;
  uint strip_bytes;
  uint type;
};

struct PackJob {
  Packed weight;
  Address plain;
  uint first_row;
  uint rows;
  uint width;
};

// Arrays.

const uint kMostLinks = 3;
const uint kMostOthers = 2;

struct MapJob {
  View result;
  View source;
  View others[kMostOthers];
  uvec4 sizes;
  vec4 constants[kMostLinks];
  uint links[kMostLinks];  ///< A Function, and these flags.
  uint link_count;
};
const uint kTakesOther = 256;
const uint kOtherIsFirst = 512;

/// How `move` turns an element of one type into one of another.
const uint kSameBits = 0;
const uint kThroughFloat = 1;
const uint kThroughDouble = 2;
const uint kFromBlocks = 3;
const uint kFromPacked = 4;
const uint kToBlocks = 5;

struct MoveJob {
  View to;
  View from;
  View indices;
  Packed weight;
  uvec4 sizes;  ///< The last counts threads' pieces.
  uvec4 index_sizes;
  uvec4 table_sizes;
  uint operation;  ///< kGetRowsFault or kSetRowsFault, if there are indices.
};

struct GenerateJob {
  View result;
  int64_t start;  ///< Both are multiples of two to the power `exponent`.
  int64_t step;
  int exponent;
  uint bits;  ///< Of every element, if the step is zero.
  uint count;
};

struct Window {
  int size;
  int places;
  int taps;
  int stride;
  int dilation;
  int padding;
};

struct RearrangeJob {
  View source;
  Address result;
  int64_t lowest;
  int64_t highest;
  Window slides[4];
  uvec4 divisors;
  uint edge;
  uint fill;
  uint columns;
  uint count;
};

struct StencilJob {
  View x;
  Address weights;
  Address result;
  Window down;
  Window across;
  uvec4 sizes;
  uint kind;
};

struct Resampled {
  int size;
  int new_size;
  int reach;
  uint aligns_corners;
};

struct InterpolateJob {
  Address x;
  Address result;
  Resampled down;
  Resampled across;
  uint kind;
  uint count;
};

struct RopeJob {
  View x;
  Address cosines;
  Address sines;
  Address result;
  uvec4 sizes;
  uint pairs;
  uint by_halves;
};

// Rows.

struct NormJob {
  View x;
  Address gain;
  Address bias;
  Address result;
  uvec4 sizes;
  float epsilon;
  uint is_centered;
};

struct ReduceJob {
  Address x;
  Address other;
  Address result;
  uint width;
  uint kind;
  float factor;
  float least;
};

struct SoftmaxJob {
  View mask;
  Address x;
  Address sinks;
  Address result;
  uvec4 sizes;
  uvec4 mask_sizes;
  float scale;
  float max_bias;
};

struct SortJob {
  Address x;
  Address from;  ///< Ranks in sorted runs; none in the first pass.
  Address to;    ///< None in the last pass.
  Address result;
  uint count;
  uint width;
  uint kept;
  uint run;
  uint is_descending;
};

struct SolveJob {
  Address lower;
  Address right;
  Address result;
  uint size;
  uint columns;
  uint count;
};

struct RecurrenceJob {
  Rows query;
  Rows key;
  Rows value;
  Rows decay;
  Rows first;  ///< The strength, the bonus or the probe.
  Rows eraser;
  Address state;
  Address slots;
  Address result;
  uvec4 sizes;  ///< The value's.
  uint key_heads;
  uint key_size;
  uint slot_count;
  uint snapshots;
  float scale;
};

// Products.

/// The product of any two tensors.
struct ProductJob {
  View x;
  View weight;
  View ids;  ///< If given, they choose the weight's matrix for each row of the result.
  Address result;
  uvec4 sizes;  ///< The result's.
  uvec4 weight_sizes;
};

/// The optional stages of a product: see stages.glsl.
const uint kNorm = 1;
const uint kGain = 2;
const uint kRouting = 4;
const uint kBiases = 8;
const uint kGate = 16;
const uint kRope = 32;
const uint kResidual = 64;
const uint kSetRows = 128;
const uint kChunks = 256;  ///< The input is staged in several.
const uint kParts = 512;   ///< Several workgroups share the depth.

/// The usual activation has pipelines of its own, whose code is short.
const uint kNoActivation = 0;
const uint kSiluActivation = 1;
const uint kAnyActivation = 2;

/// What follows a product in a Projection.
struct Epilogue {
  Address bias;
  Address multiplier_bias;
  Address cosines;
  Address sines;
  Address residual;
  Address rows;
  Address result;
  vec4 constants;
  uint activation;
  uint pairs;
  uint head_size;
  uint rows_type;
  uint result_type;
  uint result_rows;
};

/// The input of a Projection, with its RMS norm.
struct Prologue {
  Address x;
  Address gain;
  uint width;
  uint is_normed;
  float epsilon;
  uint is_in_quads;  ///< Whether four floats can be loaded at once.
};

/// Which expert each pair of a token and a slot goes to.
struct Routing {
  Address ids;
  uint token_stride;
  uint slot_stride;
  uint used;
  uint pairs_a_row;  ///< How many pairs share a row of the input.
  uint experts;
  uint pairs;
};

struct FewTokensJob {
  Prologue prologue;
  Packed weight;
  Address multiplier;
  Routing routing;
  Epilogue epilogue;
  uint tokens;
  uint lanes;   ///< The rows that a workgroup takes, of both matrices together: whole strips of each.
  uint slices;  ///< The threads that share a row.
  uint blocks;  ///< The workgroups that share a token.
  uint stages;
  uint staged;  ///< The units that are staged at a time: whole rounds of a row's threads.
};

/// A tile of `many_tokens` is this deep, and its input is padded to whole tiles.
const uint kTileDepth = 64;

struct HalvesJob {
  Prologue prologue;
  Address halves;
  Address factors;
};

struct RouteJob {
  Routing routing;
  Address groups;  ///< For each expert, where its pairs start and how many they are; then the pairs.
};

struct ManyTokensJob {
  Address halves;
  Address factors;
  Packed weight;
  Address multiplier;
  Address groups;
  Address partial;  ///< For each part, token and pair of outputs: its sums, and the multiplier's.
  Epilogue epilogue;
  uint tokens;
  uint experts;
  uint pairs_a_row;
  uint stages;
  uint parts;
};

/// The stages of an epilogue that take a whole head. The prologue's rows are heads.
struct HeadsJob {
  Prologue prologue;
  Epilogue epilogue;
  uint heads;
  uint by_halves;
};

// Layers of experts.

struct RouterJob {
  Prologue prologue;
  Address router;
  Address scores;
  uint tokens;
  uint experts;
};

const uint kMostExperts = 1024;

struct ChooseJob {
  Address scores;
  Address ids;
  Address shares;
  uint experts;
  uint used;
  uint normalizes;
};

struct MixJob {
  Address outputs;
  Address shares;
  Address residual;
  Address result;
  uint width;
  uint used;
  uint count;
};

// Attention.

/// The optional stages of attention.
const uint kPages = 1;
const uint kMask = 2;
const uint kSinks = 4;
const uint kSoftCap = 8;

/// Keys or values.
struct Cache {
  Address at;
  uint batch_stride;
  uint row_stride;
  uint head_stride;
  uint type;
};

struct AttentionJob {
  Rows query;
  Cache key;
  Cache value;
  View mask;  ///< The last stride is how many batches it has, and `block_bytes` how many heads.
  Address positions;
  Address sinks;
  Address pages;
  Address sequences;
  Address result;
  Address partial;  ///< Scratch, if the keys may be split.
  uint counters;    ///< Where there is a zero for each unit, from Common::formats on.
  uint units;       ///< The workgroups that take the first parts.
  uint tokens;
  uint heads;
  uint key_heads;
  uint batches_a_cache;
  uint most_keys;
  uint window;
  uint page_shift;
  uint page_count;
  uint sequence_count;
  uint parts;
  float scale;
  float soft_cap;
  float max_bias;
  uint stages;
};

#ifdef __cplusplus
}  // namespace nybble::vulkan
#endif
