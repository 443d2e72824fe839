// BERT, with the pooling that sentence-transformers gives it.
#include <array>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

constexpr auto kBertNames = std::to_array<TensorName>({
    {"embeddings.word_embeddings", "token_embd"},
    {"embeddings.position_embeddings", "position_embd"},
    {"embeddings.token_type_embeddings", "token_types", widened},
    {"embeddings.LayerNorm", "token_embd_norm"},
    {"embeddings.position_ids", ""},
    {"encoder.layer.{}.attention.self.query", "blk.{}.attn_q"},
    {"encoder.layer.{}.attention.self.key", "blk.{}.attn_k"},
    {"encoder.layer.{}.attention.self.value", "blk.{}.attn_v"},
    {"encoder.layer.{}.attention.output.dense", "blk.{}.attn_output"},
    {"encoder.layer.{}.attention.output.LayerNorm", "blk.{}.attn_output_norm"},
    {"encoder.layer.{}.intermediate.dense", "blk.{}.ffn_up"},
    {"encoder.layer.{}.output.dense", "blk.{}.ffn_down"},
    {"encoder.layer.{}.output.LayerNorm", "blk.{}.layer_output_norm"},
    {"pooler.dense", ""},
});

Pooling read_pooling(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return Pooling::kMean;
  const Fields fields = Fields::read(path);
  return with_context(path.native(), [&] {
    for (const char* mode : {"max_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens"})
      fields.allow(std::string("pooling_mode_") + mode, {"false"});
    fields.allow("pooling_mode", {"mean", "cls", "lasttoken"});
    const std::string mode = fields.text("pooling_mode", "");
    if (fields.flag("pooling_mode_cls_token", mode == "cls")) return Pooling::kFirst;
    return fields.flag("pooling_mode_lasttoken", mode == "lasttoken") ? Pooling::kLast : Pooling::kMean;
  });
}

}  // namespace

void read_bert(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("hidden_act", {"gelu"});
  fields.allow("position_embedding_type", {"absolute"});
  fields.allow("is_decoder", {"false"});
  read_decoder(fields, config);
  config.set("attention.layer_norm_epsilon", fields.positive("layer_norm_eps", 1e-12F));
  config.set("attention.causal", false);
  config.set("pooling_type", static_cast<int>(read_pooling(config.folder / "1_Pooling/config.json")));
  config.metadata.set("tokenizer.ggml.token_type_count", static_cast<uint32_t>(fields.count("type_vocab_size", 2)));
  config.is_tied = true;
  config.names = {kBertNames};
}

}  // namespace nybble
