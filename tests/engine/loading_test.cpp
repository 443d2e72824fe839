#include "engine/tiny_model.h"

namespace nybble {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string load_error(const Checkpoint& checkpoint, const ModelOptions& options = {}) {
  return error_of([&] { tiny_model(options, checkpoint); });
}

CheckpointTensor& tensor_named(Checkpoint& checkpoint, std::string_view name) {
  return *std::ranges::find(checkpoint.tensors, name, &CheckpointTensor::name);
}

template <class T>
void expect_refused(const std::string& key, const T& value, const std::string& named = {}) {
  Checkpoint checkpoint = tiny_checkpoint();
  checkpoint.metadata.set(key, value);
  EXPECT_THAT(load_error(checkpoint), AllOf(HasSubstr("llama-tiny"), HasSubstr(named.empty() ? key : named)));
}

TEST(Loading, RefusesWrongSettingsByName) {
  expect_refused("general.architecture", "mamba", "'mamba'");
  expect_refused("llama.block_count", 0);
  expect_refused("llama.block_count", 1 << 30, "blk.2.attn_norm.weight");
  expect_refused("llama.block_count", 1, "blk.1.");
  expect_refused("llama.embedding_length", "256");
  expect_refused("llama.embedding_length", 512, "token_embd.weight");
  expect_refused("llama.context_length", uint64_t{1} << 40);
  expect_refused("llama.attention.head_count", -4);
  expect_refused("llama.attention.head_count", 1 << 30, "blk.0.attn_q.weight");
  expect_refused("llama.attention.head_count_kv", 3);
  expect_refused("llama.attention.value_length", 32);
  expect_refused("llama.attention.sliding_window", -1);
  expect_refused("llama.attention.layer_norm_rms_epsilon", NAN);
  expect_refused("llama.vocab_size", 500);
  expect_refused("llama.expert_count", 8, "llama.expert_used_count");
  expect_refused("llama.rope.dimension_count", 128);
  expect_refused("llama.rope.freq_base", 0.0F);
  expect_refused("llama.rope.scaling.type", "dynamic", "'dynamic'");
  expect_refused("llama.rope.scaling.factor", -2.0F);
  expect_refused("llama.rope.scaling.yarn_log_multiplier", 0.1F);
}

TEST(Loading, RefusesWrongTensorsByName) {
  Checkpoint extra = tiny_checkpoint();
  extra.tensors.push_back(vector_tensor("blk.0.attn_q_norm.weight", std::vector<float>(64)));
  EXPECT_THAT(load_error(extra), HasSubstr("'blk.0.attn_q_norm.weight' has no place"));

  Checkpoint misshapen = tiny_checkpoint();
  tensor_named(misshapen, "blk.1.ffn_up.weight").shape = {256, 512};
  EXPECT_THAT(load_error(misshapen),
              AllOf(HasSubstr("blk.1.ffn_up.weight"), HasSubstr("[256, 512]"), HasSubstr("[512, 256]")));

  Checkpoint integers = tiny_checkpoint();
  tensor_named(integers, "output.weight").type = Type::I32;
  EXPECT_THAT(load_error(integers), HasSubstr("'output.weight' is I32"));

  Checkpoint damaged = tiny_checkpoint();
  tensor_named(damaged, "output_norm.weight") = vector_tensor("output_norm.weight", std::vector<float>(256, NAN));
  EXPECT_THAT(load_error(damaged), HasSubstr("'output_norm.weight' has a value that is not finite"));
}

TEST(Loading, TiedEmbeddingsAreStoredOnce) {
  Checkpoint tied = tiny_checkpoint("F32");
  std::erase_if(tied.tensors, [](const CheckpointTensor& tensor) { return tensor.name == "output.weight"; });
  EXPECT_LT(tiny_model({}, tied).memory().weights, tied.bytes() + tensor_named(tied, "token_embd.weight").bytes() / 2);
}

TEST(Loading, LeavesOutTheLayersThatPredictFurtherTokens) {
  Checkpoint longer = synthetic_checkpoint("qwen3.5-tiny:Q8_0:layers=5");
  Checkpoint shorter = longer;
  longer.metadata.set("qwen35.nextn_predict_layers", 1);
  shorter.metadata.set("qwen35.block_count", 4);
  std::erase_if(shorter.tensors, [](const CheckpointTensor& tensor) { return tensor.name.starts_with("blk.4."); });
  EXPECT_EQ(last_logits(tiny_model({}, longer), some_tokens(9)), last_logits(tiny_model({}, shorter), some_tokens(9)));
}

TEST(Loading, AnUnknownArchitectureIsPointedToThePlugIn) {
  expect_refused("general.architecture", "rwkv7", "ggml plug-in");
}

TEST(Loading, ProgressRisesToItsTotal) {
  std::vector<int64_t> left;
  tiny_model({.progress = [&](std::string_view, int64_t done, int64_t total) { left.push_back(total - done); }});
  EXPECT_TRUE(std::ranges::is_sorted(left, std::greater()));
  EXPECT_EQ(left.at(left.size() - 1), 0);
}

TEST(Capacity, TheDefaultContextShrinksToFitButAChosenOneDoesNot) {
  Checkpoint endless = tiny_checkpoint();
  endless.metadata.set("llama.context_length", 1 << 30);
  std::string notes;
  const Log log = [&](std::string_view note) { notes += note; };
  EXPECT_EQ(tiny_model({.log = log}).info().context, 8192);
  EXPECT_EQ(notes, "");

  const Model model = tiny_model({.log = log}, endless);
  EXPECT_LT(model.memory().cache, model.info().device.memory);
  EXPECT_THAT(notes, HasSubstr(fmt::format("reduced to {} tokens", model.info().context)));
  EXPECT_THAT(load_error(endless, {.context = 1 << 30}), AllOf(HasSubstr("1073741824 tokens"), HasSubstr("MiB free")));
}

TEST(Capacity, RefusesOptionsThatCannotWork) {
  EXPECT_THAT(load_error(tiny_checkpoint(), {.cache = {.values = Type::Q4_K}}), HasSubstr("cannot be Q4_K"));
  EXPECT_THAT(load_error(tiny_checkpoint(), {.context = -1}), HasSubstr("negative"));
  EXPECT_THAT(load_error(tiny_checkpoint(), {.quantize = "Q9"}), HasSubstr("Q9"));
}

}  // namespace
}  // namespace nybble
