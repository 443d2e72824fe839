// Models whose cache does not keep every token: those with windows, and those with recurrent states.
#include "engine/engine.h"
#include "engine/tiny_model.h"

namespace nybble {
namespace {

class Forgetting : public testing::TestWithParam<const char*> {
 protected:
  static Model model(const ModelOptions& options = {}) { return tiny_model(options, synthetic_checkpoint(GetParam())); }
};

INSTANTIATE_TEST_SUITE_P(Models, Forgetting, testing::Values("gemma3-tiny:Q8_0", "qwen3.5-tiny:Q8_0"));

TEST_P(Forgetting, AnyMixtureOfStepsMarksAndTruncationsGivesTheLogitsOfAFreshSequence) {
  const Model shared = model({.context = 1024, .sequences = 2, .step_tokens = 96});
  const Model fresh = model({.step_tokens = 1024});
  std::array sequences = {shared.start(), shared.start()};
  std::mt19937 random(3);
  for (unsigned round = 0; round < 60; ++round) {
    Sequence& sequence = sequences[random() % 2];
    if (random() % 3 == 0) sequence.mark();
    if (random() % 4 == 0 || sequence.size() > 800)
      sequence.truncate(sequence.size() - random() % (sequence.size() / 2 + 1));
    if (sequence.size() > 800) continue;
    const Floats logits = copied(shared.feed(sequence, some_tokens(1 + random() % 200, round)));
    if (round % 6 != 5) continue;
    ASSERT_TRUE(logits == last_logits(fresh, sequence.tokens())) << "round " << round;
  }
  for (Sequence& sequence : sequences) sequence.truncate(0);
  const CacheLedger& ledger = shared.engine().ledger();
  EXPECT_EQ(ledger.pages().free(), ledger.pages().size());
  EXPECT_EQ(ledger.window_pages().free(), ledger.window_pages().size());
}

TEST_P(Forgetting, TruncatingGoesBackNoFurtherThanTheMark) {
  const Model tiny = model();
  Sequence sequence = tiny.start();
  tiny.feed(sequence, some_tokens(300));
  sequence.mark();
  tiny.feed(sequence, some_tokens(900, 2));
  sequence.truncate(600);
  EXPECT_EQ(sequence.size(), 600);
  EXPECT_EQ(sequence.cached(), 300);
  sequence.truncate(100);
  EXPECT_EQ(sequence.cached(), 0);
}

TEST_P(Forgetting, ATurnThatRewritesTheLastReplyRereadsOnlyItsOpening) {
  const Model tiny = model();
  Sequence sequence = tiny.start();
  std::vector<Token> prompt = some_tokens(400);
  generate(tiny, sequence, prompt, greedy(1));
  tiny.feed(sequence, some_tokens(500, 2));
  prompt.resize(395);
  std::ranges::copy(some_tokens(30, 3), std::back_inserter(prompt));
  const Reply reply = generate(tiny, sequence, prompt, greedy(4));
  EXPECT_GE(reply.reused_tokens, 384);
  Sequence fresh = tiny.start();
  sequence.truncate(0);
  EXPECT_EQ(reply.tokens, generate(tiny, fresh, prompt, greedy(4)).tokens);
}

TEST(Windows, CostTheSameWhateverTheContext) {
  Checkpoint all_windowed = tiny_checkpoint();
  all_windowed.metadata.set("llama.attention.sliding_window", 100);
  const auto cache_bytes = [&](int context) { return tiny_model({.context = context}, all_windowed).memory().cache; };
  EXPECT_EQ(cache_bytes(8192), cache_bytes(2048));
  EXPECT_LT(cache_bytes(8192) * 7, tiny_model({.context = 8192}).memory().cache);
}

TEST(States, RunOutWithAMessageAndComeBack) {
  const Model model = tiny_model({}, synthetic_checkpoint("qwen3.5-tiny:Q8_0"));
  std::array sequences = {model.start(), model.start(), model.start()};
  const std::vector<Token> tokens = some_tokens(5);
  const Floats expected = copied(model.feed(sequences[0], tokens));
  model.feed(sequences[1], tokens);
  EXPECT_THAT(error_of([&] { model.feed(sequences[2], tokens); }), testing::HasSubstr("1 more states"));
  sequences[0].truncate(0);
  EXPECT_EQ(copied(model.feed(sequences[2], tokens)), expected);
}

}  // namespace
}  // namespace nybble
