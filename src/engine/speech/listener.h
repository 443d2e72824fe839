#pragma once

#include <map>
#include <optional>

#include "engine/speech/speech_model.h"

namespace nybble {

/// Runs Whisper on a batch of windows. Each window has `beams` sequences of tokens, numbered from window * beams.
class Listener {
 public:
  /// A token, and where it goes. It replaces whatever the sequence had from that position on.
  struct Row {
    Token token;
    int position;
    int sequence;
    bool wants_logits = true;
  };

  /// It takes fewer windows if the device lacks the memory.
  Listener(const SpeechModel& model, int windows, int beams);

  int windows() const { return windows_; }
  int beams() const { return beams_; }

  void listen(int window, std::span<const float> mel);
  /// Some row has to want logits. They last until the next call of any kind.
  Logits step(std::span<const Row> rows);
  /// Gives a sequence the first `length` tokens of another of its window. They share whole pages, so from then on no
  /// sequence of the window may write before `length` until all have been restarted.
  void fork(int from, int to, int length);
  void restart(int window);
  /// For each alignment head, each row's attention [rows, frames] to the first frames of its window.
  std::vector<std::vector<float>> attention_to_sound(std::span<const Row> rows, int frames);

 private:
  struct StepInputs {
    Batch batch;
    Whisper::Heard heard;
  };

  struct Step {
    StepInputs inputs;
    Tensor logits;
    Plan plan;
  };

  StepInputs step_inputs(int64_t rows, int64_t wanted) const;
  Whisper::Decoded decode(const StepInputs& inputs) const;
  void run(Plan& plan, const StepInputs& inputs, std::span<const Row> rows) const;
  Plan compile_writes(const std::vector<LayerCache>& cache) const;

  const SpeechModel& model_;
  int windows_;
  int beams_;
  int sequence_pages_;
  std::shared_ptr<Workspace> workspace_;
  std::vector<LayerCache> sound_;
  std::vector<LayerCache> text_;
  std::vector<int32_t> sound_pages_;
  std::vector<int32_t> text_pages_;

  Tensor mel_;
  Tensor frame_slots_;
  std::optional<Plan> encoder_;
  Tensor copied_from_;
  Tensor copied_to_;
  std::optional<Plan> page_copier_;
  std::map<std::pair<int64_t, int64_t>, Step> steps_;  ///< By the rows, and those that want logits.
};

}  // namespace nybble
