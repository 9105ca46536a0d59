"""Networks of a few rows that are shorter than a cache line, and whose pieces lie end to end."""

from __future__ import annotations

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block
from jaxpack.lowering.boxes import OTHER_SIDE, PADDING_ROW, SIDES, Box
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.networks import network_along, take_element

_MOST_ROWS = 4  # kMostShortRows in kernels/short_rows.h.


def short_rows_block(box: Box, width: int) -> tuple[Block, Carving] | None:
    """One loop of each side. A longer network would have lanes that span two tiles."""
    carving = Carving(box)
    unit = None if box.has_padding else take_element(carving, width)
    if unit is None:
        return None
    for side in SIDES:
        other = OTHER_SIDE[side]
        along, across = carving.next_loop(side, unit), carving.next_loop(other, unit)
        if not (along and across and _fits(across.size, along.size * unit, unit)):
            continue
        if getattr(along, other) == across.size * unit:
            chains = {side: [along], other: [across]}
            carving.take_exactly(along, along.size)
            carving.take_exactly(across, across.size)
            block = network_along(side, chains, unit)
            return (block, carving) if block else None
    return None


def is_short(block: Block) -> bool:
    """Whether a network gets that kernel; `HasShortRows` in kernels/short_rows.h decides alike."""
    rows = len(block.rows)
    if PADDING_ROW in block.rows or not _fits(rows, block.length, block.width):
        return False
    ways, size = min(rows, LANE // block.width), max(LANE, rows * block.width)
    starts = (min(at, block.length - LANE) * rows for at in range(0, block.length, LANE))
    return block.pieces == tuple(start + i * size for start in starts for i in range(ways))


def _fits(rows: int, length: int, width: int) -> bool:
    return rows <= _MOST_ROWS and width < LANE < length < tuning.CACHE_LINE
