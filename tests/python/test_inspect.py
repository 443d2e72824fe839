"""`nybble inspect` on files that the gguf and safetensors packages wrote."""

import json
import resource

import gguf
import numpy as np
import pytest
import safetensors.numpy
from gguf_files import write_gguf

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "vector": RANDOM.normal(size=7).astype(np.float32),
    "matrix": RANDOM.normal(size=(3, 5)).astype(np.float16),
    "four": RANDOM.normal(size=(2, 3, 4, 5)),
    "long": RANDOM.normal(size=(70, 1001)).astype(np.float32),
    **{f"int{bits}": RANDOM.integers(-100, 100, (2, 3)).astype(f"int{bits}") for bits in (8, 16, 32, 64)},
}


def describe(nybble, path):
    return json.loads(nybble("inspect", path, "--json"), parse_constant=pytest.fail)


def assert_holds(nybble, path, arrays, out):
    assert {
        tensor["name"]: (tuple(tensor["shape"]), tensor["bytes"]) for tensor in describe(nybble, path)["tensors"]
    } == {name: (array.shape, array.nbytes) for name, array in arrays.items()}
    for name, array in arrays.items():
        nybble("inspect", path, "--tensor", name, "--out", out)
        np.testing.assert_array_equal(np.load(out), array.astype(np.float32), strict=True)


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_gguf_tensors(nybble, tmp_path, alignment):
    path = write_gguf(tmp_path / "m.gguf", ARRAYS, lambda writer: writer.add_custom_alignment(alignment))
    assert_holds(nybble, path, ARRAYS, tmp_path / "t.npy")


def test_split_gguf(nybble, tmp_path):
    write_gguf(tmp_path / "m.gguf", ARRAYS, split_max_tensors=3, small_first_shard=True)
    first = tmp_path / "m-00001-of-00004.gguf"
    assert_holds(nybble, first, ARRAYS, tmp_path / "t.npy")
    (tmp_path / "m-00003-of-00004.gguf").unlink()
    assert "m-00003-of-00004.gguf: this shard is missing" in nybble.fails("inspect", first)


def test_every_type_of_metadata(nybble, tmp_path):
    values = {
        **{f"uint{bits}": 2**bits - 1 for bits in (8, 16, 32, 64)},
        **{f"int{bits}": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)},
        "float32": float(np.float32(1e-5)),
        "float64": 1 / 3,
        "bool": True,
        "string": 'é "\\\n\0 🙂',
        "array": [["a", "b"], ["c"]],
    }

    def fill(writer):
        for kind, value in values.items():
            getattr(writer, f"add_{kind}")(kind, value)

    path = write_gguf(tmp_path / "m.gguf", ARRAYS, fill)
    assert describe(nybble, path)["metadata"] == {"general.architecture": "test", **values}


def test_output_is_valid_whatever_the_bytes(nybble, tmp_path):
    def fill(writer):
        writer.add_string("KEY!", "VALUE!")
        writer.add_array("numbers", [float("nan"), float("inf"), 1.5])

    path = write_gguf(tmp_path / "m.gguf", {"NAME!": ARRAYS["vector"]}, fill)
    data = path.read_bytes().replace(b"KEY!", b'\xff"\n\\').replace(b"VALUE!", b"\x1b[2J\xe2\x82")
    path.write_bytes(data.replace(b"NAME!", b"\xc2\x9b\r\0\x80"))
    description = describe(nybble, path)
    assert description["metadata"]['\ufffd"\n\\'] == "\x1b[2J\ufffd"
    assert description["metadata"]["numbers"] == [None, None, 1.5]
    assert description["tensors"][0]["name"] == "\x9b\r\0\ufffd"
    assert nybble("inspect", path).replace("\n", "").isprintable()


def test_a_real_vocabulary(nybble, shared_data):
    path = shared_data / "tokenizers/ggml-vocab-bert-bge.gguf"
    fields = gguf.GGUFReader(path).fields
    expected = {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}
    assert describe(nybble, path)["metadata"] == expected


def test_big_endian_is_refused_by_name(nybble, tmp_path):
    assert "big-endian" in nybble.fails(
        "inspect", write_gguf(tmp_path / "m.gguf", arrays={}, endianess=gguf.GGUFEndian.BIG)
    )


def test_safetensors_whole_and_sharded(nybble, tmp_path):
    arrays = {**ARRAYS, "scalar": np.array(2.5, np.float32), "empty": np.zeros((2, 0), np.float32)}
    safetensors.numpy.save_file(arrays, tmp_path / "one.SafeTensors", metadata={"format": "np"})
    assert_holds(nybble, tmp_path / "one.SafeTensors", arrays, tmp_path / "t.npy")

    shards = {name: f"part-{index % 3}.safetensors" for index, name in enumerate(arrays)}
    for shard in set(shards.values()):
        safetensors.numpy.save_file({name: arrays[name] for name in arrays if shards[name] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_holds(nybble, tmp_path, arrays, tmp_path / "t.npy")


def test_a_failed_save_harms_nothing(nybble, tmp_path):
    path = write_gguf(tmp_path / "m.gguf", ARRAYS)
    before = path.read_bytes()
    assert "this is the input" in nybble.fails("inspect", path, "--tensor", "vector", "--out", path)
    assert "'other'" in nybble.fails("inspect", path, "--tensor", "other", "--out", tmp_path / "t.npy")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    message = nybble.fails("inspect", path, "--tensor", "long", "--out", tmp_path / "t.npy", preexec_fn=limit_file_size)
    assert "t.npy: cannot write it" in message
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
