"""Compares each format's quantizer with ggml's on real weights, and exits with 1 if ours errs more or is slower.

Both run on one thread, in memory, on the same rows, and ggml decodes what both write. The error is the norm of the
difference over the norm of the weights; with an importance matrix, each column counts by its importance.
"""

import argparse
import ctypes
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ggml_library import FORMATS, Floats, Ggml, Quantizer, quantizer
from gguf import GGUFReader, dequantize
from programs import ROOT

LARGEST_BLOCK = 256
# A quick quantizer runs again on a matrix until it has taken this long, and its best run counts.
LEAST_SECONDS = 0.002
# Two quantizers that choose the same codes still differ by this much, through the rounding of their scales.
SAME_ERROR = 1.0001


@dataclass
class Sample:
    rows: Floats
    importance: Floats | None


def read_samples(model: Path, imatrix: Path | None, weights: int) -> list[Sample]:
    """Evenly spaced rows of each of the layers' matrices."""
    tensors = [t for t in GGUFReader(model).tensors if t.name.startswith("blk.") and len(t.shape) == 2]
    tensors = [tensor for tensor in tensors if tensor.shape[0] % LARGEST_BLOCK == 0]
    if not tensors:
        sys.exit(f"{model} has no matrix whose rows are a multiple of {LARGEST_BLOCK}")
    sums = {t.name: np.ravel(t.data) for t in GGUFReader(imatrix).tensors} if imatrix else {}
    samples = []
    for tensor in tensors:
        count = max(1, weights // len(tensors) // int(tensor.shape[0]))
        rows = dequantize(tensor.data[np.linspace(0, len(tensor.data) - 1, count, dtype=int)], tensor.tensor_type)
        importance = sums[f"{tensor.name}.in_sum2"] / sums[f"{tensor.name}.counts"] if imatrix else None
        samples.append(Sample(np.ascontiguousarray(rows, np.float32), importance))
    return samples


@dataclass
class Trial:
    """One quantizer's work on one format."""

    quantize: Quantizer
    name: str
    seconds: float = 0
    errors: list[float] = field(default_factory=list)

    def add(self, sample: Sample, ggml: Ggml) -> None:
        self.quantize(self.name, sample.rows[:1], sample.importance)  # Tables are built on first use.
        runs: list[float] = []
        while sum(runs) < LEAST_SECONDS:
            start = time.thread_time()
            blocks = self.quantize(self.name, sample.rows, sample.importance)
            runs.append(time.thread_time() - start)
        self.seconds += min(runs)
        counts = np.float64(1) if sample.importance is None else np.sqrt(sample.importance, dtype=np.float64)
        difference = ggml.decode(self.name, blocks).reshape(sample.rows.shape) - sample.rows
        self.errors.append(np.sqrt(np.sum((counts * difference) ** 2) / np.sum((counts * sample.rows) ** 2)))


def compare(ours: Trial, theirs: Trial, samples: list[Sample], ggml: Ggml) -> bool:
    """Prints a row, and says whether ours is as good. They take turns, so that a busy machine slows both alike."""
    for sample in samples:
        ours.add(sample, ggml)
        theirs.add(sample, ggml)
    error, their_error = (np.mean(trial.errors) for trial in (ours, theirs))
    speed, their_speed = (sum(sample.rows.size for sample in samples) / trial.seconds / 1e6 for trial in (ours, theirs))
    faults = ["ERRS MORE"] * bool(error > their_error * SAME_ERROR) + ["SLOWER"] * (speed < their_speed)
    errors = f"{error:>9.5f}{their_error:>9.5f}{error / their_error:>7.3f}"
    print(f"{ours.name:<8}{errors}{speed:>9.1f}{their_speed:>9.1f}{speed / their_speed:>7.2f}", *faults, flush=True)
    return not faults


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file in F32, F16 or BF16")
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help="by default all")
    parser.add_argument("--ggml", required=True, type=Path, help="libggml-base.so of a native build of llama.cpp")
    parser.add_argument("--imatrix", type=Path, help="a GGUF file from llama-imatrix")
    parser.add_argument("--weights", type=int, default=1_000_000, help="how many to take from the model")
    parser.add_argument("--module", type=Path, default=ROOT / "build/lib/libencode_module.so")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    ggml, encode = Ggml(options.ggml), quantizer(ctypes.CDLL(options.module).encode_rows)
    samples = read_samples(options.model, options.imatrix, options.weights)
    worse = False
    print(f"{'format':<8}{'error':>9}{'ggml':>9}{'ratio':>7}{'Mw/s':>9}{'ggml':>9}{'ratio':>7}")
    for name in options.formats:
        if ggml.needs_importance(name) and not options.imatrix:
            print(f"{name:<8}  skipped: ggml needs --imatrix")
            continue
        worse |= not compare(Trial(encode, name), Trial(ggml.quantize, name), samples, ggml)
    return int(worse)


if __name__ == "__main__":
    sys.exit(main())
