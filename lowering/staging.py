"""Staged networks, which finish a few of their rows at a time.

The kernels are `kernels/staged.h` for AVX-512, and `kernels/staged_squares.h` for AVX2.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, Route, nest_around
from jaxpack.lowering.networks import network_along, take_element
from jaxpack.lowering.zips import take_span


class _Shape(NamedTuple):
    """A block that a kernel has: pieces and rows of so many bytes, for elements of these widths."""

    piece: int
    length: int
    widths: tuple[int, ...]


_HALVES = [_Shape(64, 256, (1, 2, 4)), _Shape(32, 256, (1, 2)), _Shape(16, 256, (1,))]
_STREAMED_HALVES = _HALVES + [shape._replace(length=64) for shape in _HALVES]
_SQUARES = [
    _Shape(128, 256, (1, 2, 4)),
    _Shape(64, 256, (1, 2)),
    _Shape(32, 256, (1,)),
    _Shape(256, 64, (1,)),
]
# Bytes are written in two rows side by side, which streams no faster than a relay.
_STREAMED_SQUARES = [_Shape(64, 512, (2, 4)), _Shape(256, 64, (2,))]


def nearly_thrashes(direct: Nest) -> bool:
    """Whether its stores are crowded enough to repay a stage, though not a relay."""
    block = direct.block
    crowd = boxes.crowding(block.places("write"), tuning.CACHE_LINE)
    if block.kind is Kind.INTERLEAVE and block.writes_across_lines:
        return crowd >= tuning.MOST_CROWDED_PIECES
    # From memory, longer rows matter more.
    return crowd >= tuning.MOST_CROWDED_ROWS and direct.moved <= tuning.LARGEST_CACHED_RESULT


def repays_square(square: Nest) -> bool:
    """Whether AVX2's two steps beat a network's one. Crowded writes count for more than reads."""
    block = square.block
    if len(block.rows) == 2 * tuning.CACHE_LINE and square.moved > tuning.LARGEST_CACHED_RESULT:
        return True  # A network would fetch single lines of so many rows of bytes.
    read, write = (_lines_in_a_set(block.places(side)) for side in boxes.SIDES)
    least = tuning.CROWDED_SQUARE_OF_BYTES if block.width == 1 else tuning.CROWDED_SQUARE
    return bool(read * write**1.5 >= least)


def _lines_in_a_set(places: Sequence[int]) -> float:
    """If there were as many places as sets. Up to half a set does no harm."""
    first = places[: tuning.CACHE_SETS]
    return max(tuning.CACHE_WAYS / 2, boxes.crowding(first) * tuning.CACHE_SETS / len(first))


def staged_nest(box: Box, width: int, cpu: Cpu, streams: bool) -> Route | None:
    """None unless the box has enough rows that are long enough."""
    box = boxes.merged(box)
    if streams and not boxes.writes_aligned_rows(box):
        return None
    shapes, order = (_HALVES, Order.WRITTEN_ROWS) if cpu.has_avx512 else (_SQUARES, Order.WRITES)
    if streams:
        shapes = _STREAMED_HALVES if cpu.has_avx512 else _STREAMED_SQUARES
        order = Order.SHORTER_STREAM
    for shape in shapes:
        carving = Carving(box)
        block = _network(carving, width, shape)
        if block and carving.share_left_over() <= tuning.MOST_LEFT_BY_STAGES:
            block = dataclasses.replace(block, is_staged=True, streams=streams)
            return nest_around(block, carving, width, order), carving.leftovers
    return None


def _network(carving: Carving, width: int, shape: _Shape) -> Block | None:
    piece, length, widths = shape
    unit = None if carving.box.has_padding else take_element(carving, width)
    if unit is None or unit not in widths:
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
