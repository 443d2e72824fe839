// Saves what the program does not show: speech_driver MODEL AUDIO FOLDER TOKEN...
#include "engine/speech/listener.h"
#include "files/npy.h"

int main(int count, char** arguments) {
  using namespace nybble;
  const std::vector<std::string> words(arguments, arguments + count);
  const auto save = [&](const char* name, std::span<const float> values) {
    NpyWriter writer(std::filesystem::path(words.at(3)) / name, {std::ssize(values)});
    writer.write(values);
    writer.commit();
  };
  SpeechModel model(open_checkpoint(words.at(1)), {.device = "cpu", .cache = {Type::F32, Type::F32}});
  std::vector<float> samples;
  for (const auto source = open_audio(words.at(2)); source->read(samples);) continue;
  save("samples.npy", samples);
  const std::vector<float> mel = model.spectrogram(samples);
  save("mel.npy", mel);
  std::vector<Listener::Row> rows;
  for (int i = 4; i < count; ++i) rows.push_back({std::stoi(words[i]), i - 4, 0});
  if (rows.empty()) return 0;
  Listener listener(model, 1, 1);
  listener.listen(0, mel);
  save("logits.npy", listener.step(rows).values);
}
