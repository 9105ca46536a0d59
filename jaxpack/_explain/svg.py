"""Drawing an explanation."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence

from jaxpack._explain.diagram import GAP, Grid

_CHAR, _LINE, _CELL, _MARGIN = 7.3, 18, 22, 12  # Pixels, for a 12 pixel monospace font.
_TILE_COLOURS = ("#a6cee3", "#fdbf6f", "#b2df8a", "#cab2d6", "#fb9a99", "#ffff99", "#8dd3c7")
_PADDING_COLOUR = "#eeeeee"


def draw(lines: Sequence[str], grids: Sequence[Grid]) -> str:
    parts: list[str] = []
    top, width = _MARGIN, 0.0

    def write(text: str) -> None:
        nonlocal top, width
        for line in textwrap.wrap(text, 100, subsequent_indent=" " * 14):
            parts.append(f'<text x="{_MARGIN}" y="{top + 13}">{html.escape(line)}</text>')
            top, width = top + _LINE, max(width, len(line) * _CHAR)

    for line in lines:
        write(line)
    for grid in grids:
        top += _MARGIN
        write(grid.title)
        step = round(max(len(cell.label) for row in grid.rows for cell in row) * _CHAR + 12)
        for row in grid.rows:
            for column, cell in enumerate(row):
                left = _MARGIN + column * step
                if cell != GAP:
                    parts.append(
                        f'<rect x="{left}" y="{top}" width="{step}" height="{_CELL}" '
                        f'fill="{_colour(cell.tile)}" stroke="white"/>'
                    )
                parts.append(
                    f'<text x="{left + step / 2}" y="{top + 15}" text-anchor="middle">'
                    f"{cell.label}</text>"
                )
            top, width = top + _CELL, max(width, len(row) * step)
    size = f'width="{round(width) + 2 * _MARGIN}" height="{top + _MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" '
            'font-size="12" xml:space="preserve" style="white-space: pre">',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _colour(tile: int | None) -> str:
    return _PADDING_COLOUR if tile is None else _TILE_COLOURS[tile % len(_TILE_COLOURS)]
