// Scores as llama-perplexity does: the text is cut into chunks of one context, and the second half of each is
// predicted.
#include <algorithm>
#include <cmath>

#include "base/thread_pool.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "cli/text_input.h"
#include "engine/engine.h"

namespace nybble::cli {
namespace {

constexpr int kDefaultContext = 512;
constexpr int kShortestContext = 4;

struct PerplexityFlags {
  ModelFlags model;
  std::string file;
  std::optional<std::string> against;
  std::optional<int> chunks;
  bool json = false;
};

/// The softmax of one row of logits.
class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits), best_(std::ranges::max_element(logits) - logits.begin()) {
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - logits[best_]);
    log_total_ = logits[best_] + std::log(total);
    require(std::isfinite(log_total_), "the model gave logits that are not finite; its file may be damaged");
  }

  size_t best() const { return best_; }
  double log_probability(size_t token) const { return logits_[token] - log_total_; }

  /// The Kullback-Leibler divergence of `other` from this one.
  double divergence_of(const Distribution& other) const {
    double sum = 0;
    for (size_t i = 0; i < logits_.size(); ++i)
      sum += std::exp(log_probability(i)) * (log_probability(i) - other.log_probability(i));
    return sum;
  }

 private:
  std::span<const float> logits_;
  size_t best_;
  double log_total_;
};

/// What one prediction came to. All but the first need a second model.
struct Score {
  double loss = 0;
  double base_loss = 0;
  double divergence = 0;
  double same_best = 0;
};

Score score(const std::vector<Logits>& logits, size_t row, Token next) {
  const Distribution ours(logits[0][row]);
  if (logits.size() == 1) return {-ours.log_probability(next)};
  const Distribution base(logits[1][row]);
  return {-ours.log_probability(next), -base.log_probability(next), base.divergence_of(ours),
          ours.best() == base.best() ? 1.0 : 0.0};
}

/// Steps the models through a chunk side by side, so that no logits need to be kept.
void score_chunk(const std::vector<Model>& models, std::span<const Token> chunk, ThreadPool& pool,
                 std::vector<Score>& scores) {
  std::vector<Sequence> sequences;
  size_t step = chunk.size();
  for (const Model& model : models) {
    model.feed(sequences.emplace_back(model.start()), chunk.first(chunk.size() / 2));
    step = std::min<size_t>(step, model.info().logit_rows);
  }
  for (size_t first = chunk.size() / 2; first + 1 < chunk.size(); first += step) {
    const size_t count = std::min(step, chunk.size() - 1 - first);
    std::vector<Logits> logits(models.size());
    for (size_t i = 0; i < models.size(); ++i)
      logits[i] = models[i].step({{sequences[i], chunk.subspan(first, count), count}});
    scores.resize(scores.size() + count);
    const std::span<Score> fresh = std::span(scores).last(count);
    pool.for_each(count, [&](int64_t row, int /*thread*/) { fresh[row] = score(logits, row, chunk[first + row + 1]); });
  }
}

std::vector<Score> score_text(const std::vector<Model>& models, const std::string& text,
                              const PerplexityFlags& options) {
  const Tokenizer& tokenizer = models[0].engine().text().tokenizer();
  std::vector<Token> tokens = tokenizer.encode(text, {.parse_special = false});
  const int64_t context = models[0].info().context;
  const int64_t chunks = std::min<int64_t>(std::ssize(tokens) / context, options.chunks.value_or(INT32_MAX));
  require(chunks > 0, "{} has {} tokens, fewer than the context of {}; use more text or a smaller --context",
          options.file, tokens.size(), context);
  require(std::ranges::max(tokens) < models[0].info().vocabulary,
          "{} has more tokens in its vocabulary than it can score", models[0].info().name);

  ThreadPool pool(options.model.options.threads);
  ProgressBar bar(ProgressBar::Unit::kItems);
  std::vector<Score> scores;
  for (int64_t i = 0; i < chunks; ++i) {
    bar.update("Scoring", i, chunks);
    const std::span<Token> chunk = std::span(tokens).subspan(i * context, context);
    if (tokenizer.vocabulary().add_bos) chunk[0] = tokenizer.vocabulary().bos;
    score_chunk(models, chunk, pool, scores);
  }
  return scores;
}

struct Estimate {
  double value;
  double error;  ///< The standard error.
};

Estimate mean(const std::vector<Score>& scores, double Score::* field) {
  const auto count = static_cast<double>(scores.size());
  double sum = 0;
  for (const Score& one : scores) sum += one.*field;
  double squares = 0;
  for (const Score& one : scores) squares += std::pow(one.*field - sum / count, 2);
  return {sum / count, std::sqrt(squares / count / std::max(count - 1, 1.0))};
}

Estimate exponential(const Estimate& loss) { return {std::exp(loss.value), std::exp(loss.value) * loss.error}; }

void report(const std::vector<Score>& scores, const PerplexityFlags& options) {
  std::vector<std::pair<std::string, Estimate>> figures = {{"perplexity", exponential(mean(scores, &Score::loss))}};
  if (options.against) {
    figures.emplace_back("base_perplexity", exponential(mean(scores, &Score::base_loss)));
    figures.emplace_back("kl_divergence", mean(scores, &Score::divergence));
    figures.emplace_back("same_top_token", mean(scores, &Score::same_best));
  }
  if (options.json) {
    print("{{");
    for (const auto& [name, figure] : figures)
      print(R"("{0}": {1}, "{0}_error": {2}, )", name, figure.value, figure.error);
    print("\"tokens\": {}}}\n", scores.size());
  } else {
    for (const auto& [name, figure] : figures) print("{:<16}{:.6g} +/- {:.3g}\n", name, figure.value, figure.error);
    print("{:<16}{}\n", "tokens", scores.size());
  }
}

/// The model to compare with is loaded as it is stored, and with the default cache.
Model load_base(const std::string& name, ModelOptions options, const Model& model) {
  options.quantize.clear();
  options.cache = {};
  Model base = ModelFlags{.model = name, .options = std::move(options)}.load();
  const auto spellings = [](const Model& of) -> const auto& {
    return of.engine().text().tokenizer().vocabulary().tokens;
  };
  require(base.info().vocabulary == model.info().vocabulary && spellings(base) == spellings(model),
          "{} and {} have different vocabularies, so they cannot be compared", model.info().name, name);
  return base;
}

void perplexity(PerplexityFlags options) {
  int& context = options.model.options.context;
  if (context == 0) context = kDefaultContext;
  if (context < kShortestContext) throw UsageError(fmt::format("--context must be at least {}", kShortestContext));
  const std::string text = read_text(options.file);
  std::vector<Model> models = {options.model.load()};
  if (options.against) models.push_back(load_base(*options.against, options.model.options, models[0]));
  report(score_text(models, text, options), options);
}

}  // namespace

Command perplexity_command() {
  const auto options = std::make_shared<PerplexityFlags>();
  return {
      .name = "perplexity",
      .summary = "Measure how well a model predicts a text, and how far it is from another model",
      .flags = options->model.flags({
          {"-f,--file", &options->file, "The text, which is cut into chunks of --context tokens (512)", true},
          {"--against", &options->against, "A base model, from which the KL divergence is measured"},
          {"--chunks", &options->chunks, "Score only the first so many chunks", false, 1},
          {"--json", &options->json, "Print one object"},
      }),
      .run = [options] { perplexity(*options); },
  };
}

}  // namespace nybble::cli
