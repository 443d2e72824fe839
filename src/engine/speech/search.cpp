#include "engine/speech/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace nybble {
namespace {

constexpr float kRuledOut = -std::numeric_limits<float>::infinity();
// Tokens this far below the best add nothing to a sum of F32 probabilities.
constexpr float kNegligibleLogit = 24;
// In frames: the first segment starts within a second.
constexpr int kLatestStart = 50;
// People do repeat themselves, but hardly so often and for so many tokens.
constexpr size_t kLoopRounds = 4;
constexpr size_t kLoopTokens = 40;

struct Choice {
  Token token;
  double score;  ///< A logit, or the logarithm of a probability.
  size_t beam = 0;
};

std::vector<Choice> likely_choices(std::span<const float> logits) {
  const float least = std::ranges::max(logits) - kNegligibleLogit;
  std::vector<Choice> choices;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= least) choices.push_back({token, logits[token]});
  }
  require(std::isfinite(least) && !choices.empty(), "the model's logits are not finite; its file is damaged");
  return choices;
}

/// Turns logits into logarithms of probabilities.
void normalize_choices(std::vector<Choice>& choices) {
  const double best = std::ranges::max(choices, {}, &Choice::score).score;
  double total = 0;
  for (const Choice& choice : choices) total += std::exp(static_cast<float>(choice.score - best));
  const double offset = best + std::log(total);
  for (Choice& choice : choices) choice.score -= offset;
}

/// The grammar of a reading: it starts with a time, times come in pairs between texts, and they never go back.
void rule_out(std::vector<float>& logits, std::span<const Token> before, const SpeechTokens& tokens) {
  const auto forbid = [&](size_t first, size_t end) {
    std::fill(logits.begin() + first, logits.begin() + end, kRuledOut);
  };
  for (const Token token : tokens.unspoken) logits[token] = kRuledOut;
  forbid(before.empty() ? 0 : tokens.start, tokens.first_time);
  if (before.empty()) return forbid(tokens.first_time + kLatestStart + 1, logits.size());
  const Token latest = std::ranges::max(before);
  if (tokens.is_text(before.back())) return forbid(tokens.first_time, latest + 1);
  if (before.size() == 1 || tokens.is_time(before[before.size() - 2])) return forbid(tokens.first_time, logits.size());
  forbid(0, tokens.end);
  forbid(tokens.first_time, latest);
}

std::vector<Choice> next_choices(std::span<const float> row, std::span<const Token> before,
                                 const SpeechTokens& tokens) {
  std::vector<float> logits(row.begin(), row.end());
  rule_out(logits, before, tokens);
  std::vector<Choice> choices = likely_choices(logits);
  normalize_choices(choices);
  // Neighbouring times split their probability, so they compete with the best text as one.
  double any_time = 0;
  double best_text = kRuledOut;
  for (const Choice& choice : choices) {
    if (tokens.is_time(choice.token)) any_time += std::exp(choice.score);
    if (!tokens.is_time(choice.token)) best_text = std::max(best_text, choice.score);
  }
  if (any_time <= std::exp(best_text)) return choices;
  std::erase_if(choices, [&](const Choice& choice) { return !tokens.is_time(choice.token); });
  normalize_choices(choices);
  return choices;
}

/// If the text ends in a loop, how many tokens there are up to the end of its first round.
std::optional<size_t> find_loop(const std::vector<Token>& reading, const SpeechTokens& tokens) {
  std::vector<size_t> text;  // From the last back.
  for (size_t i = reading.size(); i-- > 0;) {
    if (tokens.is_text(reading[i])) text.push_back(i);
  }
  for (size_t period = 1; period * kLoopRounds <= text.size(); ++period) {
    size_t length = period;
    while (length < text.size() && reading[text[length]] == reading[text[length - period]]) ++length;
    if (length >= std::max(period * kLoopRounds, kLoopTokens)) return text[length - period] + 1;
  }
  return std::nullopt;
}

/// Cuts a loop after its first round. If a segment ends there or later, the reading is left open at that time, so that
/// the sound settles whether the words did recur. Tells whether it is.
bool cut_loop(std::vector<Token>& reading, size_t first_round, const SpeechTokens& tokens) {
  const auto are_times = [&](Token first, Token second) { return tokens.is_time(first) && tokens.is_time(second); };
  const auto pair = std::adjacent_find(reading.begin() + first_round, reading.end(), are_times);
  const bool is_open = pair != reading.end() && *pair - tokens.first_time >= kLeastGain;
  reading.resize(is_open ? pair + 2 - reading.begin() : first_round);
  return is_open;
}

/// The search of one window.
class BeamSearch {
 public:
  BeamSearch(Listener& listener, const SpeechModel& model, const SearchRequest& request)
      : listener_(listener),
        model_(model),
        request_(request),
        width_(request.temperature > 0 ? 1 : listener.beams()),
        random_(request.seed),
        live_{{.sequence = request.window * listener.beams()}} {
    listener.restart(request.window);
  }

