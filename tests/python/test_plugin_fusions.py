"""The steps that llama.cpp's graphs become on a device that takes every fusion, as a GPU does."""

import re
import shutil

import pytest

pytestmark = pytest.mark.plugin
LAYERS = 3
HEADS = "rms_norm > linear{0}+rope | linear+set_rows | linear{0}+rope+set_rows"
EXPERTS = "rms_norm > router > experts+residual"


@pytest.fixture(scope="module")
def idle_plugin(plugin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lib")
    for library in [plugin, plugin.with_name("libnybble-tensor.so"), *plugin.parent.glob("libhwy*")]:
        shutil.copy(library, folder)
    shutil.copy(plugin.with_name("libidle_module.so"), folder / "libnybble-cuda.so")
    return folder / plugin.name


@pytest.mark.parametrize("tokens", [1, 40])
@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ("llama-tiny:Q4_K_M:experts=8,experts_used=2", [HEADS.format(""), EXPERTS]),
        ("qwen3-moe-tiny:Q4_K_M:experts=16", [HEADS.format("+rms_norm"), EXPERTS]),
    ],
    ids=["mixtral", "qwen3moe"],
)
def test_a_layer_of_experts_is_four_steps(nybble, llama_cpp, idle_plugin, tmp_path, shape, layer, tokens):
    nybble("bench", "--synthetic", f"{shape},layers={LAYERS}", "--save", tmp_path / "model.gguf", "-p", 0, "-n", 0)
    flags = ["-m", tmp_path / "model.gguf", "-dev", "Nybble0", "-fa", 1, "-p", tokens, "-n", 0, "-r", 1, "-v"]
    result = llama_cpp("llama-bench").run(*flags, env={"GGML_BACKEND_PATH": idle_plugin, "NYBBLE_SHOW_PLANS": 1})
    assert result.returncode == 0, result.stderr
    steps = re.findall(r"^\d+: (.*?) -> ", result.stderr.split("nybble: compiled")[-1], re.MULTILINE)
    assert [step for step in steps if step in layer] == layer * LAYERS, steps
    assert len(steps) <= 4 * LAYERS + 12
