#include "models/recurrent_block.h"

namespace nybble {

RecurrentSizes RecurrentSizes::read(const Settings& settings) {
  const RecurrentSizes size{.window = settings.count("ssm.conv_kernel"),
                            .inner = settings.count("ssm.inner_size"),
                            .heads = settings.count("ssm.time_step_rank"),
                            .key_heads = settings.count("ssm.group_count"),
                            .key_size = settings.count("ssm.state_size")};
  settings.check(size.window >= 2, "ssm.conv_kernel", "must be at least 2");
  settings.check(size.inner % size.heads == 0, "ssm.time_step_rank",
                 fmt::format("is {}, which does not divide the inner size {}", size.heads, size.inner));
  settings.check(size.heads % size.key_heads == 0, "ssm.group_count",
                 fmt::format("is {}, which does not divide the {} heads", size.key_heads, size.heads));
  return size;
}

void RecurrentSizes::write(GgufMetadata& metadata) const {
  set_setting(metadata, "ssm.conv_kernel", window);
  set_setting(metadata, "ssm.inner_size", inner);
  set_setting(metadata, "ssm.time_step_rank", heads);
  set_setting(metadata, "ssm.group_count", key_heads);
  set_setting(metadata, "ssm.state_size", key_size);
}

Tensor ConvolvedScan::Part::heads(int64_t first, int64_t count, int64_t size) const {
  const auto [unused, sequence, token, element] = convolved.strides();
  return convolved.as_strided({run.sequences, run.tokens, count, size}, {sequence, token, size * element, element},
                              first * element);
}

Tensor ConvolvedScan::Part::rows_of(const Tensor& x) const {
  return x.slice(0, first_token, first_token + run.sequences * run.tokens).reshape({run.sequences, run.tokens, -1});
}

ConvolvedScan ConvolvedScan::load(Weights& weights, const std::string& prefix, const RecurrentSizes& size) {
  const std::string name = prefix + "ssm_conv1d";
  return {size, weights.array(name + ".weight", {size.channels(), size.window}),
          weights.has(name + ".bias") ? weights.array(name + ".bias", {size.channels()}) : Tensor()};
}

Tensor ConvolvedScan::operator()(const Tensor& x, const Batch& batch, LayerCache& cache, const Scan& scan) const {
  std::vector<Tensor> outputs;
  int64_t first_token = 0;
  int64_t first_sequence = 0;
  for (const Run& run : batch.runs) {
    const Tensor old_states = batch.old_states.slice(0, first_sequence, first_sequence + run.sequences);
    const Tensor new_states = batch.new_states.slice(0, first_sequence, first_sequence + run.sequences);
    Part part{.run = run,
              .first_token = first_token,
              .states = cache.state.reshape({-1, size.heads, size.head_size(), size.key_size}),
              .options = {.slots = old_states}};

    const Tensor recent = get_rows(cache.recent, old_states).reshape({run.sequences, size.window - 1, -1});
    const Tensor inputs = concat({recent, part.rows_of(x)}, 1);
    const Tensor latest = inputs.slice(1, run.tokens, run.tokens + size.window - 1);
    cache.recent = set_rows(cache.recent, new_states, latest.reshape({run.sequences, -1}));
    const Tensor convolved = ssm_conv(inputs.transpose(), weight);
    part.convolved = silu(bias ? convolved + bias : convolved);

    const auto [output, state] = scan(part);
    cache.state = set_rows(cache.state, new_states, state.reshape({run.sequences, -1}));
    outputs.push_back(output.reshape({-1, size.inner}));
    first_token += run.sequences * run.tokens;
    first_sequence += run.sequences;
  }
  return outputs.size() == 1 ? outputs[0] : concat(outputs, 0);
}

}  // namespace nybble
