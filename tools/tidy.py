"""Runs clang-tidy on every C++ and CUDA file of the configured build, or on those under the given paths."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
# clang 19 includes this header, which CUDA 13 no longer has. An empty one serves.
REMOVED_HEADER = BUILD / "cache/tidy/texture_fetch_functions.h"


def clang_flags_for_cuda(nvcc_command: str) -> list[str]:
    """clang does not take nvcc's options, so only the include paths and the definitions are carried over."""
    words = shlex.split(nvcc_command.replace("-isystem=", "-isystem").replace("-isystem ", "-isystem"))
    toolkit = Path(words[0]).resolve().parents[1]
    carried = [word for word in words if word.startswith(("-I", "-D", "-isystem"))]
    cuda = ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={toolkit}", "-Wno-unknown-cuda-version"]
    return ["-std=c++20", *cuda, f"-isystem{toolkit}/include/cccl", f"-idirafter{REMOVED_HEADER.parent}", *carried]


def sources_of(file: Path) -> list[Path]:
    """A unity build's file stands for those that it includes."""
    is_unity = file.parent.name == "Unity"
    return [Path(name) for name in re.findall(r'#include "(.+)"', file.read_text())] if is_unity else [file]


def tidy(file: str, command: str) -> bool:
    flags = clang_flags_for_cuda(command) if file.endswith(".cu") else shlex.split(command)[1:]
    flags = [flag for flag in flags if not flag.startswith("-fno-tree-")]  # Only GCC knows these.
    # Warnings are the business of the compiler that builds the code.
    result = subprocess.run(
        ["clang-tidy-19", "--quiet", file, "--", *flags, "-w"], capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[BUILD.parent])
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    REMOVED_HEADER.parent.mkdir(parents=True, exist_ok=True)
    REMOVED_HEADER.touch()

    # A file that is compiled for several instruction sets is checked once.
    commands = {
        entry["file"]: entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        for source in sources_of(Path(entry["file"]))
        if any(source.resolve().is_relative_to(path.resolve()) for path in options.paths)
    }
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(tidy, commands.keys(), commands.values()))
    print(f"clang-tidy: {passed} of {len(commands)} files pass")
    sys.exit(0 if commands and passed == len(commands) else 1)


if __name__ == "__main__":
    main()
