"""Unmodified llama.cpp on the plug-in, against the same llama.cpp on its own."""

import json
import os
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from accuracy import MOST_RATIO
from conftest import ROOT, Program
from float64_model import Float64Model, relative_error
from gguf import GGUFReader

pytestmark = pytest.mark.plugin
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n    if n < 2:\n",
    "The lighthouse keeper climbed the stairs at dusk, as he had every evening for 31 years, and lit the lamp. " * 3,
]
# In nats, for F16 weights. With block formats each side is about 0.1 from the exact values, and at times a whole nat,
# since it rounds activations to 8 bits. So those are held to float64 instead of to each other.
NEAR = 0.03
# A cache of 8 bits against one of 16.
NEAR_WITH_BLOCKS = 0.2
# ggml's cases that have no size of 512 or more. The others take hours on two cores.
SMALL_CASES = r"^(?!.*[=,\[](51[2-9]|5[2-9]\d|[6-9]\d\d|\d{4}))"


@pytest.fixture(scope="module")
def model(nybble, smollm, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "f16.gguf"
    nybble("quantize", smollm, path, "F16")
    return path


@pytest.fixture(scope="module", params=["Q8_0", "Q4_K_M"])
def quantized(request, llama_cpp, model):
    path = model.with_stem(request.param)
    llama_cpp("llama-quantize")(model, path, request.param)
    return path


class Server:
    def __init__(self, port, log):
        self.port, self.log = port, log

    def ask(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.port}{route}", data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=300) as response:
            return json.load(response)

    def complete(self, prompt, **options):
        return self.ask("/completion", {"prompt": prompt, "n_predict": 12, "temperature": 0, "n_probs": 5, **options})


@pytest.fixture(scope="module")
def serve(llama_cpp, plugin, model, tmp_path_factory):
    @contextmanager
    def start(device, *flags, model=model, env=None):
        folder = tmp_path_factory.mktemp("server")
        with socket.create_server(("127.0.0.1", 0)) as unused:
            server = Server(unused.getsockname()[1], folder / "log")
        flags += ("-m", model, "--port", server.port, "--device", device, "--slot-save-path", folder, "-c", 1536)
        variables = {"GGML_BACKEND_PATH": None if device == "none" else plugin, "NYBBLE_SHOW_PLANS": 1} | (env or {})
        with (
            server.log.open("w") as log,
            llama_cpp("llama-server").start(
                *flags, "-v", "--no-warmup", env=variables, stdout=log, stderr=log
            ) as process,
        ):
            try:
                wait_until_ready(server, process)
                yield server
            finally:
                process.kill()

    return start


def wait_until_ready(server, process):
    for _ in range(1200):
        assert process.poll() is None, server.log.read_text()[-2000:]
        try:
            server.ask("/health")
            return
        except OSError:
            time.sleep(0.1)
    pytest.fail("llama-server did not start")


@pytest.fixture(scope="module")
def expected(serve):
    with serve("none", "-t", 1) as server:
        return [server.complete(prompt) for prompt in PROMPTS]


def assert_same_up_to_a_near_tie(actual, expected, near):
    for ours, theirs in zip(actual["completion_probabilities"], expected["completion_probabilities"], strict=True):
        choices = {choice["id"]: choice["logprob"] for choice in theirs["top_logprobs"]}
        assert choices[ours["id"]] == pytest.approx(ours["logprob"], abs=near)
        if ours["id"] != theirs["id"]:
            assert theirs["logprob"] - choices[ours["id"]] < near
            return


@pytest.mark.parametrize("flags", ["-fa on", "-fa on -kvu", "-fa off", "-fa on -ctk q8_0 -ctv q8_0"])
def test_several_slots_at_once_give_the_hosts_own_results(serve, expected, flags):
    with serve("Nybble0", "-np", 3, "-ub", 32, *flags.split()) as server, ThreadPoolExecutor() as pool:
        for actual, reference in zip(pool.map(server.complete, PROMPTS), expected, strict=True):
            assert_same_up_to_a_near_tie(actual, reference, NEAR_WITH_BLOCKS if "q8_0" in flags else NEAR)
    # One piece is the host's look-up of the embeddings, and the other is ours.
    assert set(re.findall(r"graph splits = (.*)", server.log.read_text())) == {"2"}


def test_llama_3s_frequency_factors_stay_on_the_plug_in(nybble, smollm, serve, tmp_path):
    for file in smollm.iterdir():
        (tmp_path / file.name).symlink_to(file)
    config = json.loads((smollm / "config.json").read_text())
    config["rope_scaling"] = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 256}
    config["rope_scaling"] |= {"low_freq_factor": 1, "high_freq_factor": 4}
    (tmp_path / "config.json").unlink()
    (tmp_path / "config.json").write_text(json.dumps(config))
    nybble("quantize", tmp_path, tmp_path / "scaled.gguf", "F16")
    assert "rope_freqs.weight" in [tensor.name for tensor in GGUFReader(tmp_path / "scaled.gguf").tensors]

    results = []
    for device in ("none", "Nybble0"):
        with serve(device, "-np", 1, "-t", 1, "-fa", "on", model=tmp_path / "scaled.gguf") as server:
            results.append(server.complete(PROMPTS[2], n_predict=3))
    assert_same_up_to_a_near_tie(results[1], results[0], NEAR)
    assert set(re.findall(r"graph splits = (.*)", server.log.read_text())) == {"2"}
    assert "rms_norm > linear+rope | " in server.log.read_text()


