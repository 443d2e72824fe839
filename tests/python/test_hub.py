"""Downloads, against a mock of the Hub and against huggingface_hub's view of the cache."""

import json
import os
import pty
import random
import threading
import time
from pathlib import Path

import huggingface_hub
import pytest
from mock_hub import REPOSITORY, MockHub

WEIGHTS = random.Random(0).randbytes(300_000)
COMPANIONS = {"config.json": b"{}", "tokenizer.json": b'{"a": 1}', "tokenizer_config.json": b'{"b": 2}'}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = MockHub()
    mock.files = {"m-Q4_K_M.gguf": WEIGHTS}
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", mock.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    yield mock
    mock.close()


@pytest.fixture
def fetch(nybble, hub):
    return lambda *arguments, tag="", **options: Path(nybble("fetch", REPOSITORY + tag, *arguments, **options).strip())


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_a_folder_gets_only_what_the_model_needs(hub, fetch):
    hub.files = {**COMPANIONS, "model.safetensors": WEIGHTS, "vocab.json": b"", "onnx/config.json": b"", "m.gguf": b""}
    assert names_in(fetch("--tokenizer-only")) == set(COMPANIONS)
    folder = fetch()
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {**COMPANIONS, "model.safetensors": WEIGHTS}


def test_sharded_safetensors(hub, fetch):
    index = json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}).encode()
    wanted = {**COMPANIONS, "model.safetensors.index.json": index, "1.safetensors": b"1", "2.safetensors": b"2"}
    hub.files = {**wanted, "consolidated.safetensors": b"3"}
    assert names_in(fetch()) == set(wanted)


