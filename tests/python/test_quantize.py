"""Decoding and `nybble quantize`, against the gguf package and llama.cpp."""

import json
import resource
import signal
import struct
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from float64_model import relative_error
from ggml_library import FORMATS, Ggml
from gguf_files import write_gguf

NOT_IN_THE_PACKAGE = ["Q1_0", "Q2_0"]
IN_THE_PACKAGE = [name for name in FORMATS if name not in NOT_IN_THE_PACKAGE]
MIXES = (
    "Q8_0 Q6_K Q5_K_M Q5_K_S Q5_1 Q5_0 Q4_K_M Q4_K_S Q4_1 Q4_0 IQ4_NL IQ4_XS MXFP4_MOE Q3_K_L Q3_K_M Q3_K_S IQ3_M "
    "IQ3_S IQ3_XS IQ3_XXS Q2_K Q2_K_S IQ2_M IQ2_S IQ2_XS IQ2_XXS TQ2_0 TQ1_0 IQ1_M IQ1_S Q1_0 F16 BF16"
)
MATRIX = "blk.0.ffn_up.weight"
WEIGHTS = np.random.default_rng(0).normal(0, 0.02, (19, 512)).astype(np.float32)


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


@pytest.fixture
def decoded(nybble, tmp_path):
    def decode(path):
        nybble("inspect", path, "--tensor", MATRIX, "--out", tmp_path / "decoded.npy")
        return np.load(tmp_path / "decoded.npy")

    return decode


@pytest.fixture
def quantize(nybble, tmp_path):
    """The path of a file in which `weights` are quantized."""

    def write(weights, name, *flags):
        source = write_gguf(tmp_path / "in.gguf", {MATRIX: weights})
        nybble("quantize", source, tmp_path / "out.gguf", name, "--pure", *flags)
        return tmp_path / "out.gguf"

    return write


def write_importance(path, sums):
    arrays = {f"{name}.in_sum2": values.astype(np.float32) for name, values in sums.items()}
    arrays |= {f"{name}.counts": np.ones(np.atleast_2d(values).shape[0], np.float32) for name, values in sums.items()}

    def fill(writer):
        writer.add_array("imatrix.datasets", ["text"])
        writer.add_uint32("imatrix.chunk_count", 1)
        writer.add_uint32("imatrix.chunk_size", 1)

    return write_gguf(path, arrays, fill)


def write_random_blocks(path, name):
    """Any bytes are blocks, though some have a scale that is infinite or NaN."""
    number, block_size, block_bytes = FORMATS[name]
    blocks = np.random.default_rng(number).integers(0, 256, (512, block_bytes), np.uint8)

    def fill(writer):
        writer.add_tensor(MATRIX, blocks.view(np.int8), (len(blocks), block_size), number)

    return blocks, write_gguf(path, {}, fill)


@pytest.mark.parametrize("name", IN_THE_PACKAGE)
def test_decoding_equals_the_gguf_package(decoded, tmp_path, name):
    blocks, path = write_random_blocks(tmp_path / "m.gguf", name)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType[name])
    finite = np.isfinite(expected).all(-1)
    assert finite.mean() > 0.8
    np.testing.assert_array_equal(decoded(path)[finite], expected[finite])


@pytest.mark.full
@pytest.mark.parametrize("name", NOT_IN_THE_PACKAGE)
def test_decoding_equals_ggml(decoded, llama_cpp, tmp_path, name):
    programs = llama_cpp("llama-quantize").path.parent
    ggml = Ggml(next(path for folder in (".", "../lib") for path in (programs / folder).glob("libggml-base.so")))
    if not ggml.knows(name):
        pytest.skip(f"this llama.cpp is older than {name}")
    blocks, path = write_random_blocks(tmp_path / "m.gguf", name)
    np.testing.assert_array_equal(decoded(path).ravel(), ggml.decode(name, blocks))


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_errs_about_as_little_as_its_bits_allow(quantize, decoded, name):
    """No code of b bits a weight can leave less than 2^-b of a normal distribution."""
    _, block_size, block_bytes = FORMATS[name]
    least = 2 ** (-8 * block_bytes / block_size)
    assert least < relative_error(decoded(quantize(WEIGHTS, name)), WEIGHTS) < 2.5 * least


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4", "F16", "BF16"])
def test_no_more_error_than_the_gguf_package(quantize, name):
    kind = gguf.GGMLQuantizationType[name]
    ours = gguf.dequantize(tensors_of(quantize(WEIGHTS, name))[MATRIX].data, kind)
    assert relative_error(ours, WEIGHTS) <= relative_error(gguf.dequantize(gguf.quantize(WEIGHTS, kind), kind), WEIGHTS)


@pytest.mark.parametrize("name", ["TQ1_0", "TQ2_0", "Q2_0"])
def test_ternary_weights_are_kept_exactly(quantize, decoded, name):
    weights = np.sign(WEIGHTS) * (abs(WEIGHTS) > 0.01) / 64
    np.testing.assert_array_equal(decoded(quantize(weights, name)), weights)


