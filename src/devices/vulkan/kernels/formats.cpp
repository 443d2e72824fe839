#include "devices/vulkan/kernels/formats.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/arithmetic.h"
#include "formats/formats.h"

namespace nybble::vulkan {
namespace {

using formats::Bits;
using formats::Family;
using formats::Field;

constexpr size_t kTypeNumbers = 64;
constexpr uint32_t kHalfOne = 0x3c00;
constexpr std::array kUnitOrder = {Field::kCode,       Field::kScale,    Field::kMinScale,
                                   Field::kGroupScale, Field::kGroupMin, Field::kSign};

/// F16 and BF16, as formats whose code is the whole weight.
template <Type type>
struct SixteenBits : formats::Format<type, 1, 2> {
  static constexpr Bits scale_bits(int /*index*/) { return {}; }
  static constexpr Bits code_bits(int /*index*/) { return formats::half_at(0); }
};

/// A format's description as data, so that what follows is compiled once and not for each format.
struct Description {
  Type type;
  Family family;
  int weights, bytes, step, zero;
  int (*span)(Field);
  Bits (*locate)(Field, int);
  float (*scale)(uint32_t);
  int (*group_scale)(uint32_t);
  int (*group_min)(uint32_t);
  int (*value)(uint32_t code, uint32_t sign, int index);
  int (*with_sign)(int entry, uint32_t sign, int index);

  int width(Field field) const { return locate(field, 0).width(); }
  bool is_shared(Field field) const { return span(field) > static_cast<int>(kUnitWeights); }
  int per_unit(Field field) const { return is_shared(field) ? 0 : static_cast<int>(kUnitWeights) / span(field); }
  int low_width() const { return static_cast<int>(std::bit_floor(static_cast<unsigned>(width(Field::kCode)))); }

  /// A unit's bits before a field's.
  int start(Field field) const {
    int bits = 0;
    for (int i = 0; kUnitOrder[i] != field; ++i) bits += per_unit(kUnitOrder[i]) * width(kUnitOrder[i]);
    return bits;
  }
  int unit_bytes() const { return ceil_div(start(Field::kSign) + per_unit(Field::kSign) * width(Field::kSign), 8); }
};

template <class F>
Description describe(F /*format*/) {
  // Shaders take these two for straight lines.
  static_assert(F::group_scale(15) - F::group_scale(0) == 15 * (F::group_scale(1) - F::group_scale(0)));
  static_assert(F::group_min(15) - F::group_min(0) == 15 * (F::group_min(1) - F::group_min(0)));
  static_assert(static_cast<size_t>(F::kType) < kTypeNumbers);
  return {F::kType,
          F::kFamily,
          F::kWeights,
          F::kBytes,
          F::kStep,
          F::kZero,
          formats::field_span<F>,
          formats::locate<F>,
          F::scale,
          F::group_scale,
          F::group_min,
          formats::value<F>,
          formats::with_sign<F>};
}

/// See `place_in` in shaders/blocks.glsl.
uvec4 encoded(const Bits& bits) {
  uvec4 place = {0, 0, bits.flip, bits.digit < 0 ? 0 : formats::power_of_three(bits.digit)};
  for (int i = 0; i < bits.count; ++i)
    place[i / 2] |= (bits.pieces[i].first | bits.pieces[i].width << 11) << i % 2 * 16;
  return place;
}

Bits place_in_unit(const Description& format, Field field, int index) {
  const int width = format.width(field);
  if (field != Field::kCode || format.family != Family::kInteger || width == 16)
    return formats::bits(0, format.start(field) + index * width, width);
  const auto in_plane = [&](int first_word, int bits) {
    const int before = index / 4 * bits;
    return formats::bits(4 * (first_word + before / 8) + index % 4, before % 8, bits);
  };
  const int low = format.low_width();
  Bits place = low == width ? in_plane(0, low) : in_plane(0, low) + in_plane(low, width - low);
  place.flip = width == 8 ? 0x80 : 0;  // Whole bytes are signed.
  return place;
}

class Tables {
 public:
  Tables() {
    const auto add_all = [this](auto... format) { (add(describe(format)), ...); };
    std::apply(add_all, formats::All{});
    add_all(SixteenBits<Type::F16>{}, SixteenBits<Type::BF16>{});
    append(kCounters, [](int /*index*/) { return uint32_t{0}; });
    std::memcpy(bytes.data(), formats.data(), sizeof formats);
  }

  std::array<Format, kTypeNumbers> formats{};
  std::vector<std::byte> bytes{sizeof formats};
  std::map<Type, std::vector<uint32_t>> constants;

 private:
  /// Appends `entry(i)` for each i below `count`, and gives the table's offset.
  template <class Entry>
  uint32_t append(int count, const Entry& entry) {
    const size_t start = round_up(bytes.size(), sizeof(uvec4));
    bytes.resize(start + count * sizeof entry(0));
    for (int i = 0; i < count; ++i) {
      const auto value = entry(i);
      std::memcpy(&bytes[start + i * sizeof value], &value, sizeof value);
    }
    return start;
  }

