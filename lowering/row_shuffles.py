"""Shuffles that move short rows whole.

Boxes cut a row at the edge of each ragged dimension, into nests of a few bytes a step. One
table of look-ups covers all of those, and their padding too.
"""

from __future__ import annotations

import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.boxes import PADDING_ROW, Box, Loop, Side
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, box_nests, nests_around
from jaxpack.lowering.rows import Row
from jaxpack.lowering.shuffles import looking_up


def row_shuffles(layout: Layout, width: int, packs: bool, cpu: Cpu) -> list[Nest] | None:
    """All nests of a layout, or None if no short stretch of the result holds whole rows."""
    rows = (Row.of(layout, dim, width) for dim in layout.padded_dims)
    row = next((row for row in rows if row.padded <= tuning.LONGEST_ROW_SHUFFLE), None)
    if row is None:
        return None
    found: list[Nest] = []
    pending = list(row.pack_boxes(layout, width))
    while pending:
        box = pending.pop()
        if box.is_fill:
            found += box_nests(box, width, packs, cpu) if packs else ()
            continue
        tile = _tile(box, row, width, "write" if packs else "read")
        block = tile and looking_up(_sources(tile, layout, row, width, packs))
        if not (tile and block):
            return None
        found += nests_around(block, row.around(tile, packs), Order.INNER_READS)
        pending += tile.leftovers
    return found


def _tile(box: Box, row: Row, width: int, side: Side) -> Carving | None:
    """Whole rows that are contiguous on `side`, and enough of them for a block."""
    tile, length = row.carving(box), width
    while row.free_loops(tile):
        loop = tile.next_loop(side, length)
        if loop is None or length * loop.size > tuning.LONGEST_ROW_SHUFFLE:
            return None
        length *= tile.take_exactly(loop, loop.size).size
    while length * 2 <= tuning.SHUFFLE_BLOCK and (loop := tile.next_loop(side, length)):
        length *= tile.take(loop, tuning.SHUFFLE_BLOCK // length, side).size
    return tile


def _sources(tile: Carving, layout: Layout, row: Row, width: int, packs: bool) -> np.ndarray:
    """Where each byte that the tile writes lies in the operand."""
    real, padded = ((*shape[row.dim :], width) for shape in (layout.shape, layout.padded_shape))
    in_real_row = np.full(padded, PADDING_ROW)
    in_real_row[tuple(map(slice, real))] = np.arange(row.real).reshape(real)
    walk = [Loop(width, 1, 1), *tile.taken]
    rows, in_padded_row = np.divmod(boxes.offsets(walk, "read"), row.padded)
    places = in_real_row.ravel()[in_padded_row]
    if packs:
        return np.where(places == PADDING_ROW, PADDING_ROW, rows * row.real + places)
    return boxes.offsets(walk, "write")[places != PADDING_ROW]
