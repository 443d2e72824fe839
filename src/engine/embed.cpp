#include "nybble/embed.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "engine/engine.h"

namespace nybble {
namespace {

std::vector<Token> tokens_to_embed(const Model& model, std::string_view text, bool truncate) {
  const Tokenizer& tokenizer = model.engine().text().tokenizer();
  std::vector<Token> tokens = tokenizer.encode(text, {.parse_special = false});
  require(!tokens.empty(), "it has no tokens");
  const int64_t excess = std::ssize(tokens) - model.info().context;
  if (excess <= 0) return tokens;
  require(truncate, "its {} tokens do not fit the context of {}; shorten it, or let it be truncated", tokens.size(),
          model.info().context);
  const auto end = tokens.end() - (tokenizer.vocabulary().add_eos ? 1 : 0);
  tokens.erase(end - excess, end);
  return tokens;
}

void add_pooled(const Logits& rows, Pooling pooling, bool normalize, std::vector<float>& vectors) {
  const size_t first = pooling == Pooling::kLast ? rows.rows() - 1 : 0;
  const size_t count = pooling == Pooling::kMean ? rows.rows() : 1;
  std::vector<double> sums(rows.vocabulary);
  for (size_t row = first; row < first + count; ++row)
    std::ranges::transform(sums, rows[row], sums.begin(), std::plus());
  const double length = std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0));
  require(std::isfinite(length), "the model gave a vector that is not finite; its weights may be damaged");
  for (const double sum : sums) vectors.push_back(static_cast<float>(sum / (normalize && length > 0 ? length : count)));
}

void embed_together(const Model& model, std::span<const std::vector<Token>> texts, bool normalize,
                    std::vector<float>& vectors) {
  std::deque<Sequence> sequences;
  std::vector<Extension> step;
  for (const std::vector<Token>& tokens : texts)
    step.push_back({sequences.emplace_back(model.start()), tokens, tokens.size()});
  Logits rest = model.step(step);
  for (const std::vector<Token>& tokens : texts) {
    const size_t count = tokens.size() * rest.vocabulary;
    add_pooled({rest.values.first(count), rest.vocabulary}, model.engine().pooling(), normalize, vectors);
    rest.values = rest.values.subspan(count);
  }
}

}  // namespace

std::vector<float> embed(const Model& model, std::span<const std::string> texts, const EmbedOptions& options) {
  require(model.info().embedding > 0, "{} is a {} model, which gives no embeddings; use an encoder such as BERT",
          model.info().name, model.info().architecture);
  std::vector<std::vector<Token>> all;
  for (const std::string& text : texts)
    all.push_back(with_context(fmt::format("text {}", all.size() + 1),
                               [&] { return tokens_to_embed(model, text, options.truncate); }));

  std::vector<float> vectors;
  vectors.reserve(texts.size() * model.info().embedding);
  for (std::span<const std::vector<Token>> rest = all; !rest.empty();) {
    int64_t tokens = model.info().step_tokens;
    int64_t pages = model.engine().ledger().pages().free();
    const auto overflows = [&](const std::vector<Token>& text) {
      tokens -= std::ssize(text);
      pages -= pages_for(std::ssize(text));
      return tokens < 0 || pages < 0;
    };
    const size_t count = std::max<size_t>(std::ranges::find_if(rest, overflows) - rest.begin(), 1);
    embed_together(model, rest.first(count), options.normalize, vectors);
    rest = rest.subspan(count);
  }
  return vectors;
}

}  // namespace nybble
