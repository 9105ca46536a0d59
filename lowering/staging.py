"""Staged networks, which finish a few of their rows at a time; see `kernels/staged.h`."""

from __future__ import annotations

import dataclasses
import itertools

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, nest_around
from jaxpack.lowering.networks import network_along, take_element
from jaxpack.lowering.zips import take_span

# kStagedLines and kFewestStagedRows in kernels/staged.h.
_ROW, _FEWEST_ROWS = 4 * tuning.CACHE_LINE, 16


def nearly_thrashes(direct: Nest) -> bool:
    """Whether its stores are crowded enough to repay a stage, though not a relay."""
    block = direct.block
    crowd = boxes.crowding(block.places("write"), tuning.CACHE_LINE)
    if block.kind is Kind.INTERLEAVE and block.writes_across_lines:
        return crowd >= tuning.MOST_CROWDED_PIECES
    # From memory, longer rows matter more.
    return crowd >= tuning.MOST_CROWDED_ROWS and direct.moved <= tuning.LARGEST_CACHED_RESULT


def staged_nest(box: Box, width: int, streams: bool) -> tuple[Nest, list[Box]] | None:
    """A nest and the parts that it leaves over, if the box has enough rows that are long enough."""
    box = boxes.merged(box)
    lengths = (_ROW, tuning.CACHE_LINE) if streams else (_ROW,)
    for length, piece in itertools.product(lengths, (tuning.CACHE_LINE, 2 * LANE, LANE)):
        carving = Carving(box)
        block = _network(carving, width, length, piece)
        if block and carving.share_left_over() <= tuning.MOST_LEFT_BY_STAGES:
            block = dataclasses.replace(block, is_staged=True, streams=streams)
            order = Order.SHORTER_STREAM if streams else Order.WRITTEN_ROWS
            return nest_around(block, carving, width, order), carving.leftovers
    return None


def _network(carving: Carving, width: int, length: int, piece: int) -> Block | None:
    """The deinterleave of pieces of `piece` bytes into rows of `length`."""
    unit = None if carving.box.has_padding else take_element(carving, width)
    if unit is None or piece < unit * _FEWEST_ROWS:
        return None
    in_element = len(carving.taken)
    if not take_span(carving, width, "write", length):
        return None
    in_row = len(carving.taken)
    if not take_span(carving, width, "read", piece):
        return None
    along, across = carving.taken[in_element:in_row], carving.taken[in_row:]
    block = network_along("write", {"write": along, "read": across}, unit)
    # The rows are fewer if a loop along them also lies within a piece.
    return block if block and len(block.rows) * unit == piece else None
