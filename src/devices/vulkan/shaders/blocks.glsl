// Blocks as files hold them. Tables say where each number's bits lie, so one pipeline serves every format.

layout(buffer_reference, scalar, buffer_reference_align = 4) readonly buffer Formats { Format of[]; };
#define FORMAT(type) Formats(by_lane(frame.formats)).of[type]

/// A place is a formats::Bits: in `x` and `y`, four pieces of 11 bits for the first bit and 5 for the width; in `z`,
/// the bits to flip; and in `w`, zero, or the power of three that brings a ternary digit to the front.
uvec4 place_in(uint table, uint index) { return WordQuads(frame.formats + table).at[index]; }

/// The first bit and the width.
uvec2 piece_of(uvec4 place, uint piece) {
  const uint bits = (piece < 2 ? place.x : place.y) >> (piece % 2 * 16);
  return uvec2(bits & 0x7ffu, bits >> 11 & 0x1fu);
}

uint read_number(Address block, uvec4 place) {
  if (place.w != 0) return (uint(Bytes(block).at[piece_of(place, 0).x / 8]) * place.w & 0xffu) * 3 >> 8;
  uint number = 0;
  uint filled = 0;
  [[dont_unroll]] for (uint i = 0; i < 4; ++i) {
    const uvec2 piece = piece_of(place, i);
    if (piece.y == 0) break;
    // A piece lies within two bytes.
    const uint bytes = uint(Bytes(block).at[piece.x / 8]) | uint(Bytes(block).at[(piece.x + piece.y - 1) / 8]) << 8;
    number |= bitfieldExtract(bytes, int(piece.x % 8), int(piece.y)) << filled;
    filled += piece.y;
  }
  return number ^ place.z;
}

/// The bits must be zero beforehand.
void write_number(Address block, uvec4 place, uint number) {
  BytesOut bytes = BytesOut(block);
  if (place.w != 0) {
    const uint at = piece_of(place, 0).x / 8;
    const uint digits = (uint(bytes.at[at]) * 243 >> 8) + number * (81 / place.w);
    bytes.at[at] = uint8_t((digits * 256 + 242) / 243);
    return;
  }
  number ^= place.z;
  [[dont_unroll]] for (uint i = 0; i < 4; ++i) {
    const uvec2 piece = piece_of(place, i);
    if (piece.y == 0) break;
    uint bits = bitfieldExtract(number, 0, int(piece.y)) << (piece.x % 8);
    for (uint at = piece.x / 8; bits != 0; ++at, bits >>= 8) bytes.at[at] = uint8_t(uint(bytes.at[at]) | bits & 0xffu);
    number >>= piece.y;
  }
}

void clear_block(Address block, uint type) {
  for (uint i = 0; i < FORMAT(type).bytes; ++i) BytesOut(block).at[i] = uint8_t(0u);
}

/// The number of a field that covers a weight; zero if the field is absent.
uint number_covering(Address block, uint type, uint field, uint weight) {
  if (FORMAT(type).fields[field].width == 0) return 0;
  return read_number(block,
                     place_in(FORMAT(type).fields[field].in_block, weight >> findMSB(FORMAT(type).fields[field].span)));
}

void write_covering(Address block, uint type, uint field, uint weight, uint number) {
  if (FORMAT(type).fields[field].width == 0) return;
  write_number(block, place_in(FORMAT(type).fields[field].in_block, weight >> findMSB(FORMAT(type).fields[field].span)),
               number);
}

/// What a weight's value is multiplied by, and what is then added.
vec2 step_and_offset(Address block, uint type, uint weight) {
  uvec4 numbers = uvec4(0);
  [[dont_unroll]] for (uint field = Field_kScale; field <= Field_kGroupMin; ++field)
    numbers[field] = number_covering(block, type, field, weight);
  const uint scales = FORMAT(type).scales;
  const float scale = scales != 0 ? Floats(frame.formats + scales).at[numbers[Field_kScale]]
                                  : half_to_float(numbers[Field_kScale]) * FORMAT(type).scale_factor;
  const int group_scale =
      FORMAT(type).group_scale.step * int(numbers[Field_kGroupScale]) + FORMAT(type).group_scale.base;
  const int group_min = FORMAT(type).group_min.step * int(numbers[Field_kGroupMin]) + FORMAT(type).group_min.base;
  return vec2(scale * float(group_scale), half_to_float(numbers[Field_kMinScale]) * float(group_min));
}

int signed_byte(uint bits) { return bitfieldExtract(int(bits), 0, 8); }

int value_of_code(uint type, uint code, uint weight) {
  const uint within = weight & (FORMAT(type).fields[Field_kCode].span - 1);
  return signed_byte(uint(Bytes(frame.formats + FORMAT(type).values).at[code * FORMAT(type).value_bytes + within]));
}

float value_of(Address block, uint type, uint weight) {
  const int value = value_of_code(type, number_covering(block, type, Field_kCode, weight), weight);
  if (FORMAT(type).signs == 0) return float(value);
  Bytes change = Bytes(frame.formats + (FORMAT(type).signs + 16 * number_covering(block, type, Field_kSign, weight)));
  return float(signed_byte((uint(value) ^ uint(change.at[weight % 8])) + uint(change.at[8 + weight % 8])));
}

/// Weights 4 * quad to 4 * quad + 3 of a row.
vec4 decode_quad(Address row, uint type, uint quad) {
  const uint weights = FORMAT(type).weights;
  const Address block = row + (4 * quad >> findMSB(weights)) * FORMAT(type).bytes;
  const uint first = 4 * quad & (weights - 1);
  const vec2 line = step_and_offset(block, type, first);
  vec4 values = vec4(0);
  [[dont_unroll]] for (uint i = 0; i < 4; ++i)
    values[i] = value_of(block, type, first + i);
  return values * line.x + line.y;
}

/// The same for floats that are `stride` bytes apart. Those past `width` are zeros.
vec4 load_quad(Address row, uint type, uint stride, uint quad, uint width) {
  vec4 values = vec4(0);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (4 * quad + i < width) values[i] = load_float(row + (4 * quad + i) * stride, type);
  }
  return values;
}
