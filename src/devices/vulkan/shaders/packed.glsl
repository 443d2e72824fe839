// Packed weights, whose layout kernels/formats.h describes. The format's numbers are constants of the pipeline, so what
// is left of these functions is a few shifts and masks.

// In the order of `decoder_constants`.
layout(constant_id = 16) const uint kType = 0;
layout(constant_id = 17) const uint kFamily = 0;
layout(constant_id = 18) const uint kUnitBytes = 16;
layout(constant_id = 19) const uint kSharedBytes = 0;
layout(constant_id = 20) const uint kCodeWidth = 4;
layout(constant_id = 21) const uint kCodeSpan = 1;
layout(constant_id = 22) const uint kLowWidth = 4;
layout(constant_id = 23) const float kCodeStep = 1;
layout(constant_id = 24) const float kCodeZero = 0;
layout(constant_id = 25) const uint kScaleBit = 0;
layout(constant_id = 26) const uint kScaleWidth = 16;
layout(constant_id = 27) const uint kScaleSpan = 32;
layout(constant_id = 28) const float kScaleFactor = 1;
layout(constant_id = 29) const uint kMinScaleBit = 0;
layout(constant_id = 30) const uint kMinScaleWidth = 0;
layout(constant_id = 31) const uint kGroupSpan = 32;
layout(constant_id = 32) const uint kGroupScaleBit = 0;
layout(constant_id = 33) const uint kGroupScaleWidth = 0;
layout(constant_id = 34) const int kGroupScaleStep = 0;
layout(constant_id = 35) const int kGroupScaleBase = 1;
layout(constant_id = 36) const uint kGroupMinBit = 0;
layout(constant_id = 37) const uint kGroupMinWidth = 0;
layout(constant_id = 38) const int kGroupMinStep = 0;
layout(constant_id = 39) const int kGroupMinBase = 1;
layout(constant_id = 40) const uint kSignBit = 0;
layout(constant_id = 41) const uint kSignWidth = 0;
layout(constant_id = 42) const uint kSignSpan = 8;
layout(constant_id = 43) const uint kScalesTable = 0;
layout(constant_id = 44) const uint kValuesTable = 0;
layout(constant_id = 45) const uint kSignsTable = 0;

const bool kHoldsFloats = kCodeWidth == 16;

struct Unit {
  uint words[16];
  uint shared_scales;
  uint with_short;  // The words that hold its pieces of two bytes and of one, until `settled` takes them out.
  uint with_byte;
};

/// It only loads whole words: to widen a narrower one would be to wait for it at once.
Unit load_unit(Address strip, uint units, uint lane, uint index) {
  Unit unit;
  [[unroll]] for (uint i = 0; i < 16; ++i)
    unit.words[i] = 0;
  const Address tile = strip + index * kStripRows * kUnitBytes;
  [[unroll]] for (uint i = 0; i < kUnitBytes / 16; ++i) {
    const uvec4 quad = WordQuads(tile).at[i * kStripRows + lane];
    [[unroll]] for (uint j = 0; j < 4; ++j)
      unit.words[4 * i + j] = quad[j];
  }
  if ((kUnitBytes & 8) != 0) {
    const uvec2 pair = WordPairs(tile + kStripRows * (kUnitBytes & ~15u)).at[lane];
    unit.words[kUnitBytes / 16 * 4 % 16] = pair.x;
    unit.words[kUnitBytes / 16 * 4 % 16 + 1] = pair.y;
  }
  if ((kUnitBytes & 4) != 0)
    unit.words[kUnitBytes / 8 * 2 % 16] = Words(tile + kStripRows * (kUnitBytes & ~7u)).at[lane];
  unit.with_short = (kUnitBytes & 2) != 0 ? Words(tile + kStripRows * (kUnitBytes & ~3u)).at[lane / 2] : 0;
  unit.with_byte = (kUnitBytes & 1) != 0 ? Words(tile + kStripRows * (kUnitBytes & ~1u)).at[lane / 4] : 0;
  const uint scale = (index * kUnitWeights / kScaleSpan * kStripRows + lane) * kSharedBytes / 4;
  unit.shared_scales = kSharedBytes != 0 ? Words(strip + units * kStripRows * kUnitBytes).at[scale] : 0;
  return unit;
}

/// What `load_unit` gave, ready for the functions below.
Unit settled(Unit unit, uint lane) {
  const uint last = kUnitBytes / 4 % 16;
  if ((kUnitBytes & 2) != 0) unit.words[last] = unit.with_short >> (lane % 2 * 16) & 0xffffu;
  if ((kUnitBytes & 1) != 0) unit.words[last] |= unit.with_byte >> (lane % 4 * 8) << (8 * (kUnitBytes & 2));
  if (kSharedBytes == 2) unit.shared_scales >>= lane % 2 * 16;
  return unit;
}

