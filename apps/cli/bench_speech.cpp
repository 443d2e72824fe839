#include "cli/bench_speech.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "cli/console.h"
#include "cli/progress_bar.h"
#include "engine/speech/listener.h"

namespace nybble::cli {

void bench_speech(const Checkpoint& checkpoint, const ModelFlags& flags, std::span<const int> batches, int runs,
                  bool json) {
  ProgressBar bar;
  SpeechModel model(checkpoint, flags.loading_options(bar.callback()));
  const int most = std::ranges::max(batches);
  Listener listener(model, most, 1);
  require(listener.windows() == most, "the device has memory for only {} windows at once", listener.windows());
  std::string objects;
  const auto report = [&](const char* test, int windows, int tokens, int steps, const std::function<void()>& work) {
    work();
    std::vector<double> times(runs);
    for (double& time : times) time = least_seconds(1, work) / steps;
    std::ranges::sort(times);
    const double time = times[times.size() / 2];
    if (!json) print("{} x{}: {:.3f} ms a step, on {}\n", test, windows, 1000 * time, model.device.info().name);
    objects += fmt::format(R"({}{{"test": "{}", "sequences": {}, "milliseconds": {}, "tokens_per_second": {}}})",
                           objects.empty() ? "" : ", ", test, windows, 1000 * time, tokens / time);
  };
  const std::vector<float> mel = model.spectrogram({});
  for (int window = 1; window < most; ++window) listener.listen(window, mel);
  report("encode", 1, Whisper::kFrames, 1, [&] { listener.listen(0, mel); });
  // As many steps as a window of brisk speech takes.
  const int steps = static_cast<int>(std::min<int64_t>(128, model.network.dimensions().context));
  for (const int windows : batches) {
    report("decode", windows, windows, steps, [&] {
      std::vector<Listener::Row> rows(windows);
      for (int position = 0; position < steps; ++position) {
        for (int window = 0; window < windows; ++window) rows[window] = {position + window, position, window};
        listener.step(rows);
      }
    });
  }
  if (json) print("[{}]\n", objects);
}

}  // namespace nybble::cli
