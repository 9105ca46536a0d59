"""Short, ragged rows: the source from one of its ragged dimensions on.

A plan may pad each such row as it moves it. It then sees a source whose rows are exact.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from jaxpack._layout import Layout
from jaxpack.lowering import boxes
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving


class Row(NamedTuple):
    """The source's bytes from `dim` on, without and with the padding."""

    dim: int
    real: int
    padded: int

    @classmethod
    def of(cls, layout: Layout, dim: int, width: int) -> Row:
        sizes = (width * math.prod(shape[dim:]) for shape in (layout.shape, layout.padded_shape))
        return cls(dim, *sizes)

    def unpadded(self, offset: int) -> int:
        """Where a row of the padded source starts in the real one."""
        return offset // self.padded * self.real

    def pack_boxes(self, layout: Layout, width: int) -> Iterator[Box]:
        """The copies and fills that pack the padded source. None has a padded loop."""
        shape = (*layout.shape[: self.dim], *layout.padded_shape[self.dim :])
        for box in boxes.pack_boxes(dataclasses.replace(layout, shape=shape), width):
            yield from boxes.without_padded_loop(box, writes_padding=True)

    def carving(self, box: Box) -> Carving:
        """For such a copy, with no loop merged across the end of a row."""
        in_row = (loop for loop in box.loops if loop.read < self.padded and loop.size > 1)
        others = box._replace(loops=tuple(loop for loop in box.loops if loop.read >= self.padded))
        return Carving(box._replace(loops=(*in_row, *boxes.merged(others).loops)))

    def free_loops(self, tile: Carving) -> list[Loop]:
        """The loops within a row that `tile` has yet to take."""
        return [loop for loop in tile.free if loop.read < self.padded]

    def around(self, tile: Carving, packs: bool) -> Box:
        """The real box whose elements are the tiles, once these hold whole rows."""
        free = (loop._replace(read=self.unpadded(loop.read)) for loop in tile.free)
        box = Box(self.unpadded(tile.box.read), tile.box.write, tuple(free))
        return box if packs else boxes.swapped(box)
