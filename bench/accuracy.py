"""Holds Nybble to its accuracy rule, and exits with 1 if it is broken.

The logits' relative error against float64 is at most 1.25 times llama.cpp's, or 1e-3 if that is more, with the same
file and step size. docs/accuracy.md says how to build the program that gives llama.cpp's logits.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from float64_model import Float64Model, relative_error
from gguf import GGML_QUANT_SIZES, GGUFReader, ReaderTensor
from numpy.typing import NDArray
from programs import NYBBLE, ROOT, run

Logits = NDArray[np.float32]
MOST_RATIO = 1.25
ALWAYS_ENOUGH = 1e-3
ALL_LAYERS = 999
OUTLIER = 100
# How many output channels of each matrix are outliers. Several heads repeat each value channel.
OUTLIER_ROWS = {"attn_v": 1, "ffn_up": 4}
OUTLIER_GAINS = 4
# Where the F16 scales lie in a block.
SCALE_OFFSETS = {"Q4_0": [0], "Q5_0": [0], "Q8_0": [0], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def enlarge_row(tensor: ReaderTensor, row: int) -> None:
    name = tensor.tensor_type.name
    if name in ("F16", "F32"):
        tensor.data[row] *= OUTLIER
        return
    if name not in SCALE_OFFSETS:
        sys.exit(f"outliers can be put into F32, F16 and {', '.join(SCALE_OFFSETS)}, but not {name}")
    blocks = tensor.data[row].view(np.float16).reshape(-1, GGML_QUANT_SIZES[tensor.tensor_type][1] // 2)
    blocks[:, [offset // 2 for offset in SCALE_OFFSETS[name]]] *= OUTLIER


def add_outliers(path: Path, random: np.random.Generator) -> None:
    """Makes a few channels of every product's input 100 times larger than the rest, as trained models have them."""
    reader = GGUFReader(path, "r+")
    for tensor in reader.tensors:
        role = tensor.name.split(".")[-2]
        if role.endswith("norm"):
            gains = tensor.data
            gains[random.choice(len(gains), OUTLIER_GAINS, replace=False)] *= OUTLIER
            gains /= np.sqrt(np.mean(gains**2))  # Larger queries and keys would make attention all but a hard choice.
        for row in random.choice(len(tensor.data), OUTLIER_ROWS.get(role, 0), replace=False):
            enlarge_row(tensor, row)
    reader.data.flush()


def cases(options: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Path, list[int]]]:
    """A name, a GGUF file and the tokens to feed it."""
    for path in options.models:
        tokens = json.loads(run(options.nybble, "tokenize", "-m", path, "--file", options.text))
        if len(tokens) < options.tokens:
            sys.exit(f"{options.text} has only {len(tokens)} tokens, not {options.tokens}")
        yield path.name, path, tokens[: options.tokens]
    for mix in options.outliers:
        path, random = folder / "outliers.gguf", np.random.default_rng(0)
        model = ["--synthetic", f"llama-8b-slice:{mix}", "--save", path]
        run(options.nybble, "bench", *model, "-p", 0, "-n", 0)
        add_outliers(path, random)
        yield f"outliers {mix}", path, random.integers(0, 4096, options.tokens).tolist()


def our_logits(options: argparse.Namespace, path: Path, ids: str, step: int, out: Path) -> Logits:
    run(options.nybble, "logits", "-m", path, "--device", options.device, "--tokens", ids, "--step", step, "-o", out)
    return np.asarray(np.load(out)).ravel()


def their_logits(options: argparse.Namespace, path: Path, ids: str, step: int, out: Path) -> Logits:
    run(options.llama_logits, path, ids, step, 0 if options.device in ("cpu", "reference") else ALL_LAYERS, out)
    return np.fromfile(out, np.float32)


def errors(
    options: argparse.Namespace, path: Path, tokens: list[int], folder: Path
) -> Iterator[tuple[int, float, float]]:
    """For each step size, our error and llama.cpp's."""
    exact = Float64Model(path).logits(tokens).ravel()
    for step in options.steps or [len(tokens), 8, 1]:
        arguments = options, path, ",".join(map(str, tokens)), step, folder / "logits"
        yield step, relative_error(our_logits(*arguments), exact), relative_error(their_logits(*arguments), exact)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="GGUF files, which are fed the beginning of --text")
    parser.add_argument("--outliers", action="append", default=[], metavar="MIX", help="two generated 8B-shaped layers")
    parser.add_argument("--llama-logits", required=True, type=Path, help="the program built from llama_logits.cpp")
    parser.add_argument("--nybble", type=Path, default=NYBBLE)
    parser.add_argument("--device", default="cpu", help="on a GPU, llama.cpp runs all its layers there too")
    parser.add_argument("--text", type=Path, default=ROOT / "LICENSE")
    parser.add_argument("--tokens", type=int, default=192)
    parser.add_argument("--step", action="append", dest="steps", type=int, help="by default all the tokens, 8, and 1")
    options = parser.parse_args()
    if not options.models and not options.outliers:
        parser.error("give a GGUF file or --outliers")
    return options


def main() -> int:
    options = parse_options()
    broken = False
    print(f"{'model':<28}{'step':>6}{'nybble':>12}{'llama.cpp':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, tokens in cases(options, Path(folder)):
            for step, ours, theirs in errors(options, path, tokens, Path(folder)):
                holds = ours <= ALWAYS_ENOUGH or ours <= MOST_RATIO * theirs
                broken |= not holds
                verdict = "ok" if holds else "BROKEN"
                print(f"{name:<28}{step:>6}{ours:>12.2e}{theirs:>12.2e}{ours / theirs:>8.2f}  {verdict}", flush=True)
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
