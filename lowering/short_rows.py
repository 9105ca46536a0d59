"""Relays that pad short rows in their scratch buffer.

Where the last ragged dimension is short, its full tiles and its ragged one share every
cache line of the source, and each would move a few bytes at a time. One leg pads or
trims whole rows instead, and the other moves a layout that has no ragged tile.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from jaxpack._layout import Layout
from jaxpack.lowering import boxes, relays, tuning
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest, box_nests
from jaxpack.lowering.routes import unrelayed_nests


class _Row(NamedTuple):
    """The source's bytes from its last ragged dimension on, without and with the padding."""

    real: int
    padded: int

    def unpadded(self, offset: int) -> int:
        """Where a row of the padded source starts in the real one."""
        return offset // self.padded * self.real


def short_row_nests(layout: Layout, width: int, packs: bool, cpu: Cpu) -> list[Nest] | None:
    """All nests of a layout, or None if it has no short, ragged rows."""
    if not layout.pads:
        return None
    dim = layout.padded_dims[-1]
    shape = (*layout.shape[:dim], *layout.padded_shape[dim:])
    row = _Row(width * math.prod(layout.shape[dim:]), width * math.prod(shape[dim:]))
    if row.padded > tuning.SHORT_ROW:
        return None
    found: list[Nest] = []
    for whole in boxes.pack_boxes(dataclasses.replace(layout, shape=shape), width):
        for box in boxes.without_padded_loop(whole, writes_padding=True):
            if not box.is_fill:
                tiles = list(_tiles(box, row, width))
                if not all(relays.fits(tile, width) for tile in tiles):
                    return None
                found += (_relay(tile, row, width, packs, cpu) for tile in tiles)
            elif packs:
                found += box_nests(box, width, packs, cpu)
    return found


def _tiles(box: Box, row: _Row, width: int) -> Iterator[Carving]:
    """Tiles of whole rows that cover a box of the padded source."""
    in_row = [loop for loop in box.loops if loop.read < row.padded and loop.size > 1]
    others = tuple(loop for loop in box.loops if loop.read >= row.padded)
    tile = Carving(box._replace(loops=(*in_row, *boxes.merged(box._replace(loops=others)).loops)))
    for loop in in_row:
        tile.take_exactly(loop, loop.size)
    relays.grow(tile, width, tuning.RELAY)
    yield tile
    for leftover in tile.leftovers:
        yield from _tiles(leftover, row, width)


def _relay(tile: Carving, row: _Row, width: int, packs: bool, cpu: Cpu) -> Nest:
    """For a tile that packs the padded source, whichever way the relay runs."""
    order = sorted(tile.taken, key=lambda loop: loop.read)
    to_scratch, from_scratch = relays.leg_boxes(order, width, packs=True)
    pad = Loop(row.padded // width, width, width, (row.padded - row.real) // width)
    across = (loop for loop in to_scratch.loops if loop.read >= row.padded)
    rows = (loop._replace(read=row.unpadded(loop.read)) for loop in across)
    legs = [Box(0, 0, (pad, *rows)), from_scratch]
    free = (loop._replace(read=row.unpadded(loop.read)) for loop in tile.free)
    around = Box(row.unpadded(tile.box.read), tile.box.write, tuple(free))
    if not packs:
        legs, around = [boxes.swapped(leg) for leg in reversed(legs)], boxes.swapped(around)
    fill, drain = (unrelayed_nests(leg, width, packs, cpu) for leg in legs)
    size = width * tile.points()
    # To the loops around it, a tile is one element.
    return relays.relay(Carving(around), size, size, fill, drain, "write")
