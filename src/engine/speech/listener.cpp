#include "engine/speech/listener.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "engine/cache_layout.h"

namespace nybble {
namespace {

constexpr int kSoundPages = ceil_div(Whisper::kFrames, kPageSize);
constexpr int kSoundSlots = kSoundPages * kPageSize;
constexpr size_t kMostSpeechPlans = 64;

std::vector<int32_t> counting(int32_t first, int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace

Listener::Listener(const SpeechModel& model, int windows, int beams)
    : model_(model),
      beams_(beams),
      sequence_pages_(ceil_div(model.network.dimensions().context, kPageSize)),
      workspace_(make_workspace(model.device)),
      mel_(input({kMelFrames, model.network.bands()})),
      frame_slots_(input({Whisper::kFrames}, Type::I32)),
      copied_from_(input({kPageSize}, Type::I32)),
      copied_to_(input({kPageSize}, Type::I32)) {
  const Dimensions& size = model.network.dimensions();
  const auto [keys, values] = model.cache_types;
  require(is_float(keys) && is_float(values), "the cache for speech is F16, F32 or BF16");
  const int64_t text_slots = int64_t{beams} * sequence_pages_ * kPageSize;
  const int64_t window_bytes =
      (kSoundSlots + text_slots) * size.layers * (byte_size(keys, size.width) + byte_size(values, size.width));
  // The other half is left for the workspace.
  windows_ = static_cast<int>(std::clamp<int64_t>(model.device.free_bytes() / 2 / window_bytes, 1, windows));
  const auto tables = [&](int64_t slots) -> LayerCache {
    const Shape shape{windows_ * slots, size.width};
    return {model.device.zeros(shape, model.cache_types.keys), model.device.zeros(shape, model.cache_types.values)};
  };
  for (int64_t i = 0; i < size.layers; ++i) {
    sound_.push_back(tables(kSoundSlots));
    text_.push_back(tables(text_slots));
  }
  sound_pages_ = counting(0, windows_ * kSoundPages);
  text_pages_ = counting(0, windows_ * beams * sequence_pages_);
}

Plan Listener::compile_writes(const std::vector<LayerCache>& cache) const {
  std::vector<Tensor> written;
  for (const LayerCache& layer : cache) written.insert(written.end(), {layer.keys, layer.values});
  return compile(model_.device, written, {.workspace = workspace_});
}

void Listener::listen(int window, std::span<const float> mel) {
  if (!encoder_) {
    std::vector<LayerCache> sound = sound_;
    model_.network.listen(mel_, frame_slots_, sound);
    encoder_ = compile_writes(sound);
  }
  encoder_->run({{mel_, mel}, {frame_slots_, counting(window * kSoundSlots, Whisper::kFrames)}});
  encoder_->wait();
}

void Listener::restart(int window) {
  const int count = beams_ * sequence_pages_;
  std::ranges::copy(counting(window * count, count), &text_pages_[window * count]);
}

void Listener::fork(int from, int to, int length) {
  const int whole = length / kPageSize;
  std::copy_n(&text_pages_[from * sequence_pages_], whole, &text_pages_[to * sequence_pages_]);
  if (length % kPageSize == 0) return;
  if (!page_copier_) {
    std::vector<LayerCache> text = text_;
    for (LayerCache& layer : text) {
      for (Tensor* table : {&layer.keys, &layer.values})
        *table = set_rows(*table, copied_to_, get_rows(*table, copied_from_));
    }
    page_copier_ = compile_writes(text);
  }
  const auto slots = [&](int sequence) {
    return counting((sequence * sequence_pages_ + whole) * kPageSize, kPageSize);
  };
  page_copier_->run({{copied_from_, slots(from)}, {copied_to_, slots(to)}});
  page_copier_->wait();
}

Listener::StepInputs Listener::step_inputs(int64_t rows, int64_t wanted) const {
  const auto integers = [](const Shape& shape) { return input(shape, Type::I32); };
  const Tensor positions = integers({rows});
  return {{.tokens = integers({rows}),
           .positions = positions,
           .last_seen = positions,
           .wanted = wanted < rows ? integers({wanted}) : Tensor(),
           .whole = {integers({rows}), {integers({windows_ * beams_, sequence_pages_}), integers({rows}), kPageSize}}},
          {sound_, integers({rows}), {integers({windows_, kSoundPages}), integers({rows}), kPageSize}}};
}

Whisper::Decoded Listener::decode(const StepInputs& inputs) const {
  std::vector<LayerCache> text = text_;
  return model_.network.decode(inputs.batch, text, inputs.heard);
}

void Listener::run(Plan& plan, const StepInputs& inputs, std::span<const Row> rows) const {
  const auto each = [&](const std::function<int32_t(const Row&)>& field) {
    std::vector<int32_t> values(rows.size());
    std::ranges::transform(rows, values.begin(), field);
    return values;
  };
  const auto slot = [&](const Row& row) { return row.sequence * sequence_pages_ * kPageSize + row.position; };
  std::vector<int32_t> wanted = counting(0, std::ssize(rows));
  std::erase_if(wanted, [&](int32_t row) { return !rows[row].wants_logits; });
  const auto& [batch, heard] = inputs;
  plan.run({{batch.tokens, each(&Row::token)},
            {batch.positions, each(&Row::position)},
            {batch.wanted, wanted},
            {batch.whole.slots, each(slot)},
            {batch.whole.paging.pages, text_pages_},
            {batch.whole.paging.sequences, each(&Row::sequence)},
            {heard.last_frames, std::vector<int32_t>(rows.size(), Whisper::kFrames - 1)},
            {heard.paging.pages, sound_pages_},
            {heard.paging.sequences, each([&](const Row& row) { return row.sequence / beams_; })}});
}

Logits Listener::step(std::span<const Row> rows) {
  const std::pair<int64_t, int64_t> shape{rows.size(), std::ranges::count_if(rows, &Row::wants_logits)};
  if (!steps_.contains(shape)) {
    if (steps_.size() == kMostSpeechPlans) steps_.clear();
    const StepInputs inputs = step_inputs(shape.first, shape.second);
    const Tensor logits = decode(inputs).logits;
    steps_.emplace(shape, Step{inputs, logits, compile(model_.device, {logits}, {.workspace = workspace_})});
  }
  Step& step = steps_.at(shape);
  run(step.plan, step.inputs, rows);
  return {step.plan.result(step.logits), model_.tokenizer.size()};
}

std::vector<std::vector<float>> Listener::attention_to_sound(std::span<const Row> rows, int frames) {
  const int64_t count = std::ssize(rows);
  const int64_t head_size = model_.network.dimensions().head_size;
  const StepInputs inputs = step_inputs(count, count);
  const std::vector<Tensor> queries = decode(inputs).queries;
  const int64_t first = rows[0].sequence / beams_ * kSoundSlots;
  std::vector<Tensor> shares;
  for (const auto& [layer, head] : model_.network.alignment_heads()) {
    const Tensor keys = sound_[layer].keys.slice(0, first, first + frames);
    const Tensor scores = linear(queries[layer].slice(1, head, head + 1).reshape({count, head_size}),
                                 contiguous(keys.slice(1, head * head_size, (head + 1) * head_size)));
    shares.push_back(softmax(scores, {.scale = 1 / std::sqrt(static_cast<float>(head_size))}));
  }
  Plan plan = compile(model_.device, shares, {.workspace = workspace_});
  run(plan, inputs, rows);
  std::vector<std::vector<float>> results;
  for (const Tensor& share : shares) {
    const std::span<const float> values = plan.result(share);
    results.emplace_back(values.begin(), values.end());
  }
  return results;
}

}  // namespace nybble
