"""The CPU device on each instruction set that this processor has. `make test` checks the best one by itself."""

import numpy as np
import pytest

TOKENS = ",".join(str(i * 37 % 512) for i in range(100))
MODELS = ["llama-tiny:Q4_K_M", "llama-tiny:Q5_0", "llama-tiny:BF16", "qwen3-moe-tiny:Q4_K_M"]


def require_isa(nybble, isa):
    result = nybble.run("bench", "--device", "cpu", "--synthetic", "llama-tiny:F32", "-p", 0, "-n", 0, env=force(isa))
    if "this processor does not run" in result.stderr:
        pytest.skip(f"this processor lacks {isa}")


def force(isa):
    return {"NYBBLE_CPU": isa}


@pytest.mark.parametrize("isa", [pytest.param("baseline", marks=pytest.mark.full), "avx2"])
def test_check_passes(nybble, isa):
    require_isa(nybble, isa)
    assert nybble("check", "--device", "cpu", env=force(isa)).endswith(" passed, 0 failed, 0 unsupported\n")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512", "amx", "neon-dot"])
def test_logits_depend_on_neither_threads_nor_steps(nybble, tmp_path, isa, model):
    require_isa(nybble, isa)

    def logits(threads, step):
        flags = ["--device", "cpu", "--synthetic", model, "-t", threads, "--step", step]
        nybble("logits", *flags, "--tokens", TOKENS, "--out", tmp_path / "logits.npy", env=force(isa))
        return np.load(tmp_path / "logits.npy")

    whole = logits(1, 100)
    assert np.isfinite(whole).all()
    for threads, step in [(2, 1), (3, 3), (7, 13), (2, 45)]:
        assert logits(threads, step).tobytes() == whole.tobytes()
