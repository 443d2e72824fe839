#!/usr/bin/env python3
"""Draws the results of compare.py as an SVG bar chart."""

import argparse
import sys
from collections.abc import Iterator
from html import escape
from itertools import groupby
from pathlib import Path

from results import Row, read_rows, write_whole

WIDTH, MARGIN, BAR_START, LONGEST_BAR, BAR_HEIGHT, ROW_HEIGHT, HEADING_HEIGHT = 720, 16, 120, 480, 13, 34, 28
OURS, THEIRS = "#0969da", "#afb8c1"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str, words: str) -> str:
    shape = f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>'
    return shape + text(x + length + 5, y + BAR_HEIGHT - 2, words)


def draw_row(row: Row, y: float, peer_length: float) -> Iterator[str]:
    yield text(MARGIN, y + BAR_HEIGHT + 4, row.test)
    yield bar(BAR_START, y, peer_length * row.ratio, OURS, f"{row.ours:,.0f}")
    yield bar(BAR_START, y + BAR_HEIGHT + 1, peer_length, THEIRS, f"{row.theirs:,.0f}")
    yield text(WIDTH - MARGIN, y + BAR_HEIGHT + 4, f"{row.ratio:.2f}\u00d7", 'font-weight="bold" text-anchor="end"')


def draw(rows: list[Row]) -> str:
    """All the peer's bars have one length, so that ours show the ratios."""
    peer_length = LONGEST_BAR / max(1.0, *(row.ratio for row in rows))
    y = MARGIN
    parts = [text(MARGIN, y + BAR_HEIGHT - 2, "tokens a second"), bar(BAR_START, y, BAR_HEIGHT, OURS, "Nybble")]
    parts.append(bar(BAR_START + 90, y, BAR_HEIGHT, THEIRS, "llama.cpp"))
    y += HEADING_HEIGHT
    for heading, group in groupby(rows, lambda row: f"{row.model} on {row.hardware}"):
        parts.append(text(MARGIN, y + BAR_HEIGHT + 4, heading, 'font-weight="bold"'))
        y += HEADING_HEIGHT
        for row in group:
            parts.extend(draw_row(row, y, peer_length))
            y += ROW_HEIGHT
    root = (
        f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}" viewBox="0 0 {WIDTH} {y + MARGIN}"'
    )
    opening = f'<svg {root} font-family="sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file of compare.py")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    options = parser.parse_args()
    rows = read_rows(options.results)
    if not rows:
        sys.exit(f"{options.results} has no rows")
    write_whole(options.chart, draw(rows))


if __name__ == "__main__":
    main()
