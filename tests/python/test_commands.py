"""run, bench, logits, perplexity and devices, on a tiny synthetic model."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
from float64_model import Float64Model

TINY = ["--synthetic", "llama-tiny:Q8_0"]
GREEDY = ["run", *TINY, "--temp", 0, "-n", 24]


def prompt_tokens(result):
    return [int(count) for count in re.findall(r"prompt: (\d+) tokens", result.stderr)]


def test_run_streams_a_reply_and_reports_its_speed(nybble):
    result = nybble.run(*GREEDY, "-p", "Hello")
    assert len(result.stdout) > 1
    assert re.fullmatch(
        r"prompt: \d+ tokens, [\d.]+ tokens/s; reply: 24 tokens, [\d.]+ tokens/s; on \S+\n", result.stderr
    )


def test_the_prompt_may_come_from_a_file_or_a_pipe_however_it_was_saved(nybble, tmp_path):
    expected = nybble(*GREEDY, "-p", "Two\nlines")
    (tmp_path / "prompt.txt").write_bytes(b"\xef\xbb\xbfTwo\r\nlines\r\n")
    assert nybble(*GREEDY, "-f", tmp_path / "prompt.txt") == expected
    assert nybble(*GREEDY, stdin="Two\nlines\n") == expected
    (tmp_path / "prompt.txt").write_text("Two\nlines", encoding="utf-16")
    assert "UTF-8" in nybble.fails(*GREEDY, "-f", tmp_path / "prompt.txt")
    assert "empty" in nybble.fails(*GREEDY, stdin="")


def test_the_template_and_the_system_message_reach_the_prompt(nybble):
    variants = (["--raw"], [], ["--system", "Be brief."])
    raw, chat, system = (prompt_tokens(nybble.run(*GREEDY, "-p", "Hi", *flags)) for flags in variants)
    assert raw < chat < system


def test_tools_and_switches_reach_the_template(nybble, smollm, tmp_path):
    for path in smollm.iterdir():
        (tmp_path / path.name).symlink_to(path)
    template = "{{ raise_exception([tools, enable_thinking is defined and enable_thinking, effort]|tojson) }}"
    (tmp_path / "chat_template.jinja").write_text(template)
    (tmp_path / "tools.json").write_bytes(b'\xef\xbb\xbf[{"z": 1,\r\n"a": 2}]')
    flags = ["--tools", tmp_path / "tools.json", "--reasoning", "on", "--chat-template-kwargs", '{"effort": "low"}']
    assert '[[{"z": 1, "a": 2}], true, "low"]' in nybble.fails("run", "-m", tmp_path, "-c", 64, "-p", "Hi", *flags)
    assert "no place for tools" in nybble.fails(*GREEDY, "-p", "Hi", *flags)


def test_guesses_change_only_the_speed_which_is_reported_as_such(nybble, tmp_path):
    nybble("bench", *TINY, "--save", tmp_path / "draft.gguf", "-p", 0, "-n", 0)
    flags = ["run", *TINY, "--temp", 0, "--device", "cpu", "--raw", "-p", "one two one two one", "-n", 200]
    expected = nybble(*flags)
    for guesser in (["--draft", tmp_path / "draft.gguf", "--draft-max", 7], ["--lookup"]):
        result = nybble.run(*flags, *guesser)
        assert result.stdout == expected
        assert re.search(r"tokens/s with speculation \(\d+ of \d+ guesses right\)", result.stderr)


def test_a_seed_repeats_a_reply(nybble):
    first, again, other = (nybble("run", *TINY, "-p", "Hi", "-n", 24, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("flags", [["--top-k", 1], ["--top-p", 0], ["--min-p", 1]])
def test_the_narrowest_sampling_is_greedy(nybble, flags):
    assert nybble("run", *TINY, "-p", "Hi", "-n", 24, *flags) == nybble(*GREEDY, "-p", "Hi")


def test_a_stop_string_ends_the_reply(nybble):
    whole = nybble(*GREEDY, "-p", "Hi")
    stop = re.findall("[a-z]", whole)[-1]
    assert nybble(*GREEDY, "-p", "Hi", "--stop", "never said", "--stop", stop) == whole.partition(stop)[0] + "\n"


def test_overflowing_the_context_is_an_error_with_both_numbers(nybble):
    text = "\x01" * 400
    assert "400 tokens do not fit the context of 256" in nybble.fails(*GREEDY, "--raw", "-p", text, "-c", 256)
    assert "411 tokens do not fit the context of 410" in nybble.fails(*GREEDY, "--raw", "-p", text, "-c", 410)


def test_a_terminal_gets_a_chat_that_reuses_its_cache(nybble):
    keyboard, terminal = pty.openpty()
    with nybble.start(*GREEDY, stdin=terminal) as process:
        os.write(keyboard, b"Hello\nAnd then?\n\x04")
        stdout, stderr = process.communicate(timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0
    assert stdout.decode().startswith(nybble(*GREEDY, "-p", "Hello"))
    assert ["cached" in line for line in stderr.decode().splitlines() if "tokens/s" in line] == [False, True]


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        ([], 2, "--model"),
        ([*TINY, "-m", "m.gguf"], 2, "--model"),
        (["-m", "absent.gguf"], 1, "absent.gguf"),
        (["--synthetic", "llama-9b:Q8_0"], 1, "llama-8b"),
        (["--synthetic", "llama-tiny:Q8_0:depth=3"], 1, "layers, width"),
        (["--synthetic", "llama-tiny:Q8_0:layers=3x"], 1, "layers=N"),
        (["--synthetic", "llama-tiny:Q8_0:layers"], 1, "layers=N"),
        (["--synthetic", "llama-tiny:Q8_0:key_heads=3"], 1, "does not divide"),
        (["--synthetic", "llama-tiny"], 1, "SHAPE:MIX"),
        ([*TINY, "--quantize", "Q9"], 2, "Q9"),
        ([*TINY, "--device", "cuda:0,cpu"], 2, "split"),
        ([*TINY, "--device", "abacus"], 1, "abacus"),
        ([*TINY, "--device", "cuda:99"], 1, "cuda:99"),
        ([*TINY, "--cache-type", "q6_k"], 1, "Q6_K"),
        ([*TINY, "--raw", "--system", "Hi"], 2, "--system"),
        ([*TINY, "--top-p", 2], 2, "--top-p"),
        ([*TINY, "--reasoning", "yes"], 2, "--reasoning"),
        ([*TINY, "--chat-template-kwargs", "[]"], 1, "--chat-template-kwargs"),
        ([*TINY, "--lookup", "--draft", "m.gguf"], 2, "--draft"),
    ],
)
def test_wrong_flags_are_named(nybble, flags, status, named):
    assert named in nybble.fails("run", "-p", "Hi", *flags, status=status)


def test_a_failed_logits_run_leaves_no_file(nybble, tmp_path):
    assert "token 512" in nybble.fails("logits", *TINY, "--tokens", "1,512", "--step", 1, "--out", tmp_path / "l.npy")
    assert not list(tmp_path.iterdir())


def test_bench_measures_each_combination(nybble):
    rows = json.loads(
        nybble("bench", *TINY, "-p", "0,16", "-n", 4, "-d", "0,70", "--sequences", "1,3", "-r", 3, "--json")
    )
    tests = [("prefill", 16, 1), ("decode", 4, 1), ("decode", 4, 3)]
    assert [(row["depth"], row["test"], row["tokens"], row["sequences"]) for row in rows] == [
        (depth, *test) for depth in (0, 70) for test in tests
    ]
    for row in rows:
        assert row["tokens_per_second"] == np.median(row["runs"]) > 0
        assert row["cache_bytes"] == 3 * 128 * 2 * 2 * 128 * 2  # Sequences, slots, layers, tables, width, F16.


@pytest.mark.full
def test_peak_memory_is_little_more_than_the_weights(nybble, tmp_path):
    nybble(
        "bench", "--synthetic", "llama-1b:Q4_K_M", "--save", tmp_path / "m.gguf", "-p", 0, "-n", 0, "--device", "cpu"
    )
    flags = ["-m", tmp_path / "m.gguf", "--device", "cpu", "-c", 32768, "-p", 512, "-n", 0, "-r", 1, "--json"]
    (row,) = json.loads(nybble("bench", *flags))
    (tmp_path / "m.gguf").unlink()
    used_cache = row["cache_bytes"] * 512 / 32768
    assert row["peak_resident_bytes"] < (row["weights_bytes"] + used_cache) * 1.1 + 200e6


def test_perplexity_and_divergence_match_float64(nybble, tmp_path, pytestconfig):
    text, paths = pytestconfig.rootpath / "LICENSE", [tmp_path / "base.gguf", tmp_path / "small.gguf"]
    nybble("bench", "--synthetic", "llama-tiny:F32", "--save", paths[0], "-p", 0, "-n", 0)
    nybble("bench", "-m", paths[0], "--quantize", "Q4_0", "--save", paths[1], "-p", 0, "-n", 0)
    chunks = np.reshape(json.loads(nybble("tokenize", "-m", paths[0], "--file", text))[:120], (3, 40))

    def log_probabilities(path):
        logits = np.concatenate([Float64Model(path).logits(chunk)[20:-1] for chunk in chunks])
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))

    base, small = map(log_probabilities, paths)
    flags = ["-f", text, "-c", 40, "--chunks", 3, "--step", 8, "--device", "reference", "--json"]
    result = json.loads(nybble("perplexity", "-m", paths[1], "--against", paths[0], *flags))
    assert result["tokens"] == 57
    assert result["perplexity"] == pytest.approx(np.exp(-small[range(57), chunks[:, 21:].ravel()].mean()), rel=1e-3)
    assert result["kl_divergence"] == pytest.approx((np.exp(base) * (base - small)).sum(-1).mean(), rel=1e-2)
    assert "fewer than the context of 4096" in nybble.fails("perplexity", *TINY, "-f", text, "-c", 4096)


def test_saving_over_the_model_is_refused(nybble, tmp_path):
    path = tmp_path / "m.gguf"
    nybble("bench", *TINY, "--save", path, "-p", 0, "-n", 0)
    assert "this is the input" in nybble.fails("bench", "-m", path, "--quantize", "Q4_0", "--save", path)


def test_devices_says_why_one_is_unusable(nybble):
    devices = {device["name"]: device for device in json.loads(nybble("devices", "--json"))}
    assert devices["cpu"]["usable"]
    assert devices["cpu"]["memory_bytes"] > 0
    listing = nybble("devices")
    assert all(device["usable"] or device["problem"] in listing for device in devices.values())


def test_the_chat_example_answers(nybble, tmp_path):
    nybble("bench", *TINY, "--save", tmp_path / "m.gguf", "-p", 0, "-n", 0)
    example = [nybble.path.with_name("chat_example"), tmp_path / "m.gguf"]
    assert subprocess.run(example, input=b"Hi\nMore\n", capture_output=True, check=True).stdout.count(b"tokens/s]") == 2
