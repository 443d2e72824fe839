"""Every architecture against a tiny random model of transformers, from its folder and as llama.cpp converts it."""

import json
import shutil

import numpy as np
import pytest
from conftest import EXACT, TOKENS, convert_with_llama_cpp
from float64_model import relative_error

pytestmark = pytest.mark.full

SIZES = {"hidden_size": 256, "intermediate_size": 320, "num_attention_heads": 4, "num_key_value_heads": 2}
SIZES |= {"num_hidden_layers": 2, "vocab_size": 256, "max_position_embeddings": 256}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROUTED = {"num_experts_per_tok": 3, "moe_intermediate_size": 96, "num_experts": 12}
PHI3 = {"pad_token_id": 0, "eos_token_id": 1}
LONG_ROPE = {"rope_type": "longrope", "partial_rotary_factor": 0.75, "short_factor": [1.0] * 24}
LONG_ROPE |= {"long_factor": [1.0 + i for i in range(24)]}
GEMMA = {"num_hidden_layers": 7, "head_dim": 64, "sliding_window": 20}
CAPPED = {"final_logit_softcapping": 5.0}
GEMMA3 = GEMMA | {"query_pre_attn_scalar": 64, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
GEMMA4 = GEMMA | {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2}
GEMMA4 |= {"global_head_dim": 128, "vocab_size_per_layer_input": 256, "hidden_size_per_layer_input": 0}
SHARING = {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "hidden_size_per_layer_input": 32}
GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2, "moe_intermediate_size": 96}
GEMMA4_EXPERTS |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
QWEN35 = {"num_hidden_layers": 5, "head_dim": 64, "linear_num_key_heads": 2, "linear_num_value_heads": 6}
QWEN35 |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32}

# Each has its model_type and settings.
MODELS = {
    "llama3": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 5e5}, "tie_word_embeddings": True}),
    "yarn": ("llama", {"rope_parameters": YARN}),
    "tuned": ("llama", {"rope_parameters": YARN | {"attention_factor": 1.3, "beta_fast": 4.0, "truncate": False}}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 128}),
    "mistral": ("mistral", {"sliding_window": 70}),
    "mixtral": ("mixtral", {"num_local_experts": 4, "num_experts_per_tok": 2}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 128, "rope_parameters": YARN}),
    "qwen3-moe": ("qwen3_moe", ROUTED | {"norm_topk_prob": True}),
    "phi3": ("phi3", PHI3 | {"sliding_window": 70, "hidden_size": 384}),
    "phi3-long": ("phi3", PHI3 | {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 64}),
    "gemma3": ("gemma3_text", GEMMA3 | CAPPED),
    "gemma4": ("gemma4_text", GEMMA4 | SHARING | CAPPED),
    "gemma4-moe": ("gemma4_text", GEMMA4 | GEMMA4_EXPERTS),
    "gpt-oss": ("gpt_oss", {"num_local_experts": 6, "num_experts_per_tok": 2, "sliding_window": 20}),
    "mamba2": ("mamba2", {"num_heads": 8, "head_dim": 64, "n_groups": 2, "state_size": 32, "intermediate_size": 512}),
    "qwen3.5": ("qwen3_5_text", QWEN35),
    "qwen3.5-moe": ("qwen3_5_moe_text", QWEN35 | ROUTED | {"shared_expert_intermediate_size": 64}),
}
# The converter drops Mistral's window.
CONVERTIBLE = [name for name in MODELS if name != "mistral"]
# Those that also take images.
MODELS["gemma3-vision"] = "gemma3", {"text_config": SIZES | GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 4}
MODELS["gemma4-vision"] = "gemma4", {"text_config": SIZES | MODELS["gemma4-moe"][1]}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 256}
MODELS["qwen3.5-vision"] = (
    "qwen3_5_moe",
    {"text_config": SIZES | MODELS["qwen3.5-moe"][1], "vision_config": QWEN_VISION},
)


