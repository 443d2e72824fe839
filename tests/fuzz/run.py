"""Writes small valid inputs for each fuzzer, and runs the fuzzers side by side."""

import argparse
import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

NUMBER_TYPES = {"B": 0, "b": 1, "H": 2, "h": 3, "I": 4, "i": 5, "f": 6, "?": 7, "Q": 10, "q": 11, "d": 12}
STRING, ARRAY = 8, 9


def gguf_string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_value(value):
    """The type and the bytes. A number is given with its `struct` code."""
    if isinstance(value, str):
        return STRING, gguf_string(value)
    if isinstance(value, tuple):
        return NUMBER_TYPES[value[0]], struct.pack("<" + value[0], value[1])
    types, parts = zip(*map(gguf_value, value), strict=True)
    return ARRAY, struct.pack("<IQ", types[0], len(parts)) + b"".join(parts)


def gguf(metadata, tensors=(), version=3):
    """A tensor is its type's number and its sizes, and has 64 bytes to fit in."""
    head = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(metadata))
    for key, value in metadata.items():
        kind, data = gguf_value(value)
        head += gguf_string(key) + struct.pack("<I", kind) + data
    for index, (kind, sizes) in enumerate(tensors):
        head += gguf_string(f"t{index}") + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, 64 * index)
    return head + bytes(-len(head) % 32 + 64 * len(tensors))


def gguf_seeds():
    yield gguf({code: (code, 1) for code in NUMBER_TYPES} | {"nested": [["a"], ["b", ""]]})
    yield gguf({"general.alignment": ("I", 16)}, [(0, [4, 2]), (8, [32]), (1, [2, 1, 2, 2]), (0, [0])], version=2)
    yield gguf({"split.no": ("H", 0), "split.count": ("H", 1), "split.tensors.count": ("i", 1)}, [(2, [32, 2])])


def safetensors_seeds():
    tensors = {"a": ("F32", [2, 2], [0, 16]), "b": ("BF16", [], [16, 18]), "c": ("BOOL", [1, 1, 1, 1, 2], [18, 20])}
    header = {
        name: dict(zip(("dtype", "shape", "data_offsets"), entry, strict=True)) for name, entry in tensors.items()
    }
    text = json.dumps(header | {"__metadata__": {"format": "pt"}}).encode()
    yield struct.pack("<Q", len(text)) + text + bytes(20)
    yield json.dumps({"weight_map": {"a": "one.safetensors"}}).encode()


def tokenizer_models():
    tokens = ["<unk>", "<s>", "</s>", "<t>", "<0x0A>", "a", "b", "ab", "▁", "▁a", "Ġ", "Ġa"]
    merges = ["a b", "▁ a", "Ġ a"]
    common = {"tokens": tokens, "token_type": [("i", kind) for kind in [2, 3, 3, 4, 6] + [1] * 7]}
    for keys in [
        {"model": "llama", "scores": [("f", -index) for index in range(12)], "add_eos_token": ("?", True)},
        {"model": "bert", "unknown_token_id": ("I", 0), "cls_token_id": ("I", 1), "seperator_token_id": ("I", 2)},
        {"model": "gpt2", "pre": "tekken", "merges": merges, "bos_token_id": ("I", 1), "normalizer.nfc": ("?", True)},
    ]:
        yield gguf({f"tokenizer.ggml.{key}": value for key, value in (common | keys).items()})

    model = {"type": "BPE", "vocab": {token: index for index, token in enumerate(tokens)}, "unk_token": "<unk>"}
    processor = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}]}
    common = {
        "model": model | {"merges": [merges[0], merges[1].split(), merges[2]], "byte_fallback": True},
        "added_tokens": [{"id": 1, "content": "<s>", "special": True, "lstrip": True, "rstrip": True}],
        "post_processor": processor | {"special_tokens": {"s": {"ids": [1]}}},
        "eos_token": {"content": "</s>"},
        "eos_token_id": [2],
        "vocab_size": 14,
        "chat_template": [{"name": "default", "template": "x"}],
    }
    split = {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": r"\s+(?!\S)|[a-z]{1,2}"}}
    marks = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    for steps in [
        {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}, "normalizer": {"type": "NFC"}},
        {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, {"type": "Digits"}, {"type": "ByteLevel"}]}},
        {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}},
        {"normalizer": {"type": "Sequence", "normalizers": marks}},
    ]:
        yield json.dumps(common | steps, ensure_ascii=False).encode()


def tokenizer_seeds():
    text = "ab a <s> b<t>\n12 e\u0301\u0323 it's 🦙".encode().ljust(63) + b"\xe2"
    return [text + model for model in tokenizer_models()]


def template_seeds():
    """The cases that are compared with jinja2, after a line that gives them their variables."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
    from template_cases import EXPRESSIONS, STATEMENTS

    variables = "{% set s, n, xs, d, people = m.content, 7, [3, 1, 2], m, messages %}"
    return [(variables + source).encode() for source in EXPRESSIONS + STATEMENTS]


SEEDS = {"gguf": gguf_seeds, "safetensors": safetensors_seeds, "tokenizer": tokenizer_seeds, "template": template_seeds}


def start(build, target, seconds):
    corpus = build / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[target]()):
        if not (corpus / f"seed-{index}").exists():
            (corpus / f"seed-{index}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=60", "-verbosity=0", "-print_final_stats=1", "-print_funcs=0"]
    command = [build / f"bin/{target}_fuzzer", *flags, f"-artifact_prefix={build}/{target}-", corpus]
    return subprocess.Popen(command, stderr=subprocess.PIPE, errors="replace")


def finish(target, process):
    """Prints the finding, or what was tried. Says whether it passed."""
    log = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        print(f"{target} FAILED:\n{log}")
        return False
    inputs = re.search(r"number_of_executed_units: (\d+)", log)[1]
    print(f"{target}: no finding in {inputs} inputs, {usage.ru_utime + usage.ru_stime:.0f} s of CPU time")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=list(SEEDS), help="one that is named again runs twice at once")
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()
    processes = [(target, start(options.build, target, options.seconds)) for target in options.targets]
    passed = [finish(target, process) for target, process in processes]
    sys.exit(0 if all(passed) else 1)