@pytest.mark.parametrize("name", FORMATS)
def test_importance_moves_the_error_to_where_it_matters_less(quantize, decoded, tmp_path, name):
    sums = np.random.default_rng(1).lognormal(0, 2, 512)
    flags = ["--imatrix", write_importance(tmp_path / "imatrix.gguf", {MATRIX: sums})]
    plain, guided = (np.sum(sums * (decoded(quantize(WEIGHTS, name, *more)) - WEIGHTS) ** 2) for more in ([], flags))
    assert guided < plain


@pytest.mark.parametrize("name", FORMATS)
def test_zeros_tiny_weights_and_zero_importance_stay_finite(quantize, decoded, tmp_path, name):
    weights = np.stack([WEIGHTS[0] * 0, np.full(512, 1e-12), WEIGHTS[0] * 1e-38, WEIGHTS[0]]).astype(np.float32)
    importance = write_importance(tmp_path / "imatrix.gguf", {MATRIX: np.zeros(512)})
    for flags in ([], ["--imatrix", importance]):
        result = decoded(quantize(weights, name, *flags))
        assert abs(result[:3]).max() < 1e-6
        assert relative_error(result[3], weights[3]) < 0.7


@pytest.mark.parametrize(("name", "weight"), [("Q4_K", np.nan), ("IQ2_S", np.inf), ("Q8_0", 1e9), ("F16", 1e5)])
def test_a_weight_that_cannot_be_held_is_an_error_naming_the_tensor(nybble, tmp_path, name, weight):
    weights = WEIGHTS.copy()
    weights[11, 300] = weight
    source = write_gguf(tmp_path / "in.gguf", {MATRIX: weights})
    assert MATRIX in nybble.fails("quantize", source, tmp_path / "out.gguf", name)
    assert list(tmp_path.iterdir()) == [source]


def test_both_forms_of_importance_file_agree_and_each_expert_has_its_own(quantize, decoded, tmp_path):
    sums = np.random.default_rng(1).lognormal(0, 2, (2, 512)).astype(np.float32)
    experts = np.stack([WEIGHTS, WEIGHTS])
    entry = struct.pack("<I", len(MATRIX)) + MATRIX.encode() + struct.pack("<II", 1, sums.size) + sums.tobytes()
    (tmp_path / "old.dat").write_bytes(struct.pack("<I", 1) + entry)
    together = decoded(quantize(experts, "Q4_K", "--imatrix", tmp_path / "old.dat"))
    for expert, its_sums in zip(together, sums, strict=True):
        importance = write_importance(tmp_path / "new.gguf", {MATRIX: its_sums})
        np.testing.assert_array_equal(expert, decoded(quantize(WEIGHTS, "Q4_K", "--imatrix", importance)))


@pytest.mark.parametrize(
    ("sums", "named"),
    [
        ({"other": np.ones(512)}, "another model"),
        ({MATRIX: np.ones(256)}, "256"),
        ({MATRIX: -np.ones(512)}, "negative"),
    ],
)
def test_a_wrong_importance_file_is_refused(nybble, tmp_path, sums, named):
    source, importance = (
        write_gguf(tmp_path / "in.gguf", {MATRIX: WEIGHTS}),
        write_importance(tmp_path / "i.gguf", sums),
    )
    message = nybble.fails("quantize", source, tmp_path / "out.gguf", "Q4_K", "--imatrix", importance)
    assert "i.gguf" in message and named in message


def test_rows_that_are_not_whole_blocks_get_a_larger_format_and_a_note(nybble, tmp_path):
    source = write_gguf(tmp_path / "in.gguf", {MATRIX: WEIGHTS[:, :96].copy(), "odd.weight": WEIGHTS[:, :45].copy()})
    assert "not whole blocks" in nybble.run("quantize", source, tmp_path / "out.gguf", "Q4_K", "--pure").stderr
    assert [tensor.tensor_type.name for tensor in tensors_of(tmp_path / "out.gguf").values()] == ["Q5_0", "F16"]