@pytest.fixture(scope="module")
def oracles(request, tmp_path_factory):
    """The folder and the logits of each model that a selected test needs."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    made = {}
    for name in {item.callspec.params["name"] for item in request.session.items if "oracles" in item.fixturenames}:
        model_type, settings = MODELS[name]
        sees = "text_config" in settings
        config = AutoConfig.for_model(model_type, **(settings if sees else SIZES | settings))
        torch.manual_seed(0)
        kind = AutoModelForImageTextToText if sees else AutoModelForCausalLM
        model = kind.from_config(config, attn_implementation="eager").eval()
        with torch.no_grad():
            # Large enough for positions and biases to matter.
            for parameter in [*model.parameters(), *(t for name, t in model.named_buffers() if "scalar" in name)]:
                parameter.add_(torch.randn_like(parameter), alpha=0.3 if parameter.ndim == 1 else 0.07)
            folder = tmp_path_factory.mktemp("model")
            # Qwen3.5 is published with its experts stacked, as transformers holds them.
            model.save_pretrained(folder, max_shard_size="2MB", save_original_format=name != "qwen3.5-vision")
            made[name] = folder, model(torch.tensor([TOKENS])).logits[0].numpy()
    return made


@pytest.fixture(scope="module")
def converted(oracles, llama_cpp_source):
    folders = {name: folder for name, (folder, _) in oracles.items() if name in CONVERTIBLE}
    convert_with_llama_cpp(llama_cpp_source, *folders.values())
    return {name: folder.with_suffix(".gguf") for name, folder in folders.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_matches_transformers(logits, oracles, name):
    folder, expected = oracles[name]
    for step in (1, 37, len(TOKENS)):
        assert relative_error(logits(folder, *EXACT, "--device", "cpu", "--step", step), expected) < 1e-4
    # With an F16 cache, a near tie in a router may choose another expert.
    if "expert" not in str(MODELS[name]):
        assert relative_error(logits(folder, "--step", 1), expected) < 5e-3


# What earlier versions of transformers wrote, and published models still have. None removes a key.
OLDER_CONFIGS = {
    "gemma3": {
        "rope_parameters": None,
        "layer_types": None,
        "rope_scaling": GEMMA3["rope_scaling"],
        "tie_word_embeddings": None,
    },
    "gemma4-moe": {"per_layer_config": None, "global_head_dim": 128, "num_global_key_value_heads": 1},
    "gpt-oss": {
        "rope_parameters": None,
        "rope_theta": 150000,
        "rope_scaling": YARN | {"factor": 32.0, "original_max_position_embeddings": 4096, "truncate": False},
    },
    "mamba2": {"time_step_limit": [0.0, float("inf")]},
    "phi3-long": {
        "rope_parameters": None,
        "partial_rotary_factor": 0.75,
        "rope_scaling": {"type": "longrope"} | {key: LONG_ROPE[key] for key in ("short_factor", "long_factor")},
    },
}


@pytest.mark.parametrize("name", OLDER_CONFIGS)
def test_an_older_config_means_the_same(logits, oracles, tmp_path, name):
    folder = shutil.copytree(oracles[name][0], tmp_path / "older")
    config = json.loads((folder / "config.json").read_text()) | OLDER_CONFIGS[name]
    (folder / "config.json").write_text(json.dumps({key: value for key, value in config.items() if value is not None}))
    assert relative_error(logits(folder, *EXACT, "--device", "cpu"), oracles[name][1]) < 1e-4


@pytest.mark.parametrize("name", ["gemma4-moe", "gpt-oss", "mamba2", "mixtral", "qwen3.5-vision"])
def test_bf16_is_rearranged_as_f32_is(logits, oracles, tmp_path, name):
    import torch
    from safetensors.torch import load_file, save_file

    results = []
    for kind in (torch.bfloat16, torch.float32):
        folder = shutil.copytree(oracles[name][0], tmp_path / str(kind))
        for path in oracles[name][0].glob("*.safetensors"):
            save_file({key: tensor.bfloat16().to(kind) for key, tensor in load_file(path).items()}, folder / path.name)
        results.append(logits(folder, *EXACT, "--device", "cpu"))
    assert relative_error(*results) < 1e-5


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_converted_file_matches_transformers(logits, oracles, converted, name):
    assert relative_error(logits(converted[name], *EXACT, "--device", "cpu", "--step", 37), oracles[name][1]) < 1e-4


def test_gpt_oss_in_mxfp4_matches_its_decoded_weights(logits, tmp_path):
    import torch
    from safetensors.torch import load_file, save_file
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt_oss", **SIZES | MODELS["gpt-oss"][1])).eval()
    packed, replaced = {}, []
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if not name.endswith(("experts.gate_up_proj", "experts.down_proj")):
                continue
            experts, inputs, outputs = parameter.shape
            blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
            scales = torch.randint(120, 124, blocks.shape[:3], dtype=torch.uint8)
            parameter.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
            packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
            replaced.append(name)
        expected = model(torch.tensor([TOKENS])).logits[0].numpy()
    model.save_pretrained(tmp_path)
    tensors = {
        name: tensor for name, tensor in load_file(tmp_path / "model.safetensors").items() if name not in replaced
    }
    save_file(tensors | packed, tmp_path / "packed")
    (tmp_path / "packed").replace(tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text()) | {"quantization_config": {"quant_method": "mxfp4"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert relative_error(logits(tmp_path, *EXACT, "--device", "cpu"), expected) < 1e-4
    assert np.median(abs(logits(tmp_path) - expected)) < 0.05 * expected.std()


# llama.cpp b9222 cannot load Mamba-2, even from its own converter.
@pytest.mark.parametrize("name", [name for name in CONVERTIBLE if name != "mamba2"])
def test_llama_cpp_runs_what_is_saved_from_a_folder(nybble, llama_cpp, oracles, tmp_path, name):
    nybble("quantize", oracles[name][0], tmp_path / "saved.gguf", "Q8_0")
    assert "tg2" in llama_cpp("llama-bench")("-m", tmp_path / "saved.gguf", "-p", 0, "-n", 2, "-r", 1, "-t", 1)