@pytest.mark.full
def test_vulkan_gives_the_hosts_own_results(serve, expected, lavapipe):
    with serve("Nybble0", "-np", 1, "-fa", "on", env=lavapipe | {"NYBBLE_DEVICE": "vulkan"}) as server:
        assert_same_up_to_a_near_tie(server.complete(PROMPTS[1]), expected[1], NEAR)
    log = server.log.read_text()
    assert "llvmpipe" in log and "Validation Error" not in log
    assert set(re.findall(r"graph splits = (.*)", log)) == {"2"}


def test_a_layer_is_five_steps_and_one_plan_serves_every_token(serve):
    with serve("Nybble0", "-np", 1, "-fa", "on") as server:
        server.complete(PROMPTS[0])
        before = server.log.read_text().count("nybble: compiled")
        server.complete(PROMPTS[0], cache_prompt=False)
    plans = server.log.read_text().split("nybble: compiled")[1:]
    assert len(plans) == before <= 4
    steps = re.findall(r"^\d+: (.*?) -> ", plans[-1], re.MULTILINE)
    assert sum(step.count("+set_rows") == 2 and step.startswith("rms_norm > ") for step in steps) == 30
    assert steps.count("rms_norm > linear+silu+gate") == 30
    assert len(steps) <= 5 * 30 + 12


def test_a_saved_slot_goes_on_where_it_left_off(serve):
    with serve("Nybble0", "-np", 2, "-ctk", "q8_0", "-ctv", "q8_0") as server:
        server.complete(PROMPTS[2], id_slot=0, n_predict=1)
        assert server.ask("/slots/0?action=save", {"filename": "state"})["n_saved"] > 50
        first = server.complete(PROMPTS[2], id_slot=0)
        server.complete(PROMPTS[1], id_slot=1)
        server.ask("/slots/1?action=restore", {"filename": "state"})
        second = server.complete(PROMPTS[2], id_slot=1)
    assert second["timings"]["prompt_n"] == 1
    assert second["completion_probabilities"] == first["completion_probabilities"]


def test_a_shifted_cache_gives_the_hosts_own_results(serve):
    def after_a_cut(device):
        with serve(device, "-np", 1, "-t", 1, "--cache-reuse", 8) as server:
            start, cut, rest = (server.ask("/tokenize", {"content": text})["tokens"] for text in PROMPTS)
            server.complete(start + cut + rest, n_predict=1)
            result = server.complete(start + rest, n_predict=3)
        assert result["timings"]["cache_n"] > 50
        return result

    assert_same_up_to_a_near_tie(after_a_cut("Nybble0"), after_a_cut("none"), NEAR)


def test_a_host_that_watches_the_graph_sees_the_inputs_of_products(llama_cpp, plugin, model, tmp_path):
    (tmp_path / "text").write_text(PROMPTS[2])

    def importance(device):
        flags = ["-m", model, "-f", tmp_path / "text", "-c", 32, "-b", 32, "--chunks", 1, "-t", 1, "--device", device]
        llama_cpp("llama-imatrix")(*flags, "-o", tmp_path / f"{device}.gguf", env={"GGML_BACKEND_PATH": plugin})
        return {tensor.name: tensor.data for tensor in GGUFReader(tmp_path / f"{device}.gguf").tensors}

    actual, expected = importance("Nybble0"), importance("none")
    assert len(expected) == 2 * 7 * 30
    assert max(relative_error(actual[name], values) for name, values in expected.items()) < 0.02


