// What every shader starts with. It first defines JOB as the struct of its arguments.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require

#include "enums.glsl"
#include "jobs.h"

layout(local_size_x_id = 0) in;
const uint kThreads = gl_WorkGroupSize.x;

layout(push_constant, scalar) uniform Arguments {
  Common frame;
  JOB job;
};

uint group_index() { return frame.first_group + gl_WorkGroupID.x; }
uint thread_index() { return gl_LocalInvocationID.x; }
uint global_index() { return group_index() * kThreads + thread_index(); }

uint ceil_div(uint value, uint divisor) { return (value + divisor - 1) / divisor; }

// Memory is reached by address: `Floats(address).at[i]` reads, and `FloatsOut(address).at[i]` reads or writes.
#define POINTER(Name, Element, alignment)                                                                      \
  layout(buffer_reference, scalar, buffer_reference_align = alignment) readonly buffer Name { Element at[]; }; \
  layout(buffer_reference, scalar, buffer_reference_align = alignment) buffer Name##Out { Element at[]; }
POINTER(Bytes, uint8_t, 1);
POINTER(Shorts, uint16_t, 2);
POINTER(Words, uint, 4);
POINTER(Floats, float, 4);
POINTER(Longs, uint64_t, 8);
POINTER(WordPairs, uvec2, 8);
POINTER(WordQuads, uvec4, 16);
POINTER(FloatQuads, vec4, 16);

// lavapipe makes a load whose address is the same in all lanes even when no lane is active, and the address may then be
// anything. So for software, addresses are made to look as if they differed.
layout(constant_id = 13) const bool kIsSoftware = false;
Address by_lane(Address at) { return kIsSoftware ? at + (thread_index() & frame.zero) : at; }
#define Bytes(at) Bytes(by_lane(at))
#define Shorts(at) Shorts(by_lane(at))
#define Words(at) Words(by_lane(at))
#define Floats(at) Floats(by_lane(at))
#define Longs(at) Longs(by_lane(at))
#define WordPairs(at) WordPairs(by_lane(at))
#define WordQuads(at) WordQuads(by_lane(at))
#define FloatQuads(at) FloatQuads(by_lane(at))

layout(buffer_reference, scalar, buffer_reference_align = 8) buffer FaultOut { Fault met; };

uint element_count(uvec4 sizes) { return sizes.x * sizes.y * sizes.z * sizes.w; }

/// The indices of an element, from its place in row-major order.
uvec4 unflatten(uint flat_index, uvec4 sizes) {
  const uint row = flat_index / sizes.w;
  const uint matrix = row / sizes.z;
  return uvec4(matrix / sizes.y, matrix % sizes.y, row % sizes.z, flat_index % sizes.w);
}

uint offset_of(uvec4 strides, uvec4 index) {
  const uvec4 steps = strides * index;
  return steps.x + steps.y + steps.z + steps.w;
}

Address address_of(View view, uvec4 index) { return view.at + offset_of(view.strides, index); }
Address address_of(Rows rows, uvec4 index) { return rows.at + offset_of(rows.strides, index); }

/// Whether an index is below `size`. If it is not, the run fails.
bool is_in_range(uint operation, int64_t index, uint size) {
  if (uint64_t(index) < uint64_t(size)) return true;
  FaultOut fault = FaultOut(frame.fault);
  fault.met.index = index;
  fault.met.size = size;
  fault.met.operation = operation;
  return false;
}

// Compilers may assume that floats are finite, so those that may not be are told by their bits.
bool is_nan(float value) { return (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u; }
bool is_minus_infinity(float value) { return floatBitsToUint(value) == 0xff800000u; }
const float kLowest = -3.402823466e38;

/// The power of two that brings `largest` to between 2^13 and 2^14, where F16 has room above and below.
float factor_for_halves(float largest) {
  return uintBitsToFloat(clamp(267 - (floatBitsToUint(largest) >> 23), 4, 250) << 23);
}
