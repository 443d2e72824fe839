"""Fixtures for the tests that drive the nybble program."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MODEL_FILES = ["*.json", "model.safetensors", "merges.txt", "tokenizer.model", "chat_template.jinja"]
TOKENS = np.random.default_rng(0).integers(0, 256, 150).tolist()
# Everything in F32, on whichever device is best.
EXACT = ["--quantize", "F32", "--cache-type", "f32"]

# A run in the background ignores Ctrl-C, and the programs that it starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Program:
    """Runs a program. Arguments may be paths or numbers; `env` adds variables, and None removes one."""

    def __init__(self, path):
        self.path = Path(path)

    def start(self, *arguments, env=None, **options):
        variables = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.path, *map(str, arguments)], env=variables, **{**streams, **options})

    def run(self, *arguments, stdin="", timeout=300, **options):
        """The finished process, whatever its status. Its output must be UTF-8, and keeps its line ends."""
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(stdin.encode(), timeout)
            finally:
                process.kill()
        text = (stdout or b"").decode(), (stderr or b"").decode(errors="replace")
        return subprocess.CompletedProcess(process.args, process.returncode, *text)

    def __call__(self, *arguments, **options):
        """The standard output of a run that must succeed."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def fails(self, *arguments, status=1, **options):
        """The one-line message of a run that must fail. Notes may come before it."""
        result = self.run(*arguments, **options)
        assert result.returncode == status, result.stderr
        message = result.stderr.splitlines()[-1]
        assert message.startswith("nybble: "), result.stderr
        return message


@pytest.fixture(scope="session")
def nybble():
    path = Path(os.environ.get("NYBBLE", ROOT / "build/bin/nybble")).resolve()
    assert path.is_file(), f"{path} is missing: run 'make build'"
    return Program(path)


@pytest.fixture
def logits(nybble, tmp_path):
    def compute(model, *flags, tokens=TOKENS):
        nybble("logits", "-m", model, "--tokens", ",".join(map(str, tokens)), "--out", tmp_path / "logits.npy", *flags)
        return np.load(tmp_path / "logits.npy")

    return compute


@pytest.fixture(scope="session")
def plugin():
    path = ROOT / "build/lib/libggml-nybble.so"
    assert path.is_file(), f"{path} is missing: run 'make plugin'"
    return path


@pytest.fixture(scope="session")
def lavapipe(nybble, tmp_path_factory):
    """The variables that make Mesa's software renderer the only Vulkan device, under the validation layers."""
    prefix = ROOT / "build/lavapipe"
    assert prefix.is_dir(), f"{prefix} is missing: run 'make setup-test'"
    assert (nybble.path.parents[1] / "lib/libnybble-vulkan.so").is_file(), "the Vulkan device was not built"
    # These alone, or the prefix's other libraries would hide the system's.
    folder = tmp_path_factory.mktemp("lavapipe")
    for name in ("libvulkan.so.1", "libVkLayer_khronos_validation.so", "libstdc++.so.6", "libgcc_s.so.1"):
        (folder / name).symlink_to(prefix / "lib" / name)
    return {
        "LD_LIBRARY_PATH": folder,
        "VK_DRIVER_FILES": next(prefix.glob("share/vulkan/icd.d/lvp_icd.*.json")),
        "VK_LAYER_PATH": prefix / "share/vulkan/explicit_layer.d",
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_VALIDATE_SYNC": 1,
        "XDG_CACHE_HOME": folder,
        "MESA_SHADER_CACHE_DIR": ROOT / "build/cache/mesa",
        "NYBBLE_VULKAN_DISABLE": None,
    }


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test files that may lie beside the repository."""
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public test files are not here")
    return folder


@pytest.fixture(scope="session")
def hub_model():
    """A function from a Hugging Face id to the folder of that model, which is downloaded once."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    def download(name, files=MODEL_FILES):
        try:
            return Path(snapshot_download(name, allow_patterns=files, ignore_patterns="*/*"))
        except LocalEntryNotFoundError:
            pytest.skip(f"{name} is not cached, and Hugging Face cannot be reached")

    return download


@pytest.fixture(scope="session")
def smollm(hub_model):
    """The folder of the small chat model that `make run` uses."""
    return hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def llama_cpp_source():
    """A checkout of llama.cpp, for its converter, vocabularies and templates."""
    if "LLAMA_CPP_SOURCE" not in os.environ:
        pytest.skip("LLAMA_CPP_SOURCE does not name a checkout of llama.cpp")
    return Path(os.environ["LLAMA_CPP_SOURCE"])


def convert_with_llama_cpp(source, *folders):
    """Writes FOLDER.gguf for each. It runs apart, since it needs the checkout's own gguf package."""
    Program(sys.executable)("-B", Path(__file__).with_name("convert_with_llama_cpp.py"), source, *folders, timeout=900)


@pytest.fixture(scope="session")
def llama_cpp():
    """A function from the name of one of llama.cpp's programs to that Program."""

    def find(name):
        path = shutil.which(name, path=os.environ.get("LLAMA_CPP_BIN"))
        if path is None:
            pytest.skip(f"{name} is in neither LLAMA_CPP_BIN nor PATH")
        return Program(path)

    return find
