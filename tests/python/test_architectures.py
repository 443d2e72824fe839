"""Every architecture against a tiny random model of transformers, from its folder and as llama.cpp converts it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import EXACT, TOKENS
from float64_model import relative_error

pytestmark = pytest.mark.full

SIZES = {"hidden_size": 256, "intermediate_size": 320, "num_attention_heads": 4, "num_key_value_heads": 2}
SIZES |= {"num_hidden_layers": 2, "vocab_size": 256, "max_position_embeddings": 256}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROUTED = {"num_experts_per_tok": 3, "moe_intermediate_size": 96, "num_experts": 12}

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
}
# The converter drops Mistral's window and YaRN's "truncate".
CONVERTIBLE = [name for name in MODELS if name not in ("mistral", "tuned")]


@pytest.fixture(scope="module")
def oracles(request, tmp_path_factory):
    """The folder and the logits of each model that a selected test needs."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    made = {}
    for name in {item.callspec.params["name"] for item in request.session.items if "oracles" in item.fixturenames}:
        model_type, settings = MODELS[name]
        config = AutoConfig.for_model(model_type, **SIZES | settings)
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
        with torch.no_grad():
            for parameter in model.parameters():  # Large enough for positions and biases to matter.
                parameter.add_(torch.randn_like(parameter), alpha=0.3 if parameter.ndim == 1 else 0.07)
            folder = tmp_path_factory.mktemp("model")
            model.save_pretrained(folder, max_shard_size="2MB")
            made[name] = folder, model(torch.tensor([TOKENS])).logits[0].numpy()
    return made


@pytest.fixture(scope="module")
def converted(oracles):
    source = os.environ.get("LLAMA_CPP_SOURCE")
    if source is None:
        pytest.skip("LLAMA_CPP_SOURCE does not name a checkout of llama.cpp, whose converter this needs")
    folders = {name: folder for name, (folder, _) in oracles.items() if name in CONVERTIBLE}
    script = Path(__file__).with_name("convert_with_llama_cpp.py")
    subprocess.run([sys.executable, "-B", script, source, *folders.values()], check=True)
    return {name: folder.with_suffix(".gguf") for name, folder in folders.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_matches_transformers(logits, oracles, name):
    folder, expected = oracles[name]
    for step in (1, 37, len(TOKENS)):
        assert relative_error(logits(folder, *EXACT, "--device", "cpu", "--step", step), expected) < 1e-4
    # With an F16 cache, a near tie in a router may choose another expert.
    if not any("expert" in key for key in MODELS[name][1]):
        assert relative_error(logits(folder, "--step", 1), expected) < 5e-3


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_converted_file_matches_transformers(logits, oracles, converted, name):
    assert relative_error(logits(converted[name], *EXACT, "--device", "cpu", "--step", 37), oracles[name][1]) < 1e-4
