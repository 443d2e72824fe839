// Copies, casts, get_rows and set_rows. A thread takes a piece of a row: an element, a block to copy or to round to,
// four weights of a block to decode, or a packed unit.
#version 460
#define JOB MoveJob
#include "common.glsl"
#include "elements.glsl"
#include "blocks.glsl"
#include "doubles.glsl"
#include "packed.glsl"
#include "strips.glsl"

layout(constant_id = 1) const uint kWay = kSameBits;

void copy_bits(Address to, Address from, uint bytes) {
  if (bytes <= 8) {
    store_bits(to, bytes, load_bits(from, bytes));
  } else {
    for (uint i = 0; i < bytes; ++i) BytesOut(to).at[i] = uint8_t(uint(Bytes(from).at[i]));
  }
}

/// Those of the row that are within its width.
void store_quad(Address row, uint quad, vec4 values) {
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (4 * quad + i < job.table_sizes.w) store_float(row + (4 * quad + i) * job.to.strides.w, job.to.type, values[i]);
  }
}

uint nearest_code(uint type, float steps) {
  const uint last = (1u << FORMAT(type).fields[Field_kCode].width) - 1;
  if (FORMAT(type).is_table != 0) {
    uint code = 0;
    for (uint i = 0; i < last; ++i)
      code += uint(2 * steps >= float(value_of_code(type, i, 0) + value_of_code(type, i + 1, 0)));
    return code;
  }
  const int lowest = value_of_code(type, 0, 0);
  const float within = steps > lowest ? min(steps, float(lowest + int(last))) : float(lowest);
  if (last < 255) return uint(within + (0.5 - lowest));
  const int halves = int(2 * within);
  return uint((halves + (halves < 0 ? -1 : 1)) / 2 - lowest);
}

/// Follows formats/rounding.h.
void round_block(Address block, Address from) {
  const uint type = job.to.type;
  const uint count = FORMAT(type).weights;
  float lowest = -kLowest;
  float highest = kLowest;
  float farthest = 0;
  for (uint i = 0; i < count; ++i) {
    const float weight = load_float(from + i * job.from.strides.w, job.from.type);
    lowest = min(lowest, weight);
    highest = max(highest, weight);
    if (abs(weight) > abs(farthest) || is_nan(weight)) farthest = weight;
  }
  const bool has_min = FORMAT(type).fields[Field_kMinScale].width != 0;
  const uint last = (1u << FORMAT(type).fields[Field_kCode].width) - 1;
  const float offset = has_min ? lowest : 0;
  float scale = last == 255 ? abs(farthest) / 127 : farthest / float(value_of_code(type, 0, 0));
  if (has_min && !is_nan(farthest)) scale = (highest - lowest) / float(last);
  const float inverse_scale = scale == 0 ? 0 : 1 / scale;

  clear_block(block, type);
  float correlation = 0;
  float energy = 0;
  for (uint i = 0; i < count; ++i) {
    const float steps = (load_float(from + i * job.from.strides.w, job.from.type) - offset) * inverse_scale;
    const uint code = nearest_code(type, steps);
    write_covering(block, type, Field_kCode, i, code);
    const float product = steps * float(value_of_code(type, code, 0));
    correlation += product * steps * steps;
    energy += product * product;
  }
  if (FORMAT(type).is_table != 0 && energy != 0) scale *= correlation / energy;
  write_covering(block, type, Field_kScale, 0, float_to_half(scale));
  write_covering(block, type, Field_kMinScale, 0, float_to_half(offset));
}

void main() {
  if (global_index() >= element_count(job.sizes)) return;
  const uvec4 index = unflatten(global_index(), job.sizes);
  const uint piece = index.w;
  uvec4 to_row = uvec4(index.xyz, 0);
  uvec4 from_row = to_row;
  if (job.indices.at != 0) {
    const int64_t chosen =
        load_index(address_of(job.indices, uvec4(0, index.xy % job.index_sizes.yz, index.z)), job.indices.type);
    if (!is_in_range(job.operation, chosen, job.table_sizes.z)) return;
    if (job.operation == kGetRowsFault) from_row.z = uint(chosen);
    if (job.operation == kSetRowsFault) to_row.z = uint(chosen);
  }
  const Address to = address_of(job.to, to_row);
  const Address from = address_of(job.from, from_row);
  const Address to_piece = to + piece * job.to.strides.w;
  const Address from_piece = from + piece * job.from.strides.w;
  if (kWay == kSameBits) {
    copy_bits(to_piece, from_piece, job.to.block_bytes);
  } else if (kWay == kThroughFloat) {
    store_float(to_piece, job.to.type, load_float(from_piece, job.from.type));
  } else if (kWay == kThroughDouble) {
    store_double(to_piece, job.to.type, job.to.block_bytes,
                 load_double(from_piece, job.from.type, job.from.block_bytes));
  } else if (kWay == kFromBlocks) {
    store_quad(to, piece, decode_quad(from, job.from.type, piece));
  } else if (kWay == kToBlocks) {
    round_block(to_piece, from + piece * FORMAT(job.to.type).weights * job.from.strides.w);
  } else {
    const uvec2 stack = from_row.xy % job.table_sizes.xy;
    const Address strip = strip_of(job.weight, stack.x * job.table_sizes.y + stack.y, from_row.z);
    const Unit unit = settled(load_unit(strip, job.weight.units, from_row.z % kStripRows, piece), from_row.z);
    [[unroll]] for (uint quad = 0; quad < 8; ++quad) {
      const vec4 weights = weights_of(unit, quad, 1);
      [[unroll]] for (uint i = 0; i < 4; ++i) {
        const uint column = piece * kUnitWeights + 4 * quad + i;
        if (!kHoldsFloats || column < job.table_sizes.w) FloatsOut(to).at[column] = weights[i];
      }
    }
  }
}
