// A tiny network on quantized weights: build its graph, compile it once, and run it on several inputs.
#include <nybble/tensors.h>
#include <cstdio>
#include <vector>

using namespace nybble;

int main() try {
  const Device device;  // The best that this machine has. Or name one: Device("cpu").

  // A weight is quantized and repacked as it arrives. This one sums the first half of its input, and then the second.
  std::vector<float> halves(2 * 64);
  for (int i = 0; i < 64; ++i) halves[i / 32 * 64 + i] = 1;
  const Tensor weight = device.weight({2, 64}, Type::Q8_0, halves);
  const Tensor bias = device.array({2}, std::vector{0.0F, -16.0F});

  // These lines compute nothing. They check shapes and types, and throw if something does not fit.
  const Tensor x = input({3, 64});
  const Tensor scores = relu(linear(rms_norm(x), weight, bias));
  const Tensor first_column = scores.transpose().slice(0, 0, 1) / 2;

  Plan plan = compile(device, {scores, first_column});
  std::printf("On %s:\n%s", device.info().name.c_str(), plan.describe().c_str());

  for (const float value : {5.0F, -5.0F}) {
    plan.run({{x, std::vector<float>(3 * 64, value)}});
    std::printf("x = %g: scores %.0f and %.0f, half of the first %.0f\n", value, plan.result(scores)[0],
                plan.result(scores)[1], plan.result(first_column)[0]);
  }
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
