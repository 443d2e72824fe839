// Measures as llama-bench does: random tokens, logits copied to the host, and a wait after each step.
#include <sys/resource.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "base/stopwatch.h"
#include "cli/bench_speech.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "engine/speech/speech_model.h"

namespace nybble::cli {
namespace {

// Together these keep a test's length inside an int.
constexpr int kMostTokens = 1 << 28;
constexpr int kMostSequences = 4096;
// Enough steps to build the plans and raise the clocks.
constexpr int kWarmUpSteps = 16;

struct BenchFlags {
  ModelFlags model;
  std::vector<int> prompts = {512};
  std::vector<int> generations = {128};
  std::vector<int> depths = {0};
  std::vector<int> sequences = {1};
  int runs = 5;
  bool json = false;
};

struct Test {
  bool is_prefill;
  int tokens;
  int depth;
  int sequences;

  std::string label() const {
    return fmt::format("{} {}{}{}", is_prefill ? "pp" : "tg", tokens, depth > 0 ? fmt::format(" @{}", depth) : "",
                       sequences > 1 ? fmt::format(" x{}", sequences) : "");
  }
};

std::vector<Test> list_tests(const BenchFlags& options) {
  std::vector<Test> tests;
  for (const int depth : options.depths) {
    for (const int tokens : options.prompts) tests.push_back({true, tokens, depth, 1});
    for (const int sequences : options.sequences) {
      for (const int tokens : options.generations) tests.push_back({false, tokens, depth, sequences});
    }
  }
  std::erase_if(tests, [](const Test& test) { return test.tokens == 0; });
  return tests;
}

/// Keeps its sequences from test to test, so that a deep cache is filled once.
class Bench {
 public:
  explicit Bench(Model model) : model_(std::move(model)) {}

  /// Tokens a second in each run, slowest first.
  std::vector<double> measure(const Test& test, int runs) {
    time(test, test.is_prefill ? test.tokens : std::min(test.tokens, kWarmUpSteps));
    std::vector<double> rates(runs);
    for (double& rate : rates) rate = static_cast<double>(test.tokens) * test.sequences / time(test, test.tokens);
    std::ranges::sort(rates);
    return rates;
  }

 private:
  double time(const Test& test, int length) {
    start_at(test.depth, test.sequences);
    const std::vector<Token> tokens = random_tokens(size_t{1} * length * test.sequences);
    const Stopwatch stopwatch;
    if (test.is_prefill) {
      model_.feed(sequences_[0], tokens);
    } else {
      decode(tokens);
    }
    return stopwatch.seconds();
  }

  void decode(std::span<const Token> tokens) {
    std::vector<Extension> step;
    for (size_t next = 0; next < tokens.size(); step.clear()) {
      for (Sequence& sequence : sequences_) step.push_back({sequence, tokens.subspan(next++, 1)});
      model_.step(step);
    }
  }

  void start_at(size_t depth, size_t count) {
    while (sequences_.size() > count) sequences_.pop_back();
    while (sequences_.size() < count) sequences_.push_back(model_.start());
    for (Sequence& sequence : sequences_) {
      sequence.truncate(depth);
      sequence.truncate(sequence.cached());
      if (sequence.size() < depth) model_.feed(sequence, random_tokens(depth - sequence.size()));
      sequence.mark();
    }
  }

  std::vector<Token> random_tokens(size_t count) {
    std::vector<Token> tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random_() % model_.info().vocabulary);
    return tokens;
  }

  Model model_;
  std::vector<Sequence> sequences_;
  std::mt19937 random_;
};

double median(const std::vector<double>& sorted) {
  return (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return int64_t{usage.ru_maxrss} * 1024;
#endif
}

nlohmann::ordered_json to_json(const Model& model, const Test& test, const std::vector<double>& rates) {
  const MemoryUse memory = model.memory();
  return {{"test", test.is_prefill ? "prefill" : "decode"},
          {"tokens_per_second", median(rates)},
          {"tokens", test.tokens},
          {"depth", test.depth},
          {"sequences", test.sequences},
          {"runs", rates},
          {"model", model.info().name},
          {"device", model.info().device.name},
          {"step_tokens", model.info().step_tokens},
          {"weights_bytes", memory.weights},
          {"cache_bytes", memory.cache},
          {"workspace_bytes", memory.workspace},
          {"peak_resident_bytes", peak_resident_bytes()}};
}

Model load_for(const std::vector<Test>& tests, const Checkpoint& checkpoint, ModelFlags flags) {
  int longest = 1;
  for (const Test& test : tests) {
    longest = std::max(longest, test.depth + test.tokens);
    flags.options.sequences = std::max(flags.options.sequences, test.sequences);
  }
  if (flags.options.context == 0) flags.options.context = longest;
  require(longest <= flags.options.context, "a test of {} tokens does not fit the context of {}; leave out --context",
          longest, flags.options.context);
  return flags.load_decoder(checkpoint);
}

void bench(const BenchFlags& options) {
  const std::vector<Test> tests = list_tests(options);
  std::optional checkpoint = options.model.open();
  if (tests.empty() && options.model.save) return print("{}", options.json ? "[]\n" : "");
  if (is_speech_model(*checkpoint))
    return bench_speech(*checkpoint, options.model, options.sequences, options.runs, options.json);
  const Model model = load_for(tests, *checkpoint, options.model);
  checkpoint.reset();
  const ModelInfo& info = model.info();
  if (!options.json) {
    print("{} on {} ({})\n{:<24}{:>12}{:>12}{:>12}\n", printable(info.name), info.device.name, info.device.description,
          "test", "tokens/s", "slowest", "fastest");
  }
  Bench bench(model);
  auto rows = nlohmann::ordered_json::array();
  for (const Test& test : tests) {
    const std::vector<double> rates = bench.measure(test, options.runs);
    rows.push_back(to_json(model, test, rates));
    if (!options.json)
      print("{:<24}{:>12.1f}{:>12.1f}{:>12.1f}\n", test.label(), median(rates), rates.front(), rates.back());
  }
  if (options.json) return print("{}\n", rows.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  const MemoryUse memory = model.memory();
  print("weights {}, cache {}, workspace {}; peak resident memory {}\n", format_bytes(memory.weights),
        format_bytes(memory.cache), format_bytes(memory.workspace), format_bytes(peak_resident_bytes()));
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchFlags>();
  return {
      .name = "bench",
      .summary = "Measure tokens a second in prefill and decode",
      .flags = options->model.flags({
          {"-p,--n-prompt", &options->prompts, "Prompt lengths (512); 0 skips prefill", false, 0, kMostTokens},
          {"-n,--n-gen", &options->generations, "Decode steps (128); 0 skips decode", false, 0, kMostTokens},
          {"-d,--n-depth", &options->depths, "Tokens already in the cache (0)", false, 0, kMostTokens},
          {"-npl,--sequences", &options->sequences, "Sequences that decode at once (1)", false, 1, kMostSequences},
          {"-r,--repetitions", &options->runs, "Timed runs, of which the median is given", false, 1, 10000},
          {"--json", &options->json, "Print an array of objects"},
      }),
      .run = [options] { bench(*options); },
  };
}

}  // namespace nybble::cli
