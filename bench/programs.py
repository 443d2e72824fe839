"""Running the programs that the benchmarks compare."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NYBBLE = ROOT / "build/bin/nybble"


def run(program: Path, *arguments: object) -> str:
    command = [str(word) for word in (program.absolute(), *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        sys.exit(f"{program} failed:\n{result.stderr[-2000:]}")
    return result.stdout
