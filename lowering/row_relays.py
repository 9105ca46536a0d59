"""Relays that pad short rows in their scratch buffer.

Where the last ragged dimension is short, its full tiles and its ragged one share every
cache line of the source, and each would move a few bytes at a time. One leg pads or
trims whole rows instead, and the other moves a layout that has no ragged tile.
"""

from __future__ import annotations

from collections.abc import Iterator

from jaxpack._layout import Layout
from jaxpack.lowering import boxes, relays, tuning
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest, box_nests
from jaxpack.lowering.routes import unrelayed_nests
from jaxpack.lowering.rows import Row


def row_relays(layout: Layout, width: int, packs: bool, cpu: Cpu) -> list[Nest] | None:
    """All nests of a layout, or None if it has no short, ragged rows."""
    if not layout.pads:
        return None
    row = Row.of(layout, layout.padded_dims[-1], width)
    if row.padded > tuning.SHORT_ROW:
        return None
    found: list[Nest] = []
    for box in row.pack_boxes(layout, width):
        if not box.is_fill:
            tiles = list(_tiles(box, row, width))
            if not all(relays.fits(tile, width) for tile in tiles):
                return None
            found += (_relay(tile, row, width, packs, cpu) for tile in tiles)
        elif packs:
            found += box_nests(box, width, packs, cpu)
    return found


def _tiles(box: Box, row: Row, width: int) -> Iterator[Carving]:
    """Tiles of whole rows that cover a box of the padded source."""
    tile = row.carving(box)
    for loop in row.free_loops(tile):
        tile.take_exactly(loop, loop.size)
    relays.grow(tile, width, tuning.RELAY)
    yield tile
    for leftover in tile.leftovers:
        yield from _tiles(leftover, row, width)


def _relay(tile: Carving, row: Row, width: int, packs: bool, cpu: Cpu) -> Nest:
    """For a tile that packs the padded source, whichever way the relay runs."""
    order = sorted(tile.taken, key=lambda loop: loop.read)
    to_scratch, from_scratch = relays.leg_boxes(order, width, packs=True)
    pad = Loop(row.padded // width, width, width, (row.padded - row.real) // width)
    across = (loop for loop in to_scratch.loops if loop.read >= row.padded)
    rows = (loop._replace(read=row.unpadded(loop.read)) for loop in across)
    legs = [Box(0, 0, (pad, *rows)), from_scratch]
    if not packs:
        legs = [boxes.swapped(leg) for leg in reversed(legs)]
    fill, drain = (unrelayed_nests(leg, width, packs, cpu) for leg in legs)
    size = width * tile.points()
    # To the loops around it, a tile is one element.
    return relays.relay(Carving(row.around(tile, packs)), size, size, fill, drain, "write")
