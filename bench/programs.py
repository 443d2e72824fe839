"""Running the programs that the benchmarks compare."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NYBBLE = ROOT / "build/bin/nybble"


def run(program: Path, *arguments: object, variables: dict[str, str] | None = None) -> str:
    command = [str(word) for word in (program.absolute(), *arguments)]
    environment = {**os.environ, **(variables or {})}
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    except OSError as error:
        sys.exit(f"{program} cannot be run: {error.strerror}")
    if result.returncode != 0:
        sys.exit(f"{program} failed:\n{result.stderr[-2000:]}")
    return result.stdout
