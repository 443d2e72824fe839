"""What a ggml program may do to the plug-in's buffers and graphs, against NumPy."""

import subprocess

import numpy as np
import pytest
from ggml_host import Ggml
from gguf import GGMLQuantizationType as Kind
from gguf.quants import dequantize, quantize

pytestmark = pytest.mark.plugin
ROWS, WIDTH, TOKENS = 70, 256, 3
WEIGHTS_USAGE = 1


@pytest.fixture(scope="module")
def ggml(llama_cpp, plugin):
    folder = llama_cpp("llama-server").path.parent
    ggml = Ggml(next(path for path in (folder / "libggml.so", folder.parent / "lib/libggml.so") if path.exists()))
    assert ggml.backend_load(bytes(plugin))
    return ggml


@pytest.fixture
def backend(ggml):
    backend = ggml.backend_init_by_name(b"Nybble0", None)
    yield backend
    ggml.backend_free(backend)


@pytest.fixture
def context(ggml):
    context = ggml.context()
    yield context
    ggml.free(context)


@pytest.fixture
def allocate(ggml, backend, context):
    """Gives every tensor so far memory of its own, or those of a graph the memory that ggml's allocator reuses."""
    allocator = ggml.gallocr_new(ggml.backend_get_default_buffer_type(backend))
    buffers = []

    def allocate(graph=None):
        if graph:
            assert ggml.gallocr_alloc_graph(allocator, graph)
            return None
        buffers.append(ggml.backend_alloc_ctx_tensors(context, backend))
        return buffers[-1]

    yield allocate
    ggml.gallocr_free(allocator)
    for buffer in buffers:
        ggml.backend_buffer_free(buffer)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_near(actual, expected):
    # Products with blocks round their input to 8 bits.
    assert np.linalg.norm(actual - expected.ravel()) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("kind", [Kind.Q4_0, Kind.Q8_0, Kind.F16], ids=lambda kind: kind.name)
@pytest.mark.parametrize("is_marked", [True, False], ids=["marked", "unmarked"])
def test_the_host_never_sees_that_a_weight_is_repacked(ggml, backend, context, allocate, kind, is_marked):
    blocks, inputs = quantize(normal(0, ROWS, WIDTH), kind), normal(1, TOKENS, WIDTH)
    row_bytes = blocks[0].nbytes
    weight = ggml.new_tensor_2d(context, kind, WIDTH, ROWS)
    buffer = allocate()
    if is_marked:
        ggml.backend_buffer_set_usage(buffer, WEIGHTS_USAGE)
    x = ggml.new_tensor_2d(context, Kind.F32, WIDTH, TOKENS)
    whole = ggml.mul_mat(context, weight, x)
    part = ggml.mul_mat(context, ggml.view_2d(context, weight, WIDTH, 9, row_bytes, 5 * row_bytes), x)
    allocate()
    ggml.write(weight, blocks)
    ggml.write(x, inputs)

    def check(*outputs):
        assert ggml.backend_graph_compute(backend, ggml.graph(context, *outputs)) == 0
        expected = inputs @ dequantize(blocks, kind).T
        for output in outputs:
            assert_near(ggml.read(output), expected if output == whole else expected[:, 5:14])

    check(whole)
    assert ggml.read(weight, np.uint8).tobytes() == blocks.tobytes()
    check(whole)
    blocks[3:40] = quantize(normal(2, 37, WIDTH), kind)
    ggml.write(weight, blocks[3:40], 3 * row_bytes)
    check(whole, part)
    check(whole)


def test_a_result_may_lie_where_a_dead_input_did(ggml, backend, context, allocate):
    """The two scalings and the transposing copy would be one pass, which would read what it had overwritten."""
    values = normal(0, 300, 300)
    x = ggml.new_tensor_2d(context, Kind.F32, 300, 300)
    ggml.set_input(x)
    y = ggml.scale(context, ggml.cont(context, ggml.transpose(context, x)), 2)
    y = ggml.cont(context, y)
    graph = ggml.graph(context, y)
    allocate(graph)
    assert ggml.get_data(y) == ggml.get_data(x)
    ggml.write(x, values)
    assert ggml.backend_graph_compute(backend, graph) == 0
    np.testing.assert_array_equal(ggml.read(y), 2 * values.T.ravel())


def test_a_write_in_place_changes_its_own_tensor_and_no_copy_of_it(ggml, backend, context, allocate):
    values = normal(0, 4, 8)
    x = ggml.new_tensor_2d(context, Kind.F32, 8, 4)
    doubled = ggml.scale(context, x, 2)
    copy = ggml.cont(context, doubled)
    middle = ggml.scale_inplace(context, ggml.view_2d(context, doubled, 8, 2, 32, 32), 10)
    total = ggml.add(context, doubled, copy)
    ggml.set_output(copy)
    graph = ggml.graph(context, copy, middle, total)
    allocate(graph)
    ggml.write(x, values)
    assert ggml.backend_graph_compute(backend, graph) == 0
    np.testing.assert_array_equal(ggml.read(copy), 2 * values.ravel())
    np.testing.assert_allclose(ggml.read(total), (values * [[4], [22], [22], [4]]).ravel(), rtol=1e-6)


def test_failures_are_statuses_and_messages(ggml, backend, context, allocate, capfd):
    values = normal(0, 4, 8)
    table = ggml.new_tensor_2d(context, Kind.F32, 8, 4)
    indices = ggml.new_tensor_2d(context, Kind.I32, 1, 1)
    rows = ggml.get_rows(context, table, indices)
    loss = ggml.cross_entropy_loss(context, table, table)
    allocate()
    ggml.write(table, values)

    assert not ggml.backend_alloc_buffer(backend, 1 << 50)
    assert "out of memory" in capfd.readouterr().err
    assert not ggml.backend_supports_op(backend, loss)
    assert ggml.backend_graph_compute(backend, ggml.graph(context, loss)) != 0
    assert "CROSS_ENTROPY_LOSS is not supported" in capfd.readouterr().err

    assert ggml.backend_graph_compute(backend, ggml.graph(context, ggml.scale(context, table, 2))) != 0
    assert "is not in a buffer of Nybble0" in capfd.readouterr().err

    graph = ggml.graph(context, rows)
    ggml.write(indices, np.int32([4]))
    # A GPU finds the bad index after the call has returned, so it is the next graph that fails.
    assert any(ggml.backend_graph_compute(backend, graph) != 0 for _ in range(2))
    assert "index 4 is outside 0 to 3" in capfd.readouterr().err
    ggml.write(indices, np.int32([3]))
    assert ggml.backend_graph_compute(backend, graph) == 0
    np.testing.assert_array_equal(ggml.read(rows), values[3])


@pytest.mark.parametrize("version", ["0.9.5", "0.99.0", "7.0.0", "unknown"])
def test_a_host_of_an_unknown_version_is_declined(llama_cpp, plugin, tmp_path, version):
    source = f'extern "C" const char* ggml_version() {{ return "{version}"; }}'
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "v.so"], input=source.encode(), check=True
    )
    variables = {"GGML_BACKEND_PATH": plugin, "LD_PRELOAD": tmp_path / "v.so"}
    result = llama_cpp("llama-bench").run("--list-devices", env=variables)
    assert result.returncode == 0
    assert "Nybble0" not in result.stdout
    assert f"this program has ggml {version}" in result.stderr
    assert "make plugin GGML=" in result.stderr


def test_only_the_two_entry_points_are_exported(plugin):
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--just-symbols", plugin], text=True)
    assert sorted(listed.split()) == ["ggml_backend_init", "ggml_backend_score"]
