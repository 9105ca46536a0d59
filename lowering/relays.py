"""Relays: tiles that move in two legs, through a small buffer.

Two quick blocks can then stand in for a slow one. A weight tile of 3x3 bytes, say, is too
short a row for a register transpose. Its nine planes can be split off first, and they
then transpose as whole vectors.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import SCRATCH, Block, Kind
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, Route, box_nests, nest_around, total_cycles
from jaxpack.lowering.stretches import lengthen_streams


def two_leg_relay(box: Box, width: int, cpu: Cpu) -> Route | None:
    """The fastest relay for a merged box without padding."""
    square = tile(box, width, tuning.RELAY)
    orders = list(_scratch_orders(square.taken))
    if not orders or not fits(square, width):
        return None
    options = (
        (list(box_nests(fill, width, False, cpu)), list(box_nests(drain, width, True, cpu)))
        for fill, drain in (leg_boxes(order, width, True) for order in orders)
    )
    legs = min(options, key=lambda legs: total_cycles(legs[0] + legs[1]))
    return relay(square, width, width * square.points(), *legs), square.leftovers


def tile(box: Box, width: int, size: int, runs: tuple[int, int] = (0, 0)) -> Carving:
    """A part of `box` of about `size` bytes that is about as long on both sides.

    It reads and writes `runs` bytes in a row before one side takes all the room that is left.
    """
    square, side = Carving(box), math.isqrt(tuning.RELAY)
    # The rest of a run that was cut would need a second pass over all the lines.
    if (run := square.run_loop(width)) and run.size * width <= tuning.LONGEST_UNCUT_RUN:
        square.take_exactly(run, run.size)
    lengthen_streams(square, width, size, read=side, write=side)
    # The reads go on across padding and edges, or each tile would use a scrap of its lines.
    lengthen_streams(square, width, size, read=side, write=0, gap=tuning.STREAM_GAP)
    lengthen_streams(square, width, size, *runs)
    lengthen_streams(square, width, size, read=size, write=size)
    # Where both streams end early, more of them spread the cost of starting the legs.
    while square.free and (steps := size // (width * square.points())) >= tuning.EMPTIEST_RELAY:
        square.take(min(square.free, key=lambda loop: loop.read), steps, "read")
    return square


def wide_tile(box: Box, width: int) -> Carving:
    """A part of `box` whose written runs span many cache sets, however few they are."""
    wide = Carving(box)
    for read in (0, tuning.BURST_RELAY_READ):
        lengthen_streams(wide, width, SCRATCH, read, tuning.BURST_WRITE)
    return wide


def fits(tile: Carving, width: int) -> bool:
    return width * tile.points() <= SCRATCH and not tile.has_free_padding()


def leg_boxes(order: Sequence[Loop], width: int, packs: bool) -> tuple[Box, Box]:
    """The boxes that fill and drain a scratch buffer laid out in `order`, innermost first."""
    written = [boxes.seen_from("write", loop, packs) for loop in order]
    strides = boxes.strides([loop.size for loop in written][::-1], width)[::-1]
    fill = (loop._replace(write=stride) for loop, stride in zip(order, strides, strict=True))
    drain = (loop._replace(read=stride) for loop, stride in zip(written, strides, strict=True))
    return Box(0, 0, tuple(fill)), Box(0, 0, tuple(drain))


def relay(tile: Carving, width: int, size: int, fill: list[Nest], drain: list[Nest]) -> Nest:
    """The loops around `tile`, which passes through `size` bytes of scratch."""
    order = Order.READS if drain[0].block.is_streamed else Order.WRITES
    nest = nest_around(Block(Kind.RELAY, size, len(fill), len(drain)), tile, width, order)
    return dataclasses.replace(nest, legs=(*fill, *drain))


def _scratch_orders(tile: Sequence[Loop]) -> Iterator[list[Loop]]:
    """Either side's order, innermost first, with its first loop or two moved to the outside."""
    for order in (
        sorted(tile, key=lambda loop: loop.read),
        sorted(tile, key=lambda loop: loop.write),
    ):
        for moved in range(1, min(3, len(order))):
            yield order[moved:] + order[:moved]
