"""Logits against NumPy in float64, and those of real models against transformers and llama.cpp."""

import json
import shutil

import numpy as np
import pytest
from conftest import EXACT, TOKENS
from float64_model import Float64Model, relative_error
from gguf import GGUFReader
from safetensors.numpy import load_file, save_file

TEXT = "The lighthouse keeper climbed the stairs at dusk, as he had every evening for 31 years, and lit the lamp. " * 4


@pytest.fixture
def convert(nybble, tmp_path):
    def save(*flags):
        nybble("bench", *flags, "--save", tmp_path / "saved.gguf", "-p", 0, "-n", 0)
        return tmp_path / "saved.gguf"

    return save


# Products with block formats round their input to 8 bits, which costs about 1% of each result.
@pytest.mark.parametrize(("mix", "most"), [("F32", 1e-3), ("F16", 3e-3), ("Q8_0", 3e-2), ("Q4_K_M", 3e-2)])
def test_a_synthetic_llama_matches_float64(logits, convert, mix, most):
    path = convert("--synthetic", f"llama-tiny:{mix}")
    expected = Float64Model(path).logits(TOKENS)
    for step in (1, 7, 150):
        assert relative_error(logits(path, "--step", step), expected) < most
    assert relative_error(logits(path, "--device", "reference", "--cache-type", "f32"), expected) < 1e-5


@pytest.mark.parametrize(("cache", "least", "most"), [("bf16", 3e-4, 5e-3), ("q8_0", 1e-3, 1e-2), ("q4_0", 2e-2, 0.15)])
def test_a_narrower_cache_costs_what_its_bits_suggest(logits, convert, cache, least, most):
    path = convert("--synthetic", "llama-tiny:F32")
    assert least < relative_error(logits(path, "--cache-type", cache), Float64Model(path).logits(TOKENS)) < most


def write_folder(folder, config, shapes):
    random = np.random.default_rng(1)
    tensors = {name: random.normal(0, shape[-1] ** -0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    tensors = {name: values + (name.endswith("weight") and values.ndim == 1) for name, values in tensors.items()}
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"vocab_size": 256, **config}))
    return folder


@pytest.fixture
def gpt2_folder(tmp_path):
    modules = {"ln_1": [128], "ln_2": [128], "attn.c_attn": [128, 384], "attn.c_proj": [128, 128]}
    modules |= {"mlp.c_fc": [128, 512], "mlp.c_proj": [512, 128]}
    modules = {f"h.{layer}.{name}": shape for layer in range(2) for name, shape in modules.items()} | {"ln_f": [128]}
    shapes = {f"{name}.weight": shape for name, shape in modules.items()}
    shapes |= {f"{name}.bias": shape[-1:] for name, shape in modules.items()}
    shapes |= {"wte.weight": [256, 128], "wpe.weight": [200, 128], "h.0.attn.bias": [1, 1, 4, 4]}
    config = {"model_type": "gpt2", "n_layer": 2, "n_embd": 128, "n_head": 2, "n_positions": 200}
    return write_folder(tmp_path / "gpt2", config, shapes)


@pytest.fixture
def mistral_folder(tmp_path):
    modules = {"input_layernorm": [128], "post_attention_layernorm": [128], "self_attn.o_proj": [128, 128]}
    modules |= {"self_attn.q_proj": [128, 128], "self_attn.k_proj": [64, 128], "self_attn.v_proj": [64, 128]}
    modules |= {"mlp.gate_proj": [192, 128], "mlp.up_proj": [192, 128], "mlp.down_proj": [128, 192]}
    shapes = {f"model.layers.0.{name}.weight": shape for name, shape in modules.items()}
    shapes |= {"model.embed_tokens.weight": [256, 128], "model.norm.weight": [128], "lm_head.weight": [256, 128]}
    config = {"model_type": "mistral", "num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 192}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 70}
    return write_folder(tmp_path / "mistral", config, shapes)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def tensors_of(path):
    return {tensor.name: tensor.data for tensor in GGUFReader(path).tensors}


@pytest.mark.parametrize("folder", ["gpt2_folder", "mistral_folder"])
def test_a_folder_matches_float64(logits, convert, request, folder):
    folder = request.getfixturevalue(folder)
    assert relative_error(logits(folder, *EXACT), Float64Model(convert("-m", folder)).logits(TOKENS)) < 1e-3


def test_gpt2_matrices_are_transposed(convert, gpt2_folder):
    stored = load_file(gpt2_folder / "model.safetensors")["h.1.mlp.c_fc.weight"]
    assert np.array_equal(tensors_of(convert("-m", gpt2_folder))["blk.1.ffn_up.weight"], stored.T)


def test_query_rows_are_paired_for_rope(convert, mistral_folder):
    heads = load_file(mistral_folder / "model.safetensors")["model.layers.0.self_attn.q_proj.weight"].reshape(2, 64, -1)
    paired = tensors_of(convert("-m", mistral_folder))["blk.0.attn_q.weight"].reshape(2, 64, -1)
    assert np.array_equal(paired[:, 0::2], heads[:, :32])
    assert np.array_equal(paired[:, 1::2], heads[:, 32:])


def test_a_tied_head_that_was_saved_twice_is_kept_once(convert, gpt2_folder):
    tensors = load_file(gpt2_folder / "model.safetensors")
    for head, is_kept in [(tensors["wte.weight"].copy(), False), (-tensors["wte.weight"], True)]:
        save_file(tensors | {"lm_head.weight": head}, gpt2_folder / "model.safetensors")
        assert ("output.weight" in tensors_of(convert("-m", gpt2_folder))) == is_kept


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "rwkv"}, "'rwkv'"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"hidden_size": "128"}, "hidden_size"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": 1.5}, "num_hidden_layers"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"head_dim": 2**30}, "head size"),
        ({"head_dim": 48}, "rows are not heads"),
        ({"intermediate_size": 64}, "ffn_gate.weight"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "'dynamic'"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        ({"rope_scaling": "linear"}, "rope_scaling"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
    ],
)
def test_a_wrong_config_is_refused_by_name(nybble, mistral_folder, changes, named):
    edit_config(mistral_folder, **changes)
    message = nybble.fails("bench", "-m", mistral_folder)
    assert named in message
    assert str(mistral_folder) in message


