// Loads and stores of the plain types, which are told at run time.

float half_to_float(uint bits) { return unpackHalf2x16(bits).x; }

mat2x4 floats_of(uvec4 halves) {
  return mat2x4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y), unpackHalf2x16(halves.z), unpackHalf2x16(halves.w));
}

uvec4 halves_of(vec4 low, vec4 high) {
  return uvec4(packHalf2x16(low.xy), packHalf2x16(low.zw), packHalf2x16(high.xy), packHalf2x16(high.zw));
}

/// Rounds to nearest, ties to even, which packHalf2x16 does not promise. See base/half.h.
uint float_to_half(float value) {
  const uint bits = floatBitsToUint(value);
  const uint magnitude = bits & 0x7fffffffu;
  const uint normal = (magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1)) >> 13;
  const uint subnormal = floatBitsToUint(uintBitsToFloat(magnitude) + 0.5) & 0x7ffu;
  const uint beyond = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  const uint finite = magnitude < 0x38800000u ? subnormal : normal;
  return (magnitude >= 0x47800000u ? beyond : finite) | (bits >> 16 & 0x8000u);
}

uint float_to_bfloat(float value) {
  const uint bits = floatBitsToUint(value);
  return is_nan(value) ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

bool is_float(uint type) { return type == Type_F32 || type == Type_F16 || type == Type_BF16; }
uint float_bytes(uint type) { return type == Type_F32 ? 4 : 2; }

/// Of F32, F16, BF16 or I32.
float load_float(Address at, uint type) {
  if (type == Type_F32 || type == Type_I32) {
    const uint word = Words(at).at[0];
    return type == Type_F32 ? uintBitsToFloat(word) : float(int(word));
  }
  const uint bits = uint(Shorts(at).at[0]);
  return type == Type_F16 ? half_to_float(bits) : uintBitsToFloat(bits << 16);
}

float load_float(View view, uvec4 index) { return load_float(address_of(view, index), view.type); }

/// To F32, F16 or BF16.
void store_float(Address at, uint type, float value) {
  if (type == Type_F32) {
    FloatsOut(at).at[0] = value;
  } else {
    ShortsOut(at).at[0] = uint16_t(type == Type_F16 ? float_to_half(value) : float_to_bfloat(value));
  }
}

/// Of I32 or I64.
int64_t load_index(Address at, uint type) {
  return type == Type_I32 ? int64_t(int(Words(at).at[0])) : int64_t(Longs(at).at[0]);
}

/// These two take elements of 1, 2, 4 or 8 bytes.
uint64_t load_bits(Address at, uint bytes) {
  if (bytes == 4) return Words(at).at[0];
  if (bytes == 2) return uint(Shorts(at).at[0]);
  if (bytes == 1) return uint(Bytes(at).at[0]);
  return Longs(at).at[0];
}

void store_bits(Address at, uint bytes, uint64_t bits) {
  if (bytes == 4) WordsOut(at).at[0] = uint(bits);
  if (bytes == 2) ShortsOut(at).at[0] = uint16_t(uint(bits));
  if (bytes == 1) BytesOut(at).at[0] = uint8_t(uint(bits));
  if (bytes == 8) LongsOut(at).at[0] = bits;
}

/// See graph/ops/sort.h.
uint sort_key(uint bits) {
  const uint magnitude = bits & 0x7fffffffu;
  if (magnitude > 0x7f800000u) return ~0u;
  return bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
}