uint bits_of(Unit unit, uint first, uint width) {
  if (width == 0) return 0;
  uint bits = unit.words[first / 32] >> (first % 32);
  if (first % 32 + width > 32) bits |= unit.words[(first / 32 + 1) % 16] << (32 - first % 32);
  return bits & ((1u << width) - 1);
}

/// For the unit's first or second 16 weights: weight = (byte - kCodeZero) * x + y.
vec2 line_of(Unit unit, uint half_index) {
  const uint weight = 16 * half_index;
  const uint scale_bits = kSharedBytes != 0 ? unit.shared_scales
                                            : bits_of(unit, kScaleBit + weight / kScaleSpan * kScaleWidth, kScaleWidth);
  const uint min_bits = kSharedBytes != 0 ? unit.shared_scales >> 16 : bits_of(unit, kMinScaleBit, kMinScaleWidth);
  const float scale = kScaleWidth == 16 ? half_to_float(scale_bits) * kScaleFactor
                                        : Floats(frame.formats + kScalesTable).at[scale_bits];
  const uint group = weight / kGroupSpan;
  const int group_scale =
      kGroupScaleStep * int(bits_of(unit, kGroupScaleBit + group * kGroupScaleWidth, kGroupScaleWidth));
  const int group_min = kGroupMinStep * int(bits_of(unit, kGroupMinBit + group * kGroupMinWidth, kGroupMinWidth));
  return vec2(scale * kCodeStep * float(group_scale + kGroupScaleBase),
              kMinScaleWidth == 0 ? 0 : half_to_float(min_bits) * float(group_min + kGroupMinBase));
}

uint bytes_of_plane(Unit unit, uint first_word, uint width, uint quad) {
  return unit.words[first_word + quad * width / 8] >> (quad * width % 8) & ((1u << width) - 1) * 0x01010101u;
}

/// The signed bytes of weights 4 * quad to 4 * quad + 3.
uint bytes_of(Unit unit, uint quad) {
  if (kFamily == Family_kInteger) {
    const uint low = bytes_of_plane(unit, 0, kLowWidth, quad);
    return kLowWidth == kCodeWidth ? low
                                   : low | bytes_of_plane(unit, kLowWidth, kCodeWidth - kLowWidth, quad) << kLowWidth;
  }
  const Address values = frame.formats + kValuesTable;
  if (kFamily == Family_kTable)
    return uint(Shorts(values).at[bits_of(unit, 16 * quad, 8)]) |
           uint(Shorts(values).at[bits_of(unit, 16 * quad + 8, 8)]) << 16;
  const uint code = bits_of(unit, 4 * quad / kCodeSpan * kCodeWidth, kCodeWidth);
  const uint entry = kCodeSpan == 4 ? Words(values).at[code] : WordPairs(values).at[code][quad % 2];
  const uint sign_bits = bits_of(unit, kSignBit + 4 * quad / kSignSpan * kSignWidth, kSignWidth);
  const uvec4 change = WordQuads(frame.formats + kSignsTable).at[sign_bits];
  const uint flipped = entry ^ change[quad % 2];
  const uint addend = change[2 + quad % 2];
  return ((flipped & 0x7f7f7f7fu) + (addend & 0x7f7f7f7fu)) ^ ((flipped ^ addend) & 0x80808080u);
}

/// The same, plus kByteBias.
const uint kByteBias = kFamily != Family_kInteger || kCodeWidth == 8 ? 128 : 0;
uint unsigned_bytes_of(Unit unit, uint quad) { return bytes_of(unit, quad) ^ kByteBias * 0x01010101u; }

/// Weights 4 * quad to 4 * quad + 3, times `factor`.
vec4 weights_of(Unit unit, uint quad, float factor) {
  if (kHoldsFloats) {
    const uint low = unit.words[2 * quad];
    const uint high = unit.words[2 * quad + 1];
    if (kType == Type_F16) return vec4(unpackHalf2x16(low), unpackHalf2x16(high)) * factor;
    return uintBitsToFloat(uvec4(low << 16, low & 0xffff0000u, high << 16, high & 0xffff0000u)) * factor;
  }
  // Each byte goes into the fraction of 32768, which is quicker than a conversion.
  const uint bytes = unsigned_bytes_of(unit, quad);
  const uvec4 fractions = uvec4(bytes << 8, bytes, bytes >> 8, bytes >> 16) & 0xff00u;
  precise vec4 values = uintBitsToFloat(fractions | 0x47000000u) - (32768 + kByteBias + kCodeZero);
  const vec2 line = line_of(unit, quad / 4) * factor;
  return kMinScaleWidth == 0 ? values * line.x : values * line.x + line.y;
}