@pytest.mark.parametrize(
    ("tag", "chosen"),
    [
        ("", ["m.q4_k_m.gguf"]),
        (":Q4_K", ["m-Q4_K.gguf"]),
        (":f16", ["m #1-F16.gguf"]),
        (":mmproj-F16.gguf", ["mmproj-F16.gguf"]),
        (":Q8_0", ["Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]),
    ],
)
def test_a_tag_chooses_among_gguf_files(hub, fetch, tag, chosen):
    names = ["m.q4_k_m.gguf", "m.q4_k_m-00001-of-00001.gguf", "m-Q4_K.gguf", "m #1-F16.gguf", "m-BF16.gguf"]
    names += ["mmproj-F16.gguf", "Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]
    hub.files = {name: name.encode() for name in names}
    path = fetch(tag=tag)
    assert path.read_text() == chosen[0]
    assert sorted(file.read_text() for file in path.parent.iterdir()) == chosen


def test_an_unknown_or_ambiguous_tag_lists_the_choices(nybble, hub):
    hub.files = {"a-Q8_0.gguf": b"a", "b-Q8_0.gguf": b"b"}
    for tag in ("", ":Q5_0", ":Q8_0"):
        assert "a-Q8_0.gguf, b-Q8_0.gguf" in nybble.fails("fetch", REPOSITORY + tag)


def test_a_cached_model_needs_no_request(nybble, hub, fetch):
    hub.files = {"only-Q8_0.gguf": WEIGHTS}
    assert "HF_HUB_OFFLINE" in nybble.fails("fetch", REPOSITORY, env={"HF_HUB_OFFLINE": "True"})
    assert not hub.requests
    path = fetch()
    hub.requests.clear()
    assert fetch() == fetch(tag=":q8_0") == fetch(env={"HF_HUB_OFFLINE": 1}) == path
    assert not hub.requests


def test_huggingface_hub_reads_our_cache(hub, fetch, tmp_path):
    cache = tmp_path / "elsewhere"
    path = fetch(env={"HF_HUB_CACHE": cache})
    assert huggingface_hub.hf_hub_download(REPOSITORY, path.name, cache_dir=cache, local_files_only=True) == str(path)
    scan = huggingface_hub.scan_cache_dir(cache)
    assert (scan.warnings, scan.size_on_disk) == ([], len(WEIGHTS))


def test_we_read_and_complete_the_cache_of_huggingface_hub(hub, fetch, tmp_path):
    def download(name):
        path = huggingface_hub.hf_hub_download(
            REPOSITORY, name, cache_dir=tmp_path / "hub", endpoint=hub.url, token=False
        )
        hub.requests.clear()
        return Path(path)

    hub.files |= {**COMPANIONS, "model.safetensors": b"weights"}
    assert download("m-Q4_K_M.gguf") == fetch(tag=":Q4_K_M")
    assert not hub.requests
    download("config.json")
    download("model.safetensors")
    assert names_in(fetch()) == set(hub.files)
    assert not hub.downloads()


def test_a_new_commit_reuses_unchanged_files(hub, fetch):
    fetch()
    hub.commit = "d" * 40
    hub.files["m-Q8_0.gguf"] = b"new"
    assert fetch(tag=":Q8_0").parent.name == hub.commit
    assert fetch().read_bytes() == WEIGHTS
    assert len(hub.downloads()) == 2


def test_the_token_reaches_the_hub_and_not_its_storage(nybble, hub, fetch, tmp_path):
    hub.token = "made-up"
    hub.files = {**COMPANIONS, "model.safetensors": WEIGHTS, "m-Q8_0.gguf": b"other"}
    assert "gated" in nybble.fails("fetch", REPOSITORY)
    fetch(env={"HF_TOKEN": "made-up"})
    (tmp_path / "token").write_bytes(b"made-up\r\n")
    fetch(tag=":Q8_0")
    assert {request.token for request in hub.requests if request.at_storage} == {None}


def test_a_dropped_connection_is_resumed(hub, fetch):
    hub.send_large = lambda write, data: write(data[:100_000])
    assert fetch().read_bytes() == WEIGHTS
    assert hub.downloads() == [None, "bytes=100000-", "bytes=200000-"]


@pytest.mark.parametrize(("trouble", "ranges"), [(None, 1), ("no ranges", 1), ("damaged start", 2)])
def test_the_next_run_resumes(nybble, hub, fetch, tmp_path, trouble, ranges):
    hub.send_large = lambda write, data: write(data[:1000] if data == WEIGHTS else b"")
    assert "run again to resume" in nybble.fails("fetch", REPOSITORY)
    assert not list(tmp_path.rglob("*.gguf"))
    (partial,) = tmp_path.rglob("*.incomplete")
    if trouble == "damaged start":
        partial.write_bytes(bytes(1000))
    hub.honours_ranges = trouble != "no ranges"
    hub.send_large = None
    hub.requests.clear()
    assert fetch().read_bytes() == WEIGHTS
    assert hub.downloads() == ["bytes=1000-", None][:ranges]


def test_a_stalled_server_is_given_up(nybble, hub):
    finished = threading.Event()
    hub.send_large = lambda write, data: finished.wait(60)
    assert "too slow" in nybble.fails("fetch", REPOSITORY, env={"HF_HUB_DOWNLOAD_TIMEOUT": 1})
    finished.set()


@pytest.mark.parametrize(
    ("name", "served", "cause"),
    [
        ("config.json", b"[]", "hash"),
        ("model.safetensors", b"WEIGHTS", "hash"),
        ("model.safetensors", b"weights and more", "more than"),
        ("model.safetensors", b"", "only 0 of 7"),
    ],
)
def test_wrong_bytes_never_enter_the_cache(nybble, hub, fetch, tmp_path, name, served, cause):
    hub.files = {**COMPANIONS, "model.safetensors": b"weights"}
    hub.served = {name: served}
    message = nybble.fails("fetch", REPOSITORY)
    assert name in message and cause in message
    assert not list(tmp_path.rglob(name))
    hub.served = {}
    assert (fetch() / name).read_bytes() == hub.files[name]


def test_two_programs_download_once(nybble, hub):
    started, release = threading.Event(), threading.Event()
    hub.send_large = lambda write, data: (started.set(), release.wait(60), write(data))
    with nybble.start("fetch", REPOSITORY) as first:
        assert started.wait(60)
        with nybble.start("fetch", REPOSITORY) as second:
            note = second.stderr.readline()
            release.set()
            (path,) = {process.communicate()[0].decode().strip() for process in (first, second)}
    assert b"waiting" in note
    assert Path(path).read_bytes() == WEIGHTS
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"files": {"../../m-Q4_K_M.gguf": b"x", "a/../../../m.gguf": b"x"}}, "neither GGUF"),
        ({"commit": "../../.."}, "not a commit"),
        ({"etag": "../../m"}, "no hash"),
        (
            {
                "files": {
                    "config.json": b"{}",
                    "model.safetensors.index.json": b'{"weight_map": {"a": "../a.safetensors"}}',
                }
            },
            "same folder",
        ),
        ({"listing": b"<html>Sign in to this network"}, "not valid JSON"),
        ({"listing_status": 503}, "HTTP 503"),
    ],
)
def test_a_bad_server_is_refused(nybble, hub, changes, cause):
    vars(hub).update(changes)
    assert cause in nybble.fails("fetch", REPOSITORY)
    assert not hub.downloads()


def test_a_mistyped_name(nybble, hub, tmp_path):
    for path in ("model", "models/m.gguf", "./a/b", "../b", "a/b/c", tmp_path / "no"):
        assert "no such file or folder" in nybble.fails("fetch", path, cwd=tmp_path)
    assert not hub.requests
    assert "check the spelling" in nybble.fails("fetch", "owner/modle")
    assert not list(tmp_path.iterdir())


def test_the_bar_is_drawn_only_on_a_terminal(nybble, hub, tmp_path):
    def trickle(write, data):
        for start in range(0, len(data), 50_000):
            write(data[start : start + 50_000])
            time.sleep(0.1)

    hub.send_large = trickle
    assert nybble.run("fetch", REPOSITORY, env={"HF_HOME": tmp_path / "other"}).stderr == ""
    screen, terminal = pty.openpty()
    nybble("fetch", REPOSITORY, stderr=terminal, env={"TERM": "xterm"})
    os.write(terminal, b"\n")
    with open(screen, "rb") as reader:
        drawn = reader.readline().decode().removesuffix("\r\n").split("\r\x1b[K")
    os.close(terminal)
    assert drawn[1].startswith("m-Q4_K_M.gguf [=")
    assert max(map(len, drawn)) < 80
    assert drawn[-1] == ""
