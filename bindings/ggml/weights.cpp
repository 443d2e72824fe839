#include "weights.h"

#include <algorithm>

namespace nybble::ggml {
namespace {

// A tensor that the host keeps coming back to is not worth repacking.
constexpr int kMostPackings = 3;

std::span<std::byte> memory_of(const ggml_tensor& tensor) { return {address_of(tensor), ggml_nbytes(&tensor)}; }

Tensor plain_form(const Device& device, const Tensor& packed) {
  return borrowed(device, packed.node().buffer.get(), packed.type(), packed.shape());
}

}  // namespace

bool Weights::pack(const ggml_tensor& root, std::span<const std::byte> contents) {
  const std::span memory = memory_of(root);
  const Tensor packed = borrowed(device_, memory.data(), type_of(root), weight_shape(root), Layout::kPacked);
  if (overlapping(memory).empty()) entries_[memory.data()] = {std::ssize(memory), {}, kMostPackings};
  auto& [address, entry] = *overlapping(memory).begin();
  if (address != memory.data() || entry.bytes != std::ssize(memory)) return false;
  if (entry.packed)
    return contents.empty() && entry.packed.type() == packed.type() && entry.packed.shape() == packed.shape();
  if (entry.packings_left == 0) return false;

  if (contents.empty()) {
    device_.write(packed, device_.read(plain_form(device_, packed)));
  } else {
    device_.write(packed, contents);
  }
  entry.packed = packed;
  --entry.packings_left;
  return true;
}

void Weights::restore(std::span<std::byte> memory) {
  for (auto& [address, entry] : overlapping(memory)) {
    if (!entry.packed) continue;
    ++version_;
    device_.write(plain_form(device_, entry.packed), device_.read(entry.packed));
    entry.packed = {};
  }
}

void Weights::keep_plain(const ggml_tensor& root) {
  const std::span memory = memory_of(root);
  restore(memory);
  std::byte* begin = memory.data();
  std::byte* end = begin + memory.size();
  const auto others = overlapping(memory);
  for (const auto& [address, entry] : others) {
    begin = std::min(begin, address);
    end = std::max(end, address + entry.bytes);
  }
  entries_.erase(others.begin(), others.end());
  entries_[begin] = {.bytes = end - begin};
}

void Weights::forget(std::span<std::byte> memory) {
  ++version_;
  const auto dead = overlapping(memory);
  entries_.erase(dead.begin(), dead.end());
}

std::ranges::subrange<Weights::Entries::iterator> Weights::overlapping(std::span<std::byte> memory) {
  auto first = entries_.lower_bound(memory.data());
  if (first != entries_.begin() && std::prev(first)->first + std::prev(first)->second.bytes > memory.data()) --first;
  return {first, entries_.lower_bound(memory.data() + memory.size())};
}

}  // namespace nybble::ggml
