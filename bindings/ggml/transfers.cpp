#include "transfers.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace nybble::ggml {
namespace {

constexpr size_t kStagingBytes = 4 << 20;
// Above this, a copy on the host takes longer than a wait.
constexpr size_t kMostStagedBytes = 256 << 10;

}  // namespace

void Transfers::write(std::byte* to, std::span<const std::byte> from) {
  if (!backend_->info().is_gpu || from.size() > kMostStagedBytes) {
    backend_->upload(to, from);
    return wait();
  }
  if (!staging_) staging_ = backend_->allocate(kStagingBytes, Use::kStaging);
  if (staged_ + from.size() > kStagingBytes) wait();
  const std::span staged(staging_.get() + staged_, from.size());
  std::ranges::copy(from, staged.begin());
  staged_ += round_up<size_t>(from.size(), Memory::kAlignment);
  backend_->upload(to, staged);
}

void Transfers::fill(std::span<std::byte> memory, std::byte value) {
  const std::vector<std::byte> piece(std::min(memory.size(), kStagingBytes), value);
  for (size_t done = 0; done < memory.size(); done += piece.size())
    backend_->upload(&memory[done], std::span(piece).first(std::min(piece.size(), memory.size() - done)));
  wait();
}

void Transfers::start_read(std::span<std::byte> to, const std::byte* from) {
  expect_work();
  backend_->download(to, from);
}

void Transfers::finish() {
  if (is_busy_) wait();
}

void Transfers::wait() {
  is_busy_ = false;
  staged_ = 0;
  backend_->wait();
}

}  // namespace nybble::ggml