  void add_rows(std::vector<Listener::Row>& rows) const {
    const int size = static_cast<int>(request_.prefix.size());
    for (const Beam& beam : live_) {
      if (!beam.tokens.empty()) rows.push_back({beam.tokens.back(), length(beam) - 1, beam.sequence});
      for (int i = 0; i < size && beam.tokens.empty(); ++i) {
        const Token token = request_.prefix[i];
        rows.push_back({token, i, beam.sequence, token == model_.tokens.start || i == size - 1});
      }
    }
  }

  /// Takes its rows of logits, from `row` on.
  void choose(const Logits& logits, size_t& row) {
    if (!live_.empty() && live_[0].tokens.empty()) {
      no_speech_ = probability_of(model_.tokens.no_speech, logits[row]);
      if (request_.prefix.back() != model_.tokens.start) ++row;
    }
    std::vector<Choice> all;
    for (size_t beam = 0; beam < live_.size(); ++beam) {
      for (const Choice& choice : shortlist(next_choices(logits[row++], live_[beam].tokens, model_.tokens)))
        all.push_back({choice.token, live_[beam].score + choice.score, beam});
    }
    std::ranges::stable_sort(all, std::greater(), &Choice::score);
    std::vector<Beam> next;
    for (const Choice& choice : all) {
      if (next.size() < width_ && finished_.size() < width_) extend(live_[choice.beam], choice, next);
    }
    live_ = finished_.size() < width_ ? std::move(next) : std::vector<Beam>();
  }

  /// Beams with one parent need sequences of their own. This ends the life of the step's logits.
  void separate_beams() {
    for (auto beam = live_.begin(); beam != live_.end(); ++beam) {
      if (std::ranges::find(live_.begin(), beam, beam->sequence, &Beam::sequence) == beam) continue;
      int free = request_.window * listener_.beams();
      while (std::ranges::count(live_, free, &Beam::sequence) > 0) ++free;
      listener_.fork(beam->sequence, free, length(*beam) - 1);
      beam->sequence = free;
    }
  }

  Reading best() const {
    return std::ranges::max(finished_, {},
                            [](const Reading& reading) { return std::pair(!reading.loops, reading.log_probability); });
  }

 private:
  struct Beam {
    std::vector<Token> tokens;
    double score = 0;
    int sequence = 0;
  };

  int length(const Beam& beam) const { return static_cast<int>(request_.prefix.size() + beam.tokens.size()); }

  /// One more than the width, since one of them may be the end.
  std::vector<Choice> shortlist(std::vector<Choice> choices) {
    if (request_.temperature > 0) {
      std::vector<double> weights(choices.size());
      std::ranges::transform(choices, weights.begin(),
                             [&](const Choice& choice) { return std::exp(choice.score / request_.temperature); });
      return {choices[std::discrete_distribution<size_t>(weights.begin(), weights.end())(random_)]};
    }
    const size_t count = std::min(choices.size(), width_ + 1);
    std::ranges::partial_sort(choices, choices.begin() + count, std::greater(), &Choice::score);
    choices.resize(count);
    return choices;
  }

  void extend(Beam beam, const Choice& choice, std::vector<Beam>& next) {
    beam.score = choice.score;
    const double mean = beam.score / (beam.tokens.size() + 1);
    const bool ends = choice.token == model_.tokens.end;
    if (!ends) beam.tokens.push_back(choice.token);
    const std::optional<size_t> loop = find_loop(beam.tokens, model_.tokens);
    const bool loops = loop && (!cut_loop(beam.tokens, *loop, model_.tokens) || no_speech_ > kLikelyNoSpeech);
    if (ends || loop || length(beam) >= model_.network.dimensions().context) {
      finished_.push_back({std::move(beam.tokens), mean, loops, no_speech_});
    } else {
      next.push_back(std::move(beam));
    }
  }

  Listener& listener_;
  const SpeechModel& model_;
  const SearchRequest& request_;
  size_t width_;
  std::mt19937_64 random_;
  std::vector<Beam> live_;
  std::vector<Reading> finished_;
  float no_speech_ = 0;
};

}  // namespace

float probability_of(Token token, std::span<const float> logits) {
  std::vector<Choice> choices = likely_choices(logits);
  normalize_choices(choices);
  const auto found = std::ranges::find(choices, token, &Choice::token);
  return found == choices.end() ? 0 : std::exp(found->score);
}

std::vector<Reading> search_readings(Listener& listener, const SpeechModel& model,
                                     std::span<const SearchRequest> requests) {
  std::vector<BeamSearch> searches;
  for (const SearchRequest& request : requests) searches.emplace_back(listener, model, request);
  while (true) {
    std::vector<Listener::Row> rows;
    for (const BeamSearch& search : searches) search.add_rows(rows);
    if (rows.empty()) break;
    const Logits logits = listener.step(rows);
    for (size_t row = 0; BeamSearch & search : searches) search.choose(logits, row);
    for (BeamSearch& search : searches) search.separate_beams();
  }
  std::vector<Reading> readings(searches.size());
  std::ranges::transform(searches, readings.begin(), &BeamSearch::best);
  return readings;
}

}  // namespace nybble
