#!/usr/bin/env python3
"""Runs `nybble bench` and llama.cpp's benchmarks in turn on the same GGUF files, and prints the ratios."""

import argparse
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from chart import draw
from programs import NYBBLE, run
from results import Row, read_rows, write_rows, write_whole

ALL_LAYERS = 999
CONTEXT_STEP = 256  # llama.cpp rounds each sequence's cache to this.


class Test(NamedTuple):
    prompt: int = 0
    steps: int = 0
    depth: int = 0
    sequences: int = 1

    def __str__(self) -> str:
        name = f"pp {self.prompt}" if self.prompt else f"tg {self.steps}"
        return name + (f" @{self.depth}" if self.depth else "") + (f" x{self.sequences}" if self.sequences > 1 else "")


Rates = dict[Test, float]


def listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def our_rates(options: argparse.Namespace, model: Path, flags: list[object]) -> Rates:
    threads = ["-t", options.threads] if options.threads else []
    output = run(options.nybble, "bench", "-m", model, "--device", options.device, *threads, *flags, "--json")
    rates = {}
    for row in json.loads(output):
        length = {"prompt" if row["test"] == "prefill" else "steps": row["tokens"]}
        rates[Test(**length, depth=row["depth"], sequences=row["sequences"])] = row["tokens_per_second"]
    return rates


class Peer:
    """llama.cpp with one set of flags, among which NAME=VALUE sets a variable of its environment."""

    def __init__(self, options: argparse.Namespace, variant: str):
        self.options, self.variant = options, variant
        words = shlex.split(variant)
        self.variables = dict(word.split("=", 1) for word in words if re.match(r"[A-Z_][A-Z_0-9]*=", word))
        self.flags: list[object] = ["-ngl", 0 if options.device == "cpu" else ALL_LAYERS]
        self.flags += ["-t", options.threads] if options.threads else []
        self.flags += [word for word in words if word.partition("=")[0] not in self.variables]
        self.build = self.hardware = ""

    def rates(self, model: Path, flags: list[object]) -> Rates:
        output = run(self.options.llama_bench, "-m", model, *self.flags, *flags, "-o", "json", variables=self.variables)
        rates: Rates = {}
        for row in json.loads(output):
            test = Test(row["n_prompt"], row["n_gen"], row.get("n_depth", 0))
            rates[test] = max(median(row["samples_ts"]), rates.get(test, 0))  # A flag may list several values.
            self.build = f"{row['build_number']} ({row['build_commit']})"
            self.hardware = row["cpu_info" if self.options.device == "cpu" else "gpu_info"]
        return rates

    def batched_rates(self, model: Path) -> Rates:
        """Each sequence starts with one token, as it must. The first round is the warm-up."""
        steps, counts = self.options.steps, self.options.sequences
        context = max(counts) * (steps // CONTEXT_STEP + 1) * CONTEXT_STEP
        flags = ["-c", context, "-npp", 1, "-ntg", steps, "-npl", listed(counts * (self.options.runs + 1))]
        program = self.options.llama_batched_bench
        output = run(program, "-m", model, *self.flags, *flags, "--output-format", "jsonl", variables=self.variables)
        rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")][len(counts) :]
        return {Test(0, steps, 0, n): median(row["speed_tg"] for row in rows if row["pl"] == n) for n in counts}


def compare(options: argparse.Namespace, model: Path) -> Iterator[Row]:
    peers = [Peer(options, variant) for variant in options.variants or ["-fa 1 -ub 2048"]]

    def rows(ours: Rates, theirs: list[Rates]) -> Iterator[Row]:
        for test, rate in ours.items():
            variants = {peer.variant: round(rates[test], 2) for peer, rates in zip(peers, theirs, strict=True)}
            figures = round(rate, 2), max(variants.values()), variants
            yield Row(model.stem, str(test), *figures, peers[0].build, peers[0].hardware)

    decode: list[object] = ["-n", options.steps, "-r", options.runs]
    single = [[*decode, "-p", listed(options.prompts)]]
    single += [[*decode, "-p", 0, "-d", listed(options.depths)]] if options.depths else []
    for flags in single:
        yield from rows(our_rates(options, model, flags), [peer.rates(model, flags) for peer in peers])
    if options.sequences:
        ours = our_rates(options, model, [*decode, "-p", 0, "--sequences", listed(options.sequences)])
        yield from rows(ours, [peer.batched_rates(model) for peer in peers])


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="GGUF files")
    parser.add_argument("--llama-bench", required=True, type=Path)
    parser.add_argument("--llama-batched-bench", type=Path, help="needed for --sequences")
    parser.add_argument("--nybble", type=Path, default=NYBBLE)
    parser.add_argument("--device", default="cpu", help="on a GPU, llama.cpp runs all its layers there too")
    parser.add_argument("-t", "--threads", type=int)
    parser.add_argument("-p", "--prompts", type=numbers, default=[512], help="lengths, as 512,2048; 0 for none")
    parser.add_argument("-n", "--steps", type=int, default=128, help="of decoding; 0 for none")
    parser.add_argument("-d", "--depths", type=numbers, default=[], help="also decode at these depths of cache")
    parser.add_argument("--sequences", type=numbers, default=[], help="also decode this many sequences at once")
    parser.add_argument("-r", "--runs", type=int, default=5, help="timed runs, of which the median counts")
    variant: dict[str, Any] = {"action": "append", "dest": "variants", "metavar": "'[NAME=VALUE] FLAGS'"}
    parser.add_argument("--peer", **variant, help="by default '-fa 1 -ub 2048'; of several, each row takes the best")
    parser.add_argument("--json", type=Path, help="add the rows to this file")
    parser.add_argument("--chart", type=Path, help="draw them, with those that the file had, as SVG")
    options = parser.parse_args()
    if options.sequences and not options.llama_batched_bench:
        parser.error("--sequences needs --llama-batched-bench")
    if not options.steps and (options.depths or options.sequences or not any(options.prompts)):
        parser.error("with -n 0 there must be a prompt, and neither --depths nor --sequences")
    return options


def main() -> None:
    options = parse_options()
    rows = read_rows(options.json) if options.json and options.json.exists() else []
    print(f"{'model':<28}{'test':<18}{'nybble':>12}{'llama.cpp':>12}{'ratio':>8}")
    for model in options.models:
        for row in compare(options, model):
            print(f"{row.model:<28}{row.test:<18}{row.ours:>12.1f}{row.theirs:>12.1f}{row.ratio:>8.2f}", flush=True)
            rows.append(row)
            if options.json:
                write_rows(options.json, rows)
    if options.chart:
        write_whole(options.chart, draw(read_rows(options.json) if options.json else rows))


if __name__ == "__main__":
    main()
