"""bench/compare.py, against a stand-in for llama.cpp's benchmarks and against the real ones."""

import json
import sys
from xml.etree import ElementTree

import pytest
from conftest import ROOT, Program

# Its median rate is 100 times $SPEED, or that many for each sequence after a slow warm-up.
STAND_IN = """
import json, os, sys
flags, speed = dict(zip(sys.argv[1::2], sys.argv[2::2])), 100 * float(os.environ.get("SPEED", 1))
if "-npl" in flags:
    for i, count in enumerate(map(int, flags["-npl"].split(","))):
        print(json.dumps({"pl": count, "speed_tg": speed * count if i else 1}))
    sys.exit()
tests = [(int(p), 0) for p in flags["-p"].split(",") if p != "0"] + [(0, int(flags["-n"]))]
fixed = {"n_depth": int(flags.get("-d", 0)), "samples_ts": [1, speed, 9e9]}
fixed |= {"build_number": 7, "build_commit": "abc", "cpu_info": "<chip>"}
print(json.dumps([{"n_prompt": p, "n_gen": n, **fixed} for p, n in tests]))
"""


@pytest.fixture
def compare(nybble, tmp_path):
    model, results = tmp_path / "tiny.gguf", tmp_path / "results.json"
    nybble("bench", "--synthetic", "llama-tiny:Q8_0", "--save", model, "-p", 0, "-n", 0)

    def run(*flags):
        script = [ROOT / "bench/compare.py", model, "--nybble", nybble.path, "-n", 4, "-r", 1, "-t", 1]
        Program(sys.executable)("-B", *script, "--json", results, *flags)
        return {row["test"]: row for row in json.loads(results.read_text())}

    return run


def test_each_row_takes_the_best_peer_and_later_runs_add_to_the_file(compare, tmp_path):
    peer, chart = tmp_path / "peer", tmp_path / "chart.svg"
    peer.write_text(f"#!{sys.executable}{STAND_IN}")
    peer.chmod(0o755)
    programs = ["--llama-bench", peer, "--llama-batched-bench", peer]
    rows = compare(*programs, "-p", 8, "-d", 16, "--sequences", 3, "--peer=-fa 1", "--peer=SPEED=2 -fa 1")
    theirs = {"tg 4": 200, "pp 8": 200, "tg 4 @16": 200, "tg 4 x3": 600}
    assert {test: row["theirs"] for test, row in rows.items()} == theirs
    assert rows["pp 8"]["variants"] == {"-fa 1": 100, "SPEED=2 -fa 1": 200}

    rows = compare(*programs, "-p", 9, "--chart", chart)
    assert {test: row["theirs"] for test, row in rows.items()} == theirs | {"tg 4": 100, "pp 9": 100}
    image = ElementTree.parse(chart).getroot()
    assert "tiny on <chip>" in image.itertext()
    bars = [float(bar.get("width")) for bar in image.findall("{*}rect")[3:]]  # After the background and the key.
    for ours, peers, row in zip(bars[::2], bars[1::2], rows.values(), strict=True):
        assert ours / max(bars) == pytest.approx(
            row["ours"] / row["theirs"] / max(row["ours"] / row["theirs"] for row in rows.values()), abs=1e-3
        )
        assert peers == bars[1]


@pytest.mark.full
def test_it_reads_the_real_programs(compare, llama_cpp):
    programs = [f"--{name}={llama_cpp(name).path}" for name in ("llama-bench", "llama-batched-bench")]
    rows = compare(*programs, "-p", 8, "-d", 16, "--sequences", "2,3")
    assert list(rows) == ["pp 8", "tg 4", "tg 4 @16", "tg 4 x2", "tg 4 x3"]
    assert all(row["theirs"] > 0 for row in rows.values())