def test_wrong_tensors_are_refused_by_name(nybble, mistral_folder):
    path = mistral_folder / "model.safetensors"
    tensors = load_file(path)
    save_file(tensors | {"model.layers.0.self_attn.q_norm.weight": np.ones(64, np.float32)}, path)
    assert "q_norm.weight" in nybble.fails("bench", "-m", mistral_folder)
    tensors["lm_head.weight"][3, 5] = np.nan
    save_file(tensors, path)
    assert "output.weight" in nybble.fails("bench", "-m", mistral_folder, "-p", 8, "--quantize", "Q8_0")
    del tensors["lm_head.weight"]
    save_file(tensors, path)
    assert "lm_head.weight" in nybble.fails("bench", "-m", mistral_folder)


def test_gpt2_has_no_positions_past_its_table(nybble, gpt2_folder):
    assert "201 tokens is longer than the 200" in nybble.fails("bench", "-m", gpt2_folder, "-p", 201)


def test_text_needs_a_vocabulary(nybble, gpt2_folder):
    assert "no vocabulary" in nybble.fails("run", "-m", gpt2_folder, "-p", "Hello")


def transformers_logits(folder, tokens):
    import torch
    from transformers import AutoModelForCausalLM

    with torch.no_grad():
        return (
            AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(torch.tensor([tokens])).logits[0].numpy()
        )


@pytest.mark.full
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_models_match_transformers(nybble, logits, hub_model, name):
    folder = hub_model(name)
    tokens = json.loads(nybble("tokenize", "-m", folder, "-p", TEXT))
    expected = transformers_logits(folder, tokens)
    for step in (1, len(tokens)):
        assert relative_error(logits(folder, "--quantize", "F32", "--step", step, tokens=tokens), expected) < 1e-3


@pytest.fixture(scope="module")
def smollm_f16(nybble, smollm, tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm") / "f16.gguf"
    nybble("bench", "-m", smollm, "--quantize", "F16", "--save", path, "-p", 0, "-n", 0)
    yield path
    shutil.rmtree(path.parent)


@pytest.mark.full
@pytest.mark.parametrize("mix", ["F16", "Q8_0", "Q4_K_M", "Q4_0"])
def test_greedy_text_matches_llama_cpp_up_to_near_ties(nybble, logits, llama_cpp, smollm_f16, mix):
    path = smollm_f16.with_name(f"quantized-{mix}.gguf")
    llama_cpp("llama-quantize")(smollm_f16, path, mix)
    prompt = "The three primary colors are"
    flags = ["-m", path, "-p", prompt, "-n", 40, "--temp", 0, "-no-cnv", "-c", 256]
    theirs = llama_cpp("llama-completion")(*flags, "--no-display-prompt", "--no-warmup").rstrip("\n")
    ours = nybble("run", *flags).rstrip("\n")

    def tokenize(text):
        return json.loads(nybble("tokenize", "-m", path, "-p", text))

    # Along the whole of their text, each token is our best or all but tied with it.
    tokens, start = tokenize(prompt + theirs), len(tokenize(prompt))
    rows = logits(path, "--step", 1, tokens=tokens)[start - 1 : -1]
    gaps = rows.max(-1) - rows[np.arange(len(rows)), tokens[start:]]
    assert len(gaps) > 5
    assert gaps.max() < (0.02 if mix == "F16" else 0.4)
    agreed = start + np.argmax(gaps > 0) if gaps.any() else len(tokens)
    assert tokenize(prompt + ours)[:agreed] == tokens[:agreed]


@pytest.mark.full
def test_perplexity_matches_llama_cpp(nybble, llama_cpp, smollm_f16, pytestconfig):
    flags = ["-m", smollm_f16, "-f", pytestconfig.rootpath / "LICENSE", "-c", 64]
    result = llama_cpp("llama-perplexity").run(*flags)
    value, _, error = (result.stdout + result.stderr).partition("Final estimate: PPL = ")[2].split()[:3]
    ours = json.loads(nybble("perplexity", *flags, "--json"))
    assert ours["perplexity"] == pytest.approx(float(value), rel=3e-3)
    assert ours["perplexity_error"] == pytest.approx(float(error), rel=1e-2)


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "llama-tiny:Q4_K_M",
        "qwen3-moe-tiny:Q4_K_M",
        "qwen3.5-tiny:Q8_0",
        "gemma3-tiny:Q4_0",
        "gemma4-tiny:F16",
        "gpt-oss-tiny:MXFP4_MOE",
    ],
)
def test_llama_cpp_loads_a_saved_synthetic_model(llama_cpp, convert, name):
    path = convert("--synthetic", name)
    assert "tg4" in llama_cpp("llama-bench")("-m", path, "-p", 0, "-n", 4, "-r", 1)
