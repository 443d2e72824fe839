// Packs rows, or unpacks them. A workgroup takes a row, and a thread a unit to pack or a block to unpack.
#version 460
#define JOB PackJob
#include "common.glsl"
#include "elements.glsl"
#include "blocks.glsl"
#include "strips.glsl"
#include "workgroup.glsl"

layout(constant_id = 1) const bool kUnpacks = false;

const uint kMostUnitWords = 10;
shared uint unit_words[kMostUnitWords * kThreads];
#define UNIT_WORD(i) unit_words[(i) * kThreads + thread_index()]

Address strip;
uint lane;
Address plain;

/// Where the strip keeps a byte of one of this row's units.
Address unit_byte(uint unit, uint unit_bytes, uint byte) {
  const uint piece = min(1u << findMSB(byte ^ unit_bytes), 16);
  return strip + ((unit * unit_bytes + (byte & ~(piece - 1))) * kStripRows + lane * piece + (byte & (piece - 1)));
}

/// Where it keeps a scale, or a min's scale, that several units share.
ShortsOut shared_scale(uint type, uint field, uint weight) {
  const uint index = weight / FORMAT(type).fields[field].span * kStripRows + lane;
  return ShortsOut(strip + (job.weight.units * kStripRows * FORMAT(type).unit_bytes +
                            index * FORMAT(type).shared_bytes + 2 * field));
}

/// Gives the largest magnitude among them.
float move_floats() {
  float largest = 0;
  for (uint i = thread_index(); i < job.weight.units * kUnitWeights; i += kThreads) {
    ShortsOut slot = ShortsOut(unit_byte(i / kUnitWeights, 2 * kUnitWeights, 2 * (i % kUnitWeights)));
    if (kUnpacks) {
      if (i < job.width) ShortsOut(plain).at[i] = uint16_t(uint(slot.at[0]));
    } else {
      const uint bits = i < job.width ? uint(Shorts(plain).at[i]) : 0;
      slot.at[0] = uint16_t(bits);
      largest = max(largest, abs(uintBitsToFloat(bits << 16)));
    }
  }
  return job.weight.type == Type_BF16 ? largest : 8192;  // F16 stays as it is.
}

void put_in_unit(uvec4 place, uint number) {
  number ^= place.z;
  for (uint i = 0; i < 2; ++i) {
    const uvec2 piece = piece_of(place, i);
    const uint bits = bitfieldExtract(number, 0, int(piece.y));
    UNIT_WORD(piece.x / 32) |= bits << (piece.x % 32);
    if (piece.x % 32 + piece.y > 32) UNIT_WORD(piece.x / 32 + 1) |= bits >> (32 - piece.x % 32);
    number >>= piece.y;
  }
}

uint take_from_unit(uvec4 place) {
  uint number = 0;
  for (int i = 1; i >= 0; --i) {
    const uvec2 piece = piece_of(place, i);
    uint bits = UNIT_WORD(piece.x / 32) >> (piece.x % 32);
    if (piece.x % 32 + piece.y > 32) bits |= UNIT_WORD(piece.x / 32 + 1) << (32 - piece.x % 32);
    number = number << piece.y | bitfieldExtract(bits, 0, int(piece.y));
  }
  return number ^ place.z;
}

/// Moves every number of a unit between its block and `unit_words`, or the shared scales.
void move_numbers(uint type, Address block, uint unit) {
  const uint first = unit * kUnitWeights % FORMAT(type).weights;
  [[dont_unroll]] for (uint field = 0; field < kFields; ++field) {
    const uint span = FORMAT(type).fields[field].span;
    if (FORMAT(type).fields[field].width == 0 || first % span != 0) continue;
    const uint in_block = FORMAT(type).fields[field].in_block + 16 * (first / span);
    const uint in_unit = FORMAT(type).fields[field].in_unit;
    [[dont_unroll]] for (uint i = 0; i * span < kUnitWeights; ++i) {
      if (kUnpacks) {
        const uint number = span > kUnitWeights ? uint(shared_scale(type, field, unit * kUnitWeights).at[0])
                                                : take_from_unit(place_in(in_unit, i));
        write_number(block, place_in(in_block, i), number);
      } else {
        const uint number = read_number(block, place_in(in_block, i));
        if (span > kUnitWeights) {
          shared_scale(type, field, unit * kUnitWeights).at[0] = uint16_t(number);
        } else {
          put_in_unit(place_in(in_unit, i), number);
        }
      }
    }
  }
}

/// Gives a bound on the weights' magnitude.
float pack_units(uint type) {
  const uint unit_bytes = FORMAT(type).unit_bytes;
  float largest = 0;
  for (uint unit = thread_index(); unit < job.weight.units; unit += kThreads) {
    const uint first = unit * kUnitWeights;
    const Address block = plain + first / FORMAT(type).weights * FORMAT(type).bytes;
    for (uint i = 0; i < kMostUnitWords; ++i) UNIT_WORD(i) = 0;
    move_numbers(type, block, unit);
    for (uint i = 0; i < unit_bytes / 4; ++i) WordsOut(unit_byte(unit, unit_bytes, 4 * i)).at[0] = UNIT_WORD(i);
    for (uint i = unit_bytes & ~3u; i < unit_bytes; ++i)
      BytesOut(unit_byte(unit, unit_bytes, i)).at[0] = uint8_t(UNIT_WORD(i / 4) >> (i % 4 * 8) & 0xffu);
    [[dont_unroll]] for (uint i = 0; i < kUnitWeights; i += 16)
      largest = max(largest, dot(abs(step_and_offset(block, type, first % FORMAT(type).weights + i)), vec2(128, 1)));
  }
  return largest;
}

void unpack_blocks(uint type) {
  const uint unit_bytes = FORMAT(type).unit_bytes;
  const uint units = FORMAT(type).weights / kUnitWeights;
  for (uint index = thread_index(); index * units < job.weight.units; index += kThreads) {
    const Address block = plain + index * FORMAT(type).bytes;
    clear_block(block, type);
    for (uint unit = index * units; unit < (index + 1) * units; ++unit) {
      for (uint i = 0; i < kMostUnitWords; ++i) UNIT_WORD(i) = 0;
      for (uint i = 0; i < unit_bytes; ++i)
        UNIT_WORD(i / 4) |= uint(Bytes(unit_byte(unit, unit_bytes, i)).at[0]) << (i % 4 * 8);
      move_numbers(type, block, unit);
    }
  }
}

void main() {
  const uint type = job.weight.type;
  const uint row = job.first_row + group_index();
  strip = strip_of(job.weight, row / job.weight.rows, row % job.weight.rows);
  lane = row % job.weight.rows % kStripRows;
  plain = job.plain + group_index() * (job.width / FORMAT(type).weights * FORMAT(type).bytes);
  float largest = 0;
  if (is_float(type)) {
    largest = move_floats();
  } else if (kUnpacks) {
    unpack_blocks(type);
  } else {
    largest = pack_units(type);
  }
  if (kUnpacks) return;
  largest = group_max(largest);
  if (thread_index() == 0) FloatsOut(factor_address(job.weight, strip, lane)).at[0] = factor_for_halves(largest);
}
