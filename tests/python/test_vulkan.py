"""The Vulkan device on lavapipe, under the validation layers."""

import json
import re
import subprocess
from functools import reduce

import numpy as np
import pytest
from conftest import ROOT
from float64_model import Float64Model, relative_error

GENERATED = ROOT / "build/src/devices/vulkan/generated"
NEEDS_OPTIONAL_FEATURES = ("_dot", "_matrices")
NOTHING_OPTIONAL = {"NYBBLE_VULKAN_DISABLE": "matrices,dot,unified"}
# Between them, these reach each kind of shader and decode every format.
QUICK = [
    *("add", "chain", "sin", "cast", "get_rows", "set_rows", "arange", "pad", "resize", "layer_norm", "rope"),
    *("softmax", "argmax", "cumsum", "top_k", "max_pool", "col2im", "gated_delta_net", "solve_triangular"),
    *("matmul", "transformer", "expert_layer"),
]


def check(nybble, env, operations=()):
    result = nybble.run("check", "--device", "vulkan", *(f"--op={name}" for name in operations), env=env, timeout=3600)
    # The layers would add lines.
    assert re.fullmatch(r"vulkan:0: .*\n\d+ passed, 0 failed, 0 unsupported\n", result.stdout + result.stderr)
    assert result.returncode == 0


def vulkan_entry(nybble, env):
    return next(one for one in json.loads(nybble("devices", "--json", env=env)) if one["name"].startswith("vulkan"))


def test_each_shader_agrees_with_the_reference(nybble, lavapipe):
    check(nybble, lavapipe, QUICK)


def test_the_fallbacks_agree_with_the_reference(nybble, lavapipe):
    check(nybble, lavapipe | NOTHING_OPTIONAL, ["transformer"])


@pytest.mark.full
@pytest.mark.parametrize(
    "env",
    [{}, NOTHING_OPTIONAL | {"LP_NATIVE_VECTOR_WIDTH": 128}],
    ids=["every feature", "none, in subgroups of 4"],
)
def test_every_case_passes(nybble, lavapipe, env):
    check(nybble, lavapipe | env)


@pytest.mark.full
@pytest.mark.parametrize("mix", ["F16", "Q4_K_M"])
def test_a_real_model_gives_the_logits_of_float64(nybble, lavapipe, smollm, tmp_path, mix):
    tokens = [504, 3575, 282, 4649, 314, 7042, 28, 284, 260, 3575, 282, 4821, 314]
    model, out = tmp_path / "model.gguf", tmp_path / "logits.npy"
    nybble("quantize", smollm, model, mix)
    wanted = Float64Model(model).logits(tokens)
    for step in (1, 13):
        flags = ["--device", "vulkan", "--step", step, "--tokens", ",".join(map(str, tokens)), "-o", out]
        nybble("logits", "-m", model, *flags, env=lavapipe)
        assert relative_error(np.load(out), wanted) < 3e-3


def test_the_validation_layers_are_listening(nybble, lavapipe):
    assert "VK_LAYER_KHRONOS_validation" in nybble.run("devices", env=lavapipe | {"VK_LOADER_DEBUG": "layer"}).stderr


def test_software_is_listed_but_never_chosen(nybble, lavapipe):
    assert {"software", "only by name", "8x8 matrices", "integer dot"} <= set(
        vulkan_entry(nybble, lavapipe)["features"]
    )
    assert not nybble("check", "--op", "diag", env=lavapipe).startswith("vulkan")


def test_features_can_be_turned_off(nybble, lavapipe):
    features = vulkan_entry(nybble, lavapipe | NOTHING_OPTIONAL)["features"]
    assert not {"8x8 matrices", "integer dot", "unified memory"} & set(features)
    assert "not 'tensor'" in nybble.fails(
        "check", "--device", "vulkan", env=lavapipe | {"NYBBLE_VULKAN_DISABLE": "tensor"}
    )


def test_a_machine_without_a_driver_is_told_so(nybble, lavapipe, tmp_path):
    env = lavapipe | {"VK_DRIVER_FILES": tmp_path / "none.json"}
    assert "no Vulkan driver" in nybble.fails("check", "--device", "vulkan", env=env)
    assert "0 failed" in nybble("check", "--op", "diag", env=env)


def test_the_self_check_is_remembered_and_damaged_caches_are_replaced(nybble, lavapipe, tmp_path):
    env = lavapipe | {"XDG_CACHE_HOME": tmp_path}
    check(nybble, env, ["diag"])
    (verdict,) = tmp_path.glob("nybble/*.check")
    passed, made = verdict.read_bytes(), verdict.stat().st_ino
    check(nybble, env, ["diag"])
    assert verdict.stat().st_ino == made

    for path in tmp_path.glob("nybble/*"):
        path.write_bytes(path.read_bytes() + b"damage")
    check(nybble, env, ["diag"])
    assert verdict.read_bytes() == passed


def test_a_device_that_failed_its_self_check_is_refused(nybble, lavapipe, tmp_path):
    env = lavapipe | {"XDG_CACHE_HOME": tmp_path}
    check(nybble, env, ["diag"])
    (verdict,) = tmp_path.glob("nybble/*.check")
    failed = verdict.read_bytes().partition(b"\n")[2] + b"its self-check got a wrong cos"
    checksum = reduce(lambda total, byte: (total ^ byte) * 0x01000193 % 2**32, failed, 0x811C9DC5)
    verdict.write_bytes(b"%08x\n" % checksum + failed)
    assert "cannot be used: its self-check got a wrong cos" in nybble.fails("check", "--device", "vulkan", env=env)


@pytest.mark.plugin
def test_the_plugin_offers_software_only_by_name(llama_cpp, plugin, lavapipe):
    env = lavapipe | {"GGML_BACKEND_PATH": plugin}
    assert "llvmpipe" not in llama_cpp("llama-bench")("--list-devices", env=env)
    assert "Nybble0: llvmpipe" in llama_cpp("llama-bench")("--list-devices", env=env | {"NYBBLE_DEVICE": "vulkan"})


def test_memory_past_the_limit_is_an_error(nybble, lavapipe):
    flags = ["--synthetic", "llama-1b:Q4_K_M", "--device", "vulkan", "--gpu-memory", "12M"]
    assert "vulkan:0 has only 12.0 MiB free" in nybble.fails("bench", *flags, env=lavapipe)


def test_the_plain_shaders_translate_to_metal(lavapipe, tmp_path):
    names = re.findall(r'#include "(\w+)\.inc"', (GENERATED / "shaders.inc").read_text())
    plain = [name for name in names if not name.endswith(NEEDS_OPTIONAL_FEATURES)]
    assert "many_tokens" in plain
    for name in plain:
        words = re.findall(r"0x[0-9a-f]{8}", (GENERATED / f"{name}.inc").read_text())
        np.array([int(word, 16) for word in words], "<u4").tofile(tmp_path / "shader.spv")
        command = ["spirv-cross", "--msl", "--msl-version", "30000", tmp_path / "shader.spv"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert "kernel void main0" in result.stdout, f"{name}: {result.stderr}"
