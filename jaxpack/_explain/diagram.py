"""Where elements land, as two small grids: the source and the packed array."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxpack._layout import Layout, format_shape

_MOST_ROWS = 8
_MOST_COLUMNS = 16


class Cell(NamedTuple):
    label: str
    tile: int | None = None  # The packed row that the element lands in.


GAP = Cell("...")
PADDING = Cell("_")


class Grid(NamedTuple):
    title: str
    rows: list[list[Cell]]


def grids(layouts: Sequence[Layout]) -> list[Grid]:
    """No grids if the shape is symbolic or empty."""
    shape, packed_shape = layouts[0].shape, layouts[-1].packed_shape
    if not all(layout.is_static for layout in layouts) or 0 in shape:
        return []
    tile_axes = (i for i, axis in enumerate(layouts[-1].axes) if any(f.level for f in axis))
    tile_size = math.prod(packed_shape[next(tile_axes, -1) :])

    def source_cell(position: int) -> Cell:
        index = _unravel(position, shape)
        for layout in layouts:
            index = layout.packed_index(index)
        return Cell(str(position), _ravel(index, packed_shape) // tile_size)

    def packed_cell(position: int) -> Cell:
        index = _unravel(position, packed_shape)
        for layout in reversed(layouts):
            if (earlier := layout.source_index(index)) is None:
                return PADDING
            index = earlier
        return Cell(str(_ravel(index, shape)), position // tile_size)

    return [
        Grid(
            f"source {format_shape(shape)}, numbered in memory order",
            _rows(math.prod(shape), math.prod(shape[-1:]), source_cell),
        ),
        Grid(
            f"packed {format_shape(packed_shape)}, {tile_size} to a row, _ is padding",
            _rows(math.prod(packed_shape), tile_size, packed_cell),
        ),
    ]


def _rows(size: int, width: int, cell: Callable[[int], Cell]) -> list[list[Cell]]:
    columns = _abridged(width, _MOST_COLUMNS if size < 10_000 else _MOST_COLUMNS // 2)
    return [
        [GAP if row is None or column is None else cell(row * width + column) for column in columns]
        for row in _abridged(size // width, _MOST_ROWS)
    ]


def _abridged(count: int, most: int) -> list[int | None]:
    """Keeps the end too, where the padding is."""
    return [*range(count)] if count <= most else [*range(most - 3), None, count - 2, count - 1]


def _unravel(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, shape)))


def _ravel(index: Sequence[int], shape: Sequence[int]) -> int:
    return sum(entry * math.prod(shape[dim + 1 :]) for dim, entry in enumerate(index))
