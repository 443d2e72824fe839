#include "engine/tiny_model.h"

namespace nybble {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Lookup, ContinuesTheLatestOfTheLongestMatches) {
  const auto guesses = [](const std::vector<Token>& text) { return guess_by_lookup(text, 2); };
  EXPECT_THAT(guesses({1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3}), ElementsAre(4, 5));
  EXPECT_THAT(guesses({2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3}), ElementsAre(6, 1));
  EXPECT_THAT(guesses({7, 7, 7}), ElementsAre(7));
  EXPECT_THAT(guesses({1, 3, 4, 2, 3}), IsEmpty());
  EXPECT_THAT(guesses({}), IsEmpty());
}

class Speculation : public testing::TestWithParam<int> {
 protected:
  static Model model() {
    Checkpoint checkpoint = tiny_checkpoint("Q8_0");
    checkpoint.metadata.set("llama.attention.sliding_window", GetParam());
    return tiny_model({.context = 300}, checkpoint);
  }
};

INSTANTIATE_TEST_SUITE_P(Windows, Speculation, testing::Values(0, 70));

TEST_P(Speculation, GivesTheVeryTokensOfPlainSampling) {
  const Model target = model();
  const std::vector<Token> prompt = some_tokens(240);
  const auto run = [&](const Guesser& guesser) {
    Sequence sequence = target.start();
    Reply reply =
        generate(target, sequence, prompt, {.sampling = {.repeat_penalty = 1.2F, .seed = 5}, .guesser = guesser});
    EXPECT_EQ(sequence.size(), prompt.size() + reply.decode.tokens);
    EXPECT_EQ(sequence.cached(), sequence.size());
    return reply;
  };
  const Reply plain = run({});
  ASSERT_GT(plain.tokens.size(), 30);
  // Every third guess is wrong, some are outside the vocabulary, and there are too many.
  const Guesser erratic = [&](std::span<const Token> text, size_t /*most*/) {
    std::vector<Token> guesses(plain.tokens.begin() + std::ssize(text) - std::ssize(prompt), plain.tokens.end());
    for (size_t i = text.size() % 3; i < guesses.size(); i += 3)
      guesses[i] = text.size() % 2 == 0 ? -1 : guesses[i] ^ 1;
    return guesses;
  };
  for (const Guesser& guesser : {erratic, guess_by_draft(model(), target)}) {
    const Reply reply = run(guesser);
    EXPECT_EQ(reply.tokens, plain.tokens);
    EXPECT_EQ(reply.ending, plain.ending);
    EXPECT_GT(reply.right_guesses, 0);
    EXPECT_LT(reply.right_guesses, reply.guesses);
  }
}

TEST_P(Speculation, ADraftThatIsTheModelIsAlwaysRightWhenGreedy) {
  const Model target = model();
  GenerateOptions options = greedy(21);
  options.guesser = guess_by_draft(model(), target);
  const Reply reply = complete(target, "Hello", options);
  EXPECT_EQ(reply.guesses, 16);
  EXPECT_EQ(reply.right_guesses, 16);
}

TEST(Guessing, IsRefusedWithRecurrentStates) {
  const Model recurrent = tiny_model({}, synthetic_checkpoint("qwen3.5-tiny:Q8_0"));
  EXPECT_THAT(error_of([&] { complete(recurrent, "Hi", {.guesser = guess_by_lookup}); }), HasSubstr("recurrent"));
  EXPECT_THAT(error_of([&] { guess_by_draft(recurrent, tiny_model()); }), HasSubstr("cannot be a draft"));
}

}  // namespace

}  // namespace nybble