@pytest.fixture(scope="module")
def tiny(nybble, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "f16.gguf"
    nybble("bench", "--synthetic", "llama-tiny:F16", "--save", path, "-p", 0, "-n", 0)
    return path


def test_all_but_the_matrices_is_carried_across_whatever_the_threads(nybble, tiny, tmp_path):
    for threads in (1, 3):
        nybble("quantize", tiny, tmp_path / f"{threads}.gguf", "q4_k_m", "-t", threads)
    assert (tmp_path / "1.gguf").read_bytes() == (tmp_path / "3.gguf").read_bytes()
    before, after = (json.loads(nybble("inspect", path, "--json"))["metadata"] for path in (tiny, tmp_path / "1.gguf"))
    assert after == before | {"general.file_type": gguf.LlamaFileType.MOSTLY_Q4_K_M}
    assert "tokenizer.chat_template" in after
    norms = (tensors_of(path)["output_norm.weight"].data for path in (tiny, tmp_path / "1.gguf"))
    np.testing.assert_array_equal(*norms, strict=True)


def test_a_folder_keeps_its_tokenizer_and_template(nybble, smollm, tmp_path):
    nybble("quantize", smollm, tmp_path / "m.gguf", "Q8_0")
    flags = ["--chat", "-p", "Grüße, 123 🦙"]
    assert nybble("tokenize", "-m", tmp_path / "m.gguf", *flags) == nybble("tokenize", "-m", smollm, *flags)
    assert "Paris" in nybble(
        "run", "-m", tmp_path / "m.gguf", "--temp", 0, "-n", 16, "-p", "What is the capital of France?"
    )


def test_the_input_is_never_the_output(nybble, tiny, tmp_path):
    before = tiny.read_bytes()
    (tmp_path / "link.gguf").symlink_to(tiny)
    for output in (tiny, tmp_path / "link.gguf"):
        assert "this is the input" in nybble.fails("quantize", tiny, output, "Q4_0")
    assert tiny.read_bytes() == before


def test_a_full_disk_leaves_the_older_file(nybble, tiny, tmp_path):
    (tmp_path / "out.gguf").write_text("older")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "out.gguf" in nybble.fails("quantize", tiny, tmp_path / "out.gguf", "Q8_0", preexec_fn=limit_file_size)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_older_file(nybble, smollm, tmp_path, stop):
    (tmp_path / "out.gguf").write_text("older")
    with nybble.start("quantize", smollm, tmp_path / "out.gguf", "IQ2_S", "-t", 1) as process:
        while process.poll() is None and bytes_written(process) < 3e6:
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode == -stop
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


def bytes_written(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().partition("wchar:")[2].split()[0])


@pytest.fixture(scope="module")
def deep(tiny, tmp_path_factory):
    """A model with enough layers for the mixes to tell them apart, and its importance matrix."""
    folder, reader = tmp_path_factory.mktemp("deep"), gguf.GGUFReader(tiny)
    layers, random = 16, np.random.default_rng(2)
    shapes = {"attn_q": (256, 256), "attn_k": (64, 256), "attn_v": (64, 256), "attn_output": (256, 256)}
    shapes |= {"ffn_gate": (256, 256), "ffn_up": (256, 256), "ffn_down": (256, 256)}
    arrays = {tensor.name: tensor.data for tensor in reader.tensors if not tensor.name.startswith("blk.")}
    for layer in range(layers):
        arrays |= {f"blk.{layer}.{name}_norm.weight": np.ones(256, np.float32) for name in ("attn", "ffn")}
        arrays |= {f"blk.{layer}.{name}.weight": np.zeros(shape, np.float16) for name, shape in shapes.items()}

    def fill(writer):
        changes = {"block_count": layers, "feed_forward_length": 256, "attention.head_count_kv": 1}
        for key, field in reader.fields.items():
            if key.startswith(("llama.", "tokenizer.")):
                writer.add_key_value(key, changes.get(key.removeprefix("llama."), field.contents()), *field.types)

    sums = {name: random.lognormal(0, 1, 256) for name, array in arrays.items() if array.ndim == 2}
    return write_gguf(folder / "f16.gguf", arrays, fill, "llama"), write_importance(folder / "imatrix.gguf", sums)


@pytest.mark.full
@pytest.mark.parametrize("mix", MIXES.split())
def test_each_mix_chooses_the_formats_that_llama_cpp_does(nybble, llama_cpp, deep, tmp_path, mix):
    model, importance = deep
    nybble("quantize", model, tmp_path / "ours.gguf", mix, "--imatrix", importance)
    llama_cpp("llama-quantize")("--imatrix", importance, model, tmp_path / "theirs.gguf", mix)
    ours, theirs = (json.loads(nybble("inspect", tmp_path / f"{name}.gguf", "--json")) for name in ("ours", "theirs"))
    assert ours["metadata"]["general.file_type"] == theirs["metadata"]["general.file_type"]
    assert {t["name"]: t["type"] for t in ours["tensors"]} == {t["name"]: t["type"] for t in theirs["tensors"]}


@pytest.mark.full
@pytest.mark.parametrize("name", IN_THE_PACKAGE)
def test_llama_cpp_computes_with_each_format_as_we_do(nybble, llama_cpp, tiny, tmp_path, pytestconfig, name):
    nybble("quantize", tiny, tmp_path / "m.gguf", name, "--pure")
    flags = ["-m", tmp_path / "m.gguf", "-f", pytestconfig.rootpath / "LICENSE", "-c", 64, "--chunks", 4]
    result = llama_cpp("llama-perplexity").run(*flags, "--check-tensors", "--no-warmup")
    assert result.returncode == 0, result.stderr
    theirs = float((result.stdout + result.stderr).partition("Final estimate: PPL = ")[2].split()[0])
    assert json.loads(nybble("perplexity", *flags, "--json"))["perplexity"] == pytest.approx(theirs, rel=2e-2)