  void add(const Description& from) {
    const auto line = [](int (*function)(uint32_t)) { return Line{function(1) - function(0), function(0)}; };
    Format& format = formats[static_cast<size_t>(from.type)];
    format.weights = from.weights;
    format.bytes = from.bytes;
    for (const Field field : kUnitOrder) {
      FieldLayout& layout = format.fields[static_cast<size_t>(field)];
      layout.width = from.width(field);
      layout.span = from.span(field);
      if (layout.width == 0) continue;
      layout.in_block = append(from.weights / from.span(field), [&](int i) { return encoded(from.locate(field, i)); });
      layout.in_unit = append(from.per_unit(field), [&](int i) { return encoded(place_in_unit(from, field, i)); });
    }
    format.scale_factor = from.scale(kHalfOne);
    if (from.width(Field::kScale) == 8) format.scales = append(256, from.scale);
    format.group_scale = line(from.group_scale);
    format.group_min = line(from.group_min);
    format.is_table = from.family == Family::kTable;
    format.unit_bytes = from.unit_bytes();
    if (from.is_shared(Field::kScale))
      format.shared_bytes = (from.width(Field::kScale) + from.width(Field::kMinScale)) / 8;
    if (is_quantized(from.type)) add_values(from, format);
    constants[from.type] = constants_of(from, format);
  }

  void add_values(const Description& from, Format& format) {
    const int span = from.span(Field::kCode);
    if (from.family == Family::kTable) {
      // Two codes are looked up at once. A lone one finds its value in the first byte.
      format.value_bytes = 2;
      format.values = append(512, [&](int i) -> int8_t { return from.value(i % 2 == 0 ? i / 2 % 16 : i / 32, 0, 0); });
      return;
    }
    format.value_bytes = span;
    format.values = append(span << from.width(Field::kCode), [&](int i) -> int8_t {
      return from.value(i / span, 0, i % span) - from.with_sign(0, 0, 0);
    });
    if (from.width(Field::kSign) == 0) return;
    format.signs = append(16 << from.width(Field::kSign), [&](int i) -> int8_t {
      const int shift = from.with_sign(0, i / 16, i % 8);
      const int negates = from.with_sign(1, i / 16, i % 8) < shift ? 1 : 0;
      return i % 16 < 8 ? -negates : negates + shift;
    });
  }

  static std::vector<uint32_t> constants_of(const Description& from, const Format& format) {
    const auto bits = [](float value) { return std::bit_cast<int>(value); };
    const int zero = from.zero - (from.family == Family::kInteger && from.width(Field::kCode) == 8 ? 128 : 0);
    // clang-format off
    const auto all = std::to_array<int64_t>({
        static_cast<int>(from.type), static_cast<int>(from.family), format.unit_bytes, format.shared_bytes,
        from.width(Field::kCode), from.span(Field::kCode), from.low_width(), bits(from.step), bits(1.F * zero / from.step),
        from.start(Field::kScale), from.width(Field::kScale), from.span(Field::kScale), bits(format.scale_factor),
        from.start(Field::kMinScale), from.width(Field::kMinScale), from.span(Field::kGroupScale),
        from.start(Field::kGroupScale), from.width(Field::kGroupScale), format.group_scale.step, format.group_scale.base,
        from.start(Field::kGroupMin), from.width(Field::kGroupMin), format.group_min.step, format.group_min.base,
        from.start(Field::kSign), from.width(Field::kSign), from.span(Field::kSign),
        format.scales, format.values, format.signs});
    // clang-format on
    return {all.begin(), all.end()};
  }
};

const Tables& tables() {
  static const Tables kTables;
  return kTables;
}

}  // namespace

std::span<const std::byte> format_tables() { return tables().bytes; }
std::span<const uint32_t> decoder_constants(Type type) { return tables().constants.at(type); }
bool is_packable(Type type) { return tables().constants.contains(type); }

Packed packed_matrices(Type type, const Axes& sizes, Address at) {
  const Format& format = tables().formats[static_cast<size_t>(type)];
  const int64_t units = ceil_div(sizes[3], kUnitWeights);
  const int64_t shared =
      ceil_div(sizes[3], format.fields[static_cast<size_t>(Field::kScale)].span) * format.shared_bytes;
  // Strips start at whole sectors of memory.
  const int64_t strip_bytes = round_up(kStripRows * (units * format.unit_bytes + shared + int64_t{sizeof(float)}), 32);
  return {at, static_cast<uint>(sizes[2]), static_cast<uint>(units), static_cast<uint>(strip_bytes),
          static_cast<uint>(type)};
}

int64_t packed_bytes(Type type, const Axes& sizes) {
  return sizes[0] * sizes[1] * ceil_div(sizes[2], kStripRows) * packed_matrices(type, sizes, 0).strip_bytes;
}

}  // namespace nybble::vulkan