def saved_predictions(path):
    """From llama-perplexity's file of one chunk: the tokens, and log-probabilities after each of the second half."""
    length, vocabulary, _ = np.fromfile(path, np.int32, 3, offset=8)
    row = [("scale", "f4", (1,)), ("least", "f4", (1,)), ("codes", "u2", (vocabulary,))]
    rows = np.fromfile(path, row, offset=20 + 4 * length)
    return np.fromfile(path, np.int32, length, offset=20), rows["least"] + rows["scale"] * rows["codes"]


def test_block_formats_are_as_near_to_float64_as_on_the_host(llama_cpp, plugin, quantized, tmp_path):
    (tmp_path / "text").write_text("\n".join([*PROMPTS, (ROOT / "LICENSE").read_text()]) * 2)

    def predictions(device):
        # In steps of 32 or more, a host with BLAS decodes the weights to F32 instead.
        flags = ["-m", quantized, "-f", tmp_path / "text", "-c", 256, "-b", 256, "-ub", 16, "--chunks", 1, "-t", 1]
        flags += ["--device", device, "--save-all-logits", tmp_path / device]
        llama_cpp("llama-perplexity")(*flags, env={"GGML_BACKEND_PATH": plugin})
        return saved_predictions(tmp_path / device)

    (tokens, ours), (_, theirs) = predictions("Nybble0"), predictions("none")
    logits = Float64Model(quantized).logits(tokens)[len(tokens) // 2 : -1]
    exact = logits - np.logaddexp.reduce(logits, -1, keepdims=True)

    def error(actual):
        return np.sqrt((np.exp(exact) * (actual - exact) ** 2).sum(-1)).mean()

    assert error(ours) <= MOST_RATIO * error(theirs) < 0.2


def test_llama_cli_answers_from_block_formats(llama_cpp, plugin, quantized):
    flags = ["-m", quantized, "--device", "Nybble0", "-c", 512, "-n", 12, "--temp", 0, "--single-turn"]
    answer = llama_cpp("llama-cli")(*flags, "-p", "What is the capital of France?", env={"GGML_BACKEND_PATH": plugin})
    assert "The capital of France is Paris." in answer


@pytest.fixture(scope="module")
def backend_tests(plugin):
    """Runs ggml's test-backend-ops, from the newest pinned source, on the plug-in."""
    source, build = max((ROOT / "build/ggml").glob("[0-9]*")), ROOT / "build/cache/test-backend-ops"
    Program("cmake")("-S", source, "-B", build, "-G", "Ninja", "-DLLAMA_BUILD_COMMON=OFF", "-DLLAMA_BUILD_APP=OFF")
    Program("cmake")("--build", build, "--target", "ggml", timeout=None)
    # Its own target would build all of llama.cpp first, which it does not use.
    flags = ["-std=c++17", "-O1", f"-I{source}/ggml/include", f"-L{build}/bin", f"-Wl,-rpath,{build}/bin"]
    program = build / "bin/test-backend-ops"
    Program("c++")(source / "tests/test-backend-ops.cpp", "-o", program, *flags, "-lggml", "-lggml-base", timeout=None)
    # Its threads and ours would wait for each other's cores.
    variables = {"GGML_BACKEND_PATH": plugin, "OMP_THREAD_LIMIT": 1}
    return lambda *arguments: Program(program)(*arguments, "-b", "Nybble0", env=variables, timeout=None)


@pytest.mark.full
def test_most_of_ggmls_own_cases_are_supported(backend_tests):
    verdicts = re.findall(r"(NOT )?SUPPORTED", backend_tests("support"))
    assert verdicts.count("") >= 0.95 * len(verdicts) > 20_000


@pytest.mark.full
def test_ggmls_own_tests_pass(backend_tests):
    output = backend_tests("test", "-p", os.environ.get("GGML_CASES", SMALL_CASES))
    # It also ends well if the plug-in does not load, or supports nothing.
    passed, run = map(int, re.search(r"(\d+)/(\d+) tests passed", output).groups())
    assert passed == run > 10_000
