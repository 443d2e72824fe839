#include "engine/engine.h"

#include "engine/tiny_model.h"
#include "nybble/generate.h"

namespace nybble {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class SameBits : public testing::TestWithParam<const char*> {
 protected:
  static Model model(const ModelOptions& options) { return tiny_model(options, synthetic_checkpoint(GetParam())); }
};

INSTANTIATE_TEST_SUITE_P(Models, SameBits,
                         testing::Values("llama-tiny:Q4_K_M", "llama-tiny:Q8_0", "llama-tiny:Q4_0", "llama-tiny:F16",
                                         "llama-tiny:F32", "qwen3-moe-tiny:Q8_0", "gemma3-tiny:Q8_0",
                                         "qwen3.5-tiny:Q8_0", "qwen3.5-tiny:Q8_0:experts=4,experts_used=2",
                                         "gemma4-tiny:Q8_0", "gpt-oss-tiny:MXFP4_MOE", "mamba2-tiny:Q8_0"));

TEST_P(SameBits, ForAnyThreadCountAndStepSize) {
  const std::vector<Token> tokens = some_tokens(300);
  const Floats expected = all_logits(model({.threads = 1}), tokens, 1);
  for (const auto& [threads, step] : {std::pair(3, 1), {1, 2}, {2, 7}, {3, 64}, {1, 300}})
    EXPECT_TRUE(all_logits(model({.threads = threads}), tokens, step) == expected)
        << threads << " threads, step " << step;
}

TEST_P(SameBits, WhateverSharesTheStep) {
  const Model shared = model({.context = 256, .sequences = 3});
  std::mt19937 random(7);
  std::vector<Sequence> sequences;
  std::vector<std::vector<Token>> tokens;
  for (unsigned i = 0; i < 5; ++i) {
    sequences.push_back(shared.start());
    tokens.push_back(some_tokens(128, i));
  }
  std::vector<Floats> together(sequences.size());
  for (int round = 0; round < 8; ++round) {
    std::vector<Extension> step;
    for (size_t i = 0; i < sequences.size(); ++i) {
      const size_t count = i == 0 ? 1 : 1 + random() % 16;
      step.push_back({sequences[i], std::span(tokens[i]).subspan(sequences[i].size(), count), count});
    }
    const Logits logits = shared.step(step);
    for (size_t i = 0, row = 0; i < step.size(); ++i) {
      for (size_t j = 0; j < step[i].logits; ++j) append(together[i], logits[row++]);
    }
  }
  const Model alone = model({});
  for (size_t i = 0; i < sequences.size(); ++i)
    EXPECT_TRUE(together[i] == all_logits(alone, sequences[i].tokens(), 128)) << i;
}

TEST(Step, GivesOnlyTheRowsAskedFor) {
  const Model model = tiny_model();
  const std::vector<Token> tokens = some_tokens(9);
  const Floats all = all_logits(model, tokens, 9);
  const Logits expected{all, static_cast<size_t>(model.info().vocabulary)};
  Sequence none = model.start();
  Sequence two = model.start();
  Sequence one = model.start();
  const Logits logits = model.step({{none, tokens, 0}, {two, tokens, 2}, {one, std::span(tokens).first(4)}});
  ASSERT_EQ(logits.rows(), 3);
  EXPECT_EQ(copied(logits[0]), copied(expected[7]));
  EXPECT_EQ(copied(logits[1]), copied(expected[8]));
  EXPECT_EQ(copied(logits[2]), copied(expected[3]));
}

TEST(Step, ALongPromptGoesInChunksAndCrossesTableWidths) {
  const std::vector<Token> tokens = some_tokens(4200);
  EXPECT_EQ(last_logits(tiny_model({.step_tokens = 100}), tokens),
            last_logits(tiny_model({.step_tokens = 4200}), tokens));
}

TEST(Step, ScatteredAndReusedPagesGiveTheSameLogits) {
  const Model model = tiny_model({.context = 512});
  std::vector<Sequence> others;
  for (unsigned i = 0; i < 8; ++i) model.feed(others.emplace_back(model.start()), some_tokens(64, i));
  for (const int i : {0, 1, 4, 7}) others[i] = model.start();
  const std::vector<Token> tokens = some_tokens(250, 9);
  EXPECT_EQ(last_logits(model, tokens), last_logits(tiny_model(), tokens));
}

TEST(Step, TruncatingForgets) {
  const Model model = tiny_model();
  const std::vector<Token> tokens = some_tokens(100);
  Sequence sequence = model.start();
  model.feed(sequence, std::span(tokens).first(70));
  model.feed(sequence, some_tokens(90, 2));
  sequence.truncate(70);
  const Floats logits = copied(model.feed(sequence, std::span(tokens).subspan(70)));
  EXPECT_EQ(logits, last_logits(model, tokens));
}

TEST(Step, AFailureNamesItsCauseAndChangesNothing) {
  const Model model = tiny_model({.context = 128, .step_tokens = 100});
  const std::vector<Token> tokens = some_tokens(101);
  const std::span<const Token> all(tokens);
  const std::vector<Token> outside = {1, 512};
  Sequence sequence = model.start();
  Sequence other = model.start();
  Sequence foreign = tiny_model().start();
  model.feed(sequence, all.first(60));

  EXPECT_THAT(error_of([&] { model.feed(sequence, all); }), AllOf(HasSubstr("161"), HasSubstr("128")));
  EXPECT_THAT(error_of([&] { model.step({{other, all}}); }), AllOf(HasSubstr("100"), HasSubstr("101")));
  EXPECT_THAT(error_of([&] { model.step({{sequence, outside}}); }), HasSubstr("token 512"));
  EXPECT_THAT(error_of([&] { model.step({{sequence, all.first(9)}, {other, all.first(1)}}); }),
              HasSubstr("cache is full"));
  EXPECT_THAT(error_of([&] { model.step({{other, all.first(1)}, {other, all.first(1)}}); }), HasSubstr("twice"));
  EXPECT_THAT(error_of([&] { model.step({{foreign, all.first(1)}}); }), HasSubstr("another model"));
  EXPECT_THAT(error_of([&] { model.step({{sequence, all.first(1), 2}}); }), HasSubstr("2 rows"));
  EXPECT_THAT(error_of([&] { model.feed(sequence, {}); }), HasSubstr("no tokens"));

  EXPECT_EQ(model.engine().ledger().pages().free(), 1);
  EXPECT_EQ(copied(model.feed(sequence, all.subspan(60))), last_logits(tiny_model(), all));
}

TEST(Step, AFailedChunkUndoesTheWholeFeed) {
  const Model model = tiny_model({.step_tokens = 16});
  std::vector<Token> tokens = some_tokens(80);
  tokens.back() = -1;
  Sequence sequence = model.start();
  EXPECT_THROW(model.feed(sequence, tokens), Error);
  EXPECT_EQ(sequence.size(), 0);
  EXPECT_EQ(model.engine().ledger().pages().free(), model.engine().ledger().pages().size());
}

TEST(Sequence, GivesItsPagesBackAndMayOutliveItsModel) {
  std::optional<Model> model = tiny_model({.context = 256});
  Sequence kept = model->start();
  {
    Sequence first = model->start();
    Sequence second = model->start();
    model->feed(kept, some_tokens(1));
    model->feed(first, some_tokens(65));
    model->feed(second, some_tokens(1));
    EXPECT_EQ(model->engine().ledger().pages().free(), 0);
    kept = std::move(first);
  }
  EXPECT_EQ(model->engine().ledger().pages().free(), 2);
  model.reset();
  EXPECT_EQ(kept.size(), 65);
}

TEST(PagePool, KeepsSequencesThatGrowTogetherConsecutive) {
  PagePool pool(12);
  std::array<std::vector<int32_t>, 4> lists;
  for (int count = 1; count <= 2; ++count) {
    for (std::vector<int32_t>& list : lists) pool.grow(list, count);
  }
  for (const std::vector<int32_t>& list : lists) EXPECT_THAT(list, ElementsAre(list[0], list[0] + 1));
}

TEST(Plans, OneServesEveryDecodeStepAndTheirNumberIsBounded) {
  const Model model = tiny_model();
  all_logits(model, some_tokens(200), 1);
  EXPECT_EQ(model.engine().plans().size(), 1);
  for (size_t length = 2; length < StepPlans::kCapacity + 10; ++length) last_logits(model, some_tokens(length));
  EXPECT_EQ(model.engine().plans().size(), StepPlans::kCapacity);
}

/// The operation of each step.
std::vector<std::string> steps_of(const StepShape& shape) {
  std::istringstream lines(tiny_model().engine().plans().get(shape).plan().describe());
  std::vector<std::string> steps;
  for (std::string line; std::getline(lines, line);) {
    const size_t begin = line.find(' ') + 1;
    steps.push_back(line.substr(begin, line.find(" ->") - begin));
  }
  return steps;
}

TEST(Plans, ALlamaLayerIsFiveSteps) {
  for (const int tokens : {1, 8, 512}) {
    const std::vector<std::string> steps = steps_of({tokens, 1, tokens, 64});
    // Before the two layers come the cosines, the sines and the embedding; after them, the head.
    ASSERT_EQ(steps.size(), 3 + 2 * 5 + 1) << testing::PrintToString(steps);
    EXPECT_THAT(std::vector(&steps[3], &steps[8]),
                ElementsAre("rms_norm > linear+rope | linear+rope+set_rows | linear+set_rows", "attention",
                            "linear+residual", "rms_norm > linear+silu+gate", "linear+residual"));
  }
}

TEST(Plans, TheProductsOfRecurrentLayersFuseWithTheirNorms) {
  const auto steps = [](const char* name) {
    return tiny_model({}, synthetic_checkpoint(name))
        .engine()
        .plans()
        .get({1, 1, 1, 64, 64, {{1, 1}}})
        .plan()
        .describe();
  };
  EXPECT_THAT(steps("qwen3.5-tiny:Q8_0:layers=1,experts=4,experts_used=2"),
              AllOf(HasSubstr("rms_norm > linear | linear+sigmoid | linear+bias+softplus "),
                    HasSubstr("rms_norm > linear+silu "), HasSubstr("rms_norm > linear+sigmoid | linear+silu+gate ")));
  EXPECT_THAT(steps("mamba2-tiny:Q8_0"), HasSubstr("rms_norm > linear+silu | linear+bias | linear "));
}

TEST(Plans, WorkThatNoLogitsNeedIsLeftOut) {
  EXPECT_EQ(steps_of({8, 1, 1, 64}).rbegin()[3], "get_rows");
  EXPECT_EQ(steps_of({8, 1, 0, 64}).size(), 3 + 5 + 1);
}

TEST(Generate, TakesTheLikeliestTokensAndStreamsTheirText) {
  const Model model = tiny_model();
  GenerateOptions options = greedy(12);
  std::string streamed;
  options.on_text = [&](std::string_view text) { streamed += text; };
  const Reply reply = complete(model, "Hello", options);
  ASSERT_EQ(reply.ending, Ending::kMaxTokens);
  EXPECT_EQ(streamed, reply.text);
  EXPECT_EQ(reply.decode.tokens, 11);

  std::vector<Token> tokens = model.tokenize("Hello");
  for (const Token token : reply.tokens) {
    const Floats logits = last_logits(model, tokens);
    EXPECT_EQ(token, std::ranges::max_element(logits) - logits.begin());
    tokens.push_back(token);
  }
}

TEST(Generate, SaysWhyItEnded) {
  const Model model = tiny_model({.context = 20, .step_tokens = 4});
  Sequence sequence = model.start();
  EXPECT_EQ(generate(model, sequence, some_tokens(15), greedy(50)).ending, Ending::kContextFull);
  EXPECT_THAT(error_of([&] { generate(model, sequence, some_tokens(21)); }), AllOf(HasSubstr("21"), HasSubstr("20")));

  int steps = 0;
  const Reply reply = generate(model, sequence, some_tokens(15, 2), {.is_cancelled = [&] { return ++steps > 2; }});
  EXPECT_EQ(reply.ending, Ending::kCancelled);
  EXPECT_EQ(sequence.size(), 8);
}

TEST(Chat, TheNextTurnReusesTheCacheAndAnswersAsAFreshOneWould) {
  const Model model = tiny_model();
  Chat chat(model, {{"system", "Be brief."}});
  const Reply first = chat.say("Hello", greedy(5));
  Chat fresh(model, {chat.messages().begin(), chat.messages().end()});
  const Reply second = chat.say("And then?", greedy(5));
  const Reply expected = fresh.say("And then?", greedy(5));
  EXPECT_GE(second.reused_tokens, first.prefill.tokens);
  EXPECT_EQ(second.reused_tokens + second.prefill.tokens, expected.prefill.tokens);
  EXPECT_EQ(second.tokens, expected.tokens);
}

TEST(Chat, ATurnThatDoesNotFitIsNotKept) {
  Chat chat(tiny_model({.context = 256}));
  EXPECT_THAT(error_of([&] { chat.say(std::string(4000, 'x')); }), HasSubstr("context of 256"));
  EXPECT_TRUE(chat.messages().empty());
  EXPECT_EQ(chat.say("Hi", greedy(2)).tokens.size(), 2);
}

}  // namespace
}  // namespace nybble
