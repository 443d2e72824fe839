// The threads of attention that go through a block's keys, and pass the live tiles to the teams in a ring of buffers.
#pragma once

#include "devices/cuda/attention/convert.cuh"
#include "devices/cuda/attention/view.cuh"

namespace nybble::cuda::attention {

/// What comes with a piece.
struct Label {
  int first_key;  ///< Negative after the last tile.
  bool is_special;
  float scale;  ///< What the piece was divided by.
};

/// For each tile, its chunks of keys go through in turn, and then one chunk of values.
struct Ring {
  std::array<uint64_t, kMostBuffers> filled_state;
  std::array<uint64_t, kMostBuffers> emptied_state;
  std::array<Label, kMostBuffers> labels;

  __device__ Arrival filled(int index) const { return {shared_address(&filled_state[index])}; }
  __device__ Arrival emptied(int index) const { return {shared_address(&emptied_state[index])}; }

  /// Every loader arrives with its data, and the first once more with the label.
  __device__ void initialize(int working_warps) const {
    if (threadIdx.x >= kMostBuffers) return;
    filled(static_cast<int>(threadIdx.x)).initialize(kLoaders + 1);
    emptied(static_cast<int>(threadIdx.x)).initialize(working_warps);
  }
};

template <Form form>
__device__ std::byte* buffer(int index) {
  return aligned_panels() + index * form.piece_bytes();
}

template <Form form>
class Loader {
 public:
  __device__ Loader(const Job& job, const Place& place, Ring& ring, Survey& survey)
      : job_(job), place_(place), ring_(ring), survey_(survey) {
    const unsigned repeats = static_cast<unsigned>(job.query.sizes[0]) / static_cast<unsigned>(job.keys.sizes[0]);
    keys_ = job.keys.row(place.batch / repeats, 0, place.key_head);
    values_ = job.values.row(place.batch / repeats, 0, place.key_head);
  }

  __device__ void run(const Row* rows, Range tiles) {
    for (int first = tiles.begin; first < tiles.end; first += Survey::kTiles) {
      stretch_ = {first, min(first + Survey::kTiles, tiles.end)};
      if (first != tiles.begin) meet_loaders();
      survey_.take(job_, place_, rows, stretch_);
      meet_loaders();
      if (!form.is_wide && job_.knows_keys_early && first == tiles.begin) prefetch_first();
      wait_for_inputs();
      load_stretch();
    }
    ring_.emptied(next_.index).wait(next_.parity ^ 1);
    ring_.filled(next_.index).arrive();
    attach(next_.index, {.first_key = -1});
    wait_for_copies<0>();
  }

 private:
  struct Step {
    int tile;   ///< Within the stretch.
    int chunk;  ///< One past the keys' last for the values.
  };

  __device__ bool is_left(Step step) const { return step.tile < stretch_.end - stretch_.begin; }
  __device__ bool is_values(Step step) const { return step.chunk == job_.key_chunks; }
  __device__ const Cache& cache(Step step) const { return is_values(step) ? job_.values : job_.keys; }

  /// The start of the first live tile from `tile` on.
  __device__ Step first_from(int tile) const {
    while (is_left({tile, 0}) && survey_.live[tile] == 0) ++tile;
    return {tile, 0};
  }

  __device__ Step after(Step step) const {
    return is_values(step) ? first_from(step.tile + 1) : Step{step.tile, step.chunk + 1};
  }

  __device__ Piece piece(Step step) const {
    const Cache& from = cache(step);
    const int chunk = is_values(step) ? place_.value_chunk : step.chunk;
    const std::byte* rows = (is_values(step) ? values_ : keys_) + survey_.first_rows[step.tile] * from.strides[1];
    return {rows + chunk * from.bytes(form.chunk), from.strides[1], survey_.live[step.tile],
            min(static_cast<int>(from.sizes[3]) - chunk * form.chunk, form.chunk), form.chunk};
  }

  __device__ Label label(Step step, float scale) const {
    return {(stretch_.begin + step.tile) * kTileKeys, survey_.special[step.tile] != 0, scale};
  }

  __device__ void attach(int index, const Label& label) {
    if (threadIdx.x != 0) return;
    ring_.labels[index] = label;
    ring_.filled(index).arrive();
  }

  /// This may come before earlier kernels have finished.
  __device__ void prefetch_first() const {
    Step step = first_from(0);
#pragma unroll 1
    for (int i = 0; i < job_.buffers && is_left(step); ++i, step = after(step)) {
      const Piece next = piece(step);
      prefetch_piece(next, cache(step).bytes(next.size));
    }
  }

  __device__ void start(Step step) {
    const Cache& from = cache(step);
    const Piece next = piece(step);
    ring_.emptied(next_.index).wait(next_.parity ^ 1);
    if (from.is_direct) {
      start_piece<form.chunk>(next, buffer<form>(next_.index));
      ring_.filled(next_.index).arrive_after_copies();
      attach(next_.index, label(step, 1));
    } else if (from.is_blocks) {
      start_blocks(next, from.bytes(next.size), pitch_of(from.bytes(form.chunk)), buffer<form>(next_.index));
    } else {
      prefetch_piece(next, from.bytes(next.size));
    }
    next_.advance(job_.buffers);
  }

  __device__ void convert(Step step, int index) {
    wait_for_copies<form.lag()>();
    const float scale = convert_piece(piece(step), cache(step).type, buffer<form>(index));
    ring_.filled(index).arrive();
    attach(index, label(step, scale));
  }

  __device__ void load_stretch() {
    const bool converts = !job_.keys.is_direct || !job_.values.is_direct;
    Step ahead = first_from(0);
    Step behind = ahead;
    Cursor converted = next_;
#pragma unroll 1
    for (int lag = 0; is_left(converts ? behind : ahead); ++lag) {
      if (is_left(ahead)) {
        start(ahead);
        ahead = after(ahead);
      }
      group_copies();
      if (!converts || lag < form.lag()) continue;
      if (!cache(behind).is_direct) convert(behind, converted.index);
      behind = after(behind);
      converted.advance(job_.buffers);
    }
  }

  const Job& job_;
  const Place& place_;
  Ring& ring_;
  Survey& survey_;
  const std::byte* keys_;
  const std::byte* values_;
  Range stretch_{};
  Cursor next_;
};

}  // namespace nybble::cuda::attention
