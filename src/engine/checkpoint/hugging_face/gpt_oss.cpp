// gpt-oss, whose experts are stored in MXFP4 or in floats, with the rows of gate and up alternating.
#include <algorithm>
#include <array>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

constexpr int64_t kCodeBytes = 16;

/// Joins NAME_blocks [experts, rows, blocks, 16], whose bytes hold neighbours, and NAME_scales [experts, rows, blocks].
CheckpointTensor from_mxfp4(const StoredTensor& stored) {
  const TensorEntry& codes = stored.entry;
  const std::string scales_name = codes.name.substr(0, codes.name.rfind('_')) + "_scales";
  const std::span<const TensorEntry> packed = stored.file->packed_tensors();
  const auto scales = std::ranges::find(packed, scales_name, &TensorEntry::name);
  const auto [experts, rows, blocks, bytes] = codes.shape.padded();
  require(codes.type == Type::I8 && bytes == kCodeBytes && scales != packed.end() &&
              scales->shape == Shape{experts, rows, blocks},
          "it and '{}' are not the two parts of a stack of MXFP4 matrices", scales_name);
  CheckpointTensor tensor = stored.as_is();
  tensor.type = Type::MXFP4;
  tensor.shape = {experts, rows, blocks * 2 * kCodeBytes};
  tensor.read = [file = stored.file, codes = codes.bytes, scales = scales->bytes, each = blocks](
                    int64_t row, std::span<std::byte> to) {
    for (int64_t block = row * each; !to.empty(); ++block, to = to.subspan(1 + kCodeBytes)) {
      const auto code = [&](int64_t i) { return codes[block * kCodeBytes + i / 2] >> (i % 2 * 4) & std::byte{0xf}; };
      to[0] = scales[block];
      for (int64_t i = 0; i < kCodeBytes; ++i) to[1 + i] = code(i) | code(i + kCodeBytes) << 4;
    }
  };
  return tensor;
}

CheckpointTensor expert_stack(const StoredTensor& stored) {
  return stored.entry.name.ends_with("_blocks") ? from_mxfp4(stored) : transposed(stored.file, stored.entry);
}

template <int kFirst>
CheckpointTensor alternate_rows(const StoredTensor& stored) {
  const CheckpointTensor both = expert_stack(stored);
  return with_rows(both, both.shape.with(-2, both.shape[-2] / 2), [](int64_t row) { return 2 * row + kFirst; });
}

template <int kFirst>
CheckpointTensor alternate_biases(const StoredTensor& stored) {
  return with_columns(widened(stored), stored.entry.shape[-1] / 2, [](int64_t column) { return 2 * column + kFirst; });
}

constexpr auto kGptOssNames = std::to_array<TensorName>({
    {"layers.{}.self_attn.sinks", "blk.{}.attn_sinks.weight"},
    {"layers.{}.post_attention_layernorm", "blk.{}.post_attention_norm"},
    {"layers.{}.mlp.router", "blk.{}.ffn_gate_inp", widened},
    {"layers.{}.mlp.experts.gate_up_proj", "blk.{}.ffn_gate_exps.weight", alternate_rows<0>},
    {"layers.{}.mlp.experts.gate_up_proj", "blk.{}.ffn_up_exps.weight", alternate_rows<1>},
    {"layers.{}.mlp.experts.gate_up_proj_blocks", "blk.{}.ffn_gate_exps.weight", alternate_rows<0>},
    {"layers.{}.mlp.experts.gate_up_proj_blocks", "blk.{}.ffn_up_exps.weight", alternate_rows<1>},
    {"layers.{}.mlp.experts.gate_up_proj_scales", ""},
    {"layers.{}.mlp.experts.gate_up_proj_bias", "blk.{}.ffn_gate_exps.bias", alternate_biases<0>},
    {"layers.{}.mlp.experts.gate_up_proj_bias", "blk.{}.ffn_up_exps.bias", alternate_biases<1>},
    {"layers.{}.mlp.experts.down_proj", "blk.{}.ffn_down_exps.weight", expert_stack},
    {"layers.{}.mlp.experts.down_proj_blocks", "blk.{}.ffn_down_exps.weight", expert_stack},
    {"layers.{}.mlp.experts.down_proj_scales", ""},
    {"layers.{}.mlp.experts.down_proj_bias", "blk.{}.ffn_down_exps.bias", widened},
});

}  // namespace

void read_gpt_oss(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("swiglu_limit", {"7"});
  fields.allow("swiglu_alpha", {"1.702"});
  read_decoder(fields, config);
  read_rope(rope_fields(fields).backed_by(R"({"rope_theta": 150000})"), config);
  config.set("attention.sliding_window", fields.count("sliding_window"));
  if (fields.has("layer_types"))
    config.set("attention.sliding_window_pattern", read_layer_types(fields, "sliding_attention"));
  config.names.emplace_back(kGptOssNames);
}

}  // namespace nybble
