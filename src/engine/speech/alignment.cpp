// Some heads of the decoder look at the sound of the token that comes next. The path that collects the most of their
// attention, and never goes back, says when each token is spoken.
#include "engine/speech/alignment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace nybble {
namespace {

constexpr int kMedianFrames = 7;

/// Makes each frame's shares [rows, frames] stand out by row: a mean of 0, and a deviation of 1.
void standardize_frames(std::span<float> shares, size_t frames) {
  const size_t rows = shares.size() / frames;
  for (size_t frame = 0; frame < frames; ++frame) {
    double sum = 0;
    double squares = 0;
    for (size_t at = frame; at < shares.size(); at += frames) {
      sum += shares[at];
      squares += double{shares[at]} * shares[at];
    }
    const double mean = sum / rows;
    const double deviation = std::sqrt(std::max(squares / rows - mean * mean, 1e-30));
    for (size_t at = frame; at < shares.size(); at += frames) shares[at] = (shares[at] - mean) / deviation;
  }
}

float median_around(const float* row, int frame, int frames) {
  std::array<float, kMedianFrames> near{};
  for (int i = 0; i < kMedianFrames; ++i) near.at(i) = row[std::clamp(frame + i - kMedianFrames / 2, 0, frames - 1)];
  std::ranges::sort(near);
  return near[kMedianFrames / 2];
}

/// Dynamic time warping: the frame at which the best path through `gains` [rows, frames] enters each row.
std::vector<int> warp_in_time(std::vector<float> gains, int frames) {
  const int rows = static_cast<int>(gains.size()) / frames;
  const auto total = [&](std::pair<int, int> at) {
    return at.first < 0 || at.second < 0 ? -std::numeric_limits<float>::infinity()
                                         : gains[at.first * frames + at.second];
  };
  const auto best_before = [&](int row, int frame) {
    return std::ranges::max({std::pair(row - 1, frame - 1), {row - 1, frame}, {row, frame - 1}}, {}, total);
  };
  for (int at = 1; at < std::ssize(gains); ++at) gains[at] += total(best_before(at / frames, at % frames));
  std::vector<int> starts(rows);
  for (std::pair at(rows - 1, frames - 1); at.first >= 0 && at.second >= 0; at = best_before(at.first, at.second))
    starts[at.first] = at.second;
  return starts;
}

}  // namespace

std::vector<int> align_tokens(Listener& listener, const SpeechTokens& tokens, int window, int frames,
                              std::vector<Token> task, std::span<const Token> text) {
  const size_t first = task.size();
  task.push_back(tokens.no_times);
  task.insert(task.end(), text.begin(), text.end());
  task.push_back(tokens.end);
  std::vector<Listener::Row> rows;
  rows.reserve(task.size());
  for (const Token token : task) rows.push_back({token, static_cast<int>(rows.size()), window * listener.beams()});
  listener.restart(window);
  std::vector<float> gains((text.size() + 1) * frames);
  for (std::vector<float>& shares : listener.attention_to_sound(rows, frames)) {
    standardize_frames(shares, frames);
    for (int at = 0; at < std::ssize(gains); ++at)
      gains[at] += median_around(&shares[(first + at / frames) * frames], at % frames, frames);
  }
  return warp_in_time(std::move(gains), frames);
}

}  // namespace nybble
