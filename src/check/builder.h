// Where a case gets its tensors. The same seed gives the same numbers on every device and platform.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/node.h"
#include "nybble/device.h"

namespace nybble::check {

using Bytes = std::vector<std::byte>;

/// A byte that makes every float a NaN, and every index negative.
inline constexpr std::byte kPoison{0xff};

/// Values are uniform in it. Random blocks have about the same root mean square, and no regard for its middle.
struct Range {
  float low = -1;
  float high = 1;
};

/// How an array lies in its memory, all the rest of which is poison.
enum class Order : uint8_t {
  kContiguous,
  kPadded,      ///< Gaps between rows, and no more alignment than one element's.
  kPermuted,    ///< The two axes before the last are swapped, as heads and tokens often are.
  kTransposed,  ///< The last two axes are swapped. Not for block formats.
  kStepped,     ///< Every other element. Not for block formats.
};
inline constexpr std::array kOrders = {Order::kContiguous, Order::kPadded, Order::kPermuted, Order::kTransposed,
                                       Order::kStepped};
std::string_view name(Order order);

/// What a case asked for, and what it expects.
struct Record {
  struct Filled {
    Tensor tensor;
    Bytes bytes;
  };
  struct Expected {
    Tensor output;
    std::vector<double> values;
    double tolerance;
  };

  std::vector<Filled> inputs;
  std::vector<Filled> arrays;  ///< Whole, with their poison.
  std::vector<Tensor> made;    ///< Every tensor as the case saw it.
  std::vector<Expected> expected;
  bool must_fail = false;
  double condition = 1;
  std::optional<double> bytes;
  double multiplications = 0;
};

class Builder {
 public:
  enum class Purpose : uint8_t { kChecking, kTiming };
  Builder(Device device, uint64_t seed, std::string_view case_name, Purpose purpose = Purpose::kChecking);

  // Random tensors.

  /// An input of the plan, which lies in its arena.
  Tensor input(const Shape& shape, Type type = Type::F32, Range range = {});
  /// Stored memory. A case may write into it and give the written tensor as an output.
  Tensor array(const Shape& shape, Type type = Type::F32, Range range = {}, Order order = Order::kContiguous);
  Tensor array(const Shape& shape, Type type, Order order) { return array(shape, type, Range{}, order); }
  /// An array in an order chosen at random.
  Tensor strided(const Shape& shape, Type type = Type::F32, Range range = {});
  /// A packed weight, scaled so that products keep the size of their inputs.
  Tensor weight(const Shape& shape, Type type);
  /// An input of indices below `limit`.
  Tensor indices(const Shape& shape, int64_t limit, Type type = Type::I32);
  /// The same, all different within a row.
  Tensor distinct_indices(const Shape& shape, int64_t limit, Type type = Type::I32);

  // Tensors of given contents. Values are converted to the type, and repeat until the shape is full.

  Tensor input_of(const Shape& shape, const std::vector<float>& values, Type type = Type::F32);
  Tensor array_of(const Shape& shape, const std::vector<float>& values, Type type = Type::F32,
                  Order order = Order::kContiguous);
  Tensor weight_of(const Shape& shape, const std::vector<float>& values, Type type);
  Tensor array_of_bytes(const Shape& shape, Type type, const Bytes& bytes, Order order = Order::kContiguous);

  // Random numbers.

  /// Both ends included.
  int64_t between(int64_t low, int64_t high);
  bool chance() { return between(0, 1) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::span(choices));
  }
  template <class Choices>
  auto pick(const Choices& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  /// One to four axes, of which the last is the longest.
  Shape shape();
  std::vector<float> uniform(int64_t count, Range range = {});
  /// The numbers below `count`.
  std::vector<float> shuffled(int64_t count);
  Bytes random_bytes(Type type, int64_t count, Range range = {});

  // What a case knows that its graph does not show.

  /// The reference itself must give these values, worked out on paper. They repeat until the shape is full.
  Tensor expect(const Tensor& output, std::vector<double> values, double tolerance = 1e-6);
  /// The run must throw, and leave the device usable.
  void expect_failure() { record_.must_fail = true; }
  /// The problem itself magnifies rounding errors this many times. Say why where it is called.
  void set_condition(double factor) { record_.condition = factor; }
  /// For timing: the bytes that must move, if not those of all its tensors and outputs.
  void count_bytes(int64_t bytes) { record_.bytes = static_cast<double>(bytes); }
  /// For timing: the multiplications that it needs, if they could be the limit.
  void count_multiplications(int64_t count) { record_.multiplications = static_cast<double>(count); }

  /// Rows of 4096 floats that are too many for the device's caches.
  int64_t many_rows() const { return device_.info().is_gpu ? 16384 : 4096; }
  const Device& device() const { return device_; }
  const Record& record() const { return record_; }

 private:
  uint64_t next();
  bool is_timing_gpu() const { return purpose_ == Purpose::kTiming && device_.info().is_gpu; }
  /// Writes the same random rows again and again, which spares the host a copy of the whole tensor.
  Tensor filled_in_pieces(const Tensor& tensor, Range range);
  Tensor input_of_bytes(const Shape& shape, Type type, Bytes bytes);
  Tensor noted(const Tensor& tensor) { return record_.made.emplace_back(tensor); }

  Device device_;
  uint64_t state_;
  Purpose purpose_;
  Record record_;
};

/// The values that keep the size of what rows of this width multiply.
Range weight_range(int64_t width);

}  // namespace nybble::check
