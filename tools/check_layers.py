"""Fails if a file includes one from a later layer, or if one device includes another."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The public headers, and then the folders of src/. Each may include those before it.
LAYERS = [
    "nybble",
    "base",
    "formats",
    "files",
    "hub",
    "graph",
    "backend",
    "compiler",
    "devices",
    "check",
    "text",
    "audio",
    "models",
    "engine",
]
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def objection(source: tuple[str, ...], included: tuple[str, ...]) -> str | None:
    """Why the first path, relative to src/ or include/, may not include the second."""
    if included[0] not in LAYERS:
        is_ours = included[0] in (".", "..") or (ROOT / "src" / included[0]).is_dir()
        return "which is not named from a layer" if is_ours else None
    if LAYERS.index(included[0]) > LAYERS.index(source[0]):
        return "from a later layer"
    if source[0] == included[0] == "devices" and source[1] != included[1]:
        return "from another device"
    return None


def problems(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        if path.suffix not in (".h", ".cpp", ".cu", ".cuh"):
            continue
        source = path.relative_to(folder).parts
        if source[0] not in LAYERS:
            yield f"{path.relative_to(ROOT)}: give its folder a place in tools/check_layers.py"
            continue
        for included in INCLUDE.findall(path.read_text()):
            if reason := objection(source, tuple(included.split("/"))):
                yield f"{path.relative_to(ROOT)} includes {included}, {reason}"


if __name__ == "__main__":
    sys.exit("\n".join([*problems(ROOT / "include"), *problems(ROOT / "src")]) or None)
