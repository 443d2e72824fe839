"""The rows that compare.py measures and chart.py draws, and their JSON file."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    model: str
    test: str
    ours: float  # Tokens a second.
    theirs: float
    variants: dict[str, float]  # The peer's rate with each set of flags. `theirs` is the best of them.
    peer_build: str
    hardware: str

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def read_rows(path: Path) -> list[Row]:
    try:
        return [Row(**fields) for fields in json.loads(path.read_text(encoding="utf-8-sig"))]
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"{path} does not hold the results of compare.py: {error}")


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".part")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_rows(path: Path, rows: list[Row]) -> None:
    """A later row takes the place of an earlier one for the same measurement."""
    latest = {(row.hardware, row.model, row.test): row for row in rows}
    write_whole(path, "[\n" + ",\n".join(json.dumps(asdict(row)) for row in latest.values()) + "\n]\n")
