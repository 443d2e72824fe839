#pragma once

#include "base/thread_pool.h"
#include "engine/checkpoint/checkpoint.h"

namespace nybble {

/// Streams a checkpoint's tensors through one small buffer, which all its threads fill together.
class TensorReader {
 public:
  struct Task {
    std::string_view name;
    int64_t bytes;
    Progress progress;
  };
  /// Takes the piece that starts `row` rows into the tensor. Pieces suit `Device::write`.
  using Sink = std::function<void(int64_t row, std::span<const std::byte> piece)>;

  TensorReader(const Checkpoint& checkpoint, int threads, Task task)
      : checkpoint_(checkpoint), pool_(threads), task_(std::move(task)) {}

  void read(const CheckpointTensor& tensor, const Sink& sink);

 private:
  std::span<const std::byte> read_piece(const CheckpointTensor& tensor, int64_t first_row, int64_t rows);

  const Checkpoint& checkpoint_;
  ThreadPool pool_;
  Task task_;
  int64_t done_ = 0;
  std::vector<std::byte> buffer_;
};

}  // namespace nybble
