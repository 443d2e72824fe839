// Writes llama.cpp's logits, with its default settings, for accuracy.py to compare. It is no part of the build, since
// it links to whichever llama.cpp is being measured: see docs/accuracy.md.
#include <llama-cpp.h>

#include <array>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

void require(bool condition, const std::string& problem) {
  if (!condition) throw std::runtime_error(problem);
}

std::vector<llama_token> parse_tokens(const std::string& list) {
  std::vector<llama_token> tokens;
  std::istringstream stream(list);
  for (std::string token; std::getline(stream, token, ',');) tokens.push_back(std::stoi(token));
  return tokens;
}

llama_model_ptr load(const std::string& path, int gpu_layers) {
  ggml_backend_load_all();  // This also loads the library that GGML_BACKEND_PATH names.
  require(gpu_layers == 0 || ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU) != nullptr,
          "llama.cpp found no GPU; set GGML_BACKEND_PATH to its back end's library");
  llama_model_params options = llama_model_default_params();
  options.n_gpu_layers = gpu_layers;
  // Even with no layers there, llama.cpp would send large products to a GPU that it is allowed to see.
  static std::array<ggml_backend_dev_t, 1> no_devices{};
  if (gpu_layers == 0) options.devices = no_devices.data();
  llama_model_ptr model(llama_model_load_from_file(path.c_str(), options));
  require(model != nullptr, "llama.cpp cannot load " + path);
  return model;
}

void write_logits(llama_model* model, std::vector<llama_token> tokens, size_t step, std::ostream& out) {
  llama_context_params options = llama_context_default_params();
  options.n_ctx = tokens.size();
  options.n_batch = options.n_ubatch = step;
  options.n_threads = options.n_threads_batch = static_cast<int>(std::thread::hardware_concurrency());
  const llama_context_ptr context(llama_init_from_model(model, options));
  require(context != nullptr, "llama.cpp cannot make a context");
  const size_t row_bytes = llama_vocab_n_tokens(llama_model_get_vocab(model)) * sizeof(float);
  std::vector<int8_t> wanted(step, 1);
  for (size_t first = 0; first < tokens.size(); first += step) {
    const auto count = static_cast<int>(std::min(step, tokens.size() - first));
    const llama_batch batch{.n_tokens = count, .token = &tokens[first], .logits = wanted.data()};
    require(llama_decode(context.get(), batch) == 0, "llama.cpp failed a step");
    for (int i = 0; i < count; ++i)
      out.write(reinterpret_cast<char*>(llama_get_logits_ith(context.get(), i)), row_bytes);
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    require(count == 6, "usage: llama_logits MODEL.gguf TOKEN,TOKEN,... STEP GPU_LAYERS OUT.f32");
    const int step = std::stoi(arguments[3]);
    require(step > 0, "the step must be positive");
    std::ofstream out(arguments[5], std::ios::binary);
    write_logits(load(arguments[1], std::stoi(arguments[4])).get(), parse_tokens(arguments[2]), step, out);
    require(out.flush().good(), std::string("cannot write ") + arguments[5]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
