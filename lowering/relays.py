"""Relays: a box that no block moves quickly, as two that do, through a small buffer.

A weight tile of 3x3 bytes, say, is too short a row for a register transpose. Its nine
planes can be split off first, and they then transpose as whole vectors.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.nests import Nest, box_nests, lengthen_streams, nest_around, total_cycles

SCRATCH = 32 << 10  # kScratchBytes in kernels/nest.h.


def fastest_nests(box: Box, width: int, packs: bool) -> list[Nest]:
    """The nests of `box`, with relays where they save time."""
    direct = list(box_nests(box, width, packs))
    size = width * math.prod(loop.size for loop in box.loops)
    if box.is_fill or size < tuning.RELAY or total_cycles(direct) < tuning.SLOW_BLOCK * size:
        return direct
    relays: list[Nest] = []
    if any(loop.padding for loop in box.loops):
        parts = list(boxes.without_padded_loop(box, writes_padding=packs))
    else:
        parts, relays = _relays(boxes.merged(box), width)
        if not relays:
            return direct
    relayed = relays + [nest for part in parts for nest in fastest_nests(part, width, packs)]
    return min(direct, relayed, key=total_cycles)


def _relays(box: Box, width: int) -> tuple[list[Box], list[Nest]]:
    """The parts of `box` that are left over, and a relay for the rest if there is one."""
    carving = _tile(box, width)
    size, orders = width * carving.points(), list(_scratch_orders(carving.taken))
    if not orders or size > SCRATCH:
        return [], []
    options = (_legs(order, width) for order in orders)
    fill, drain = min(options, key=lambda legs: total_cycles(legs[0] + legs[1]))
    relay = nest_around(Block(Kind.RELAY, size, len(fill), len(drain)), carving, width)
    # Each leg prefetches for the next tile.
    read_ahead, write_ahead = relay.loops[0].read, relay.loops[0].write
    legs = (
        *(dataclasses.replace(leg, ahead=(read_ahead, 0)) for leg in fill),
        *(dataclasses.replace(leg, ahead=(0, write_ahead)) for leg in drain),
    )
    return carving.leftovers, [dataclasses.replace(relay, legs=legs)]


def _tile(box: Box, width: int) -> Carving:
    """A part of `box` that is about as long on both sides."""
    square = Carving(box)
    lengthen_streams(square, width, tuning.RELAY, math.isqrt(tuning.RELAY))
    lengthen_streams(square, width, tuning.RELAY, tuning.RELAY)
    return square


def _scratch_orders(tile: Sequence[Loop]) -> Iterator[list[Loop]]:
    """Either side's order, innermost first, with its first loop or two moved to the outside."""
    for order in (
        sorted(tile, key=lambda loop: loop.read),
        sorted(tile, key=lambda loop: loop.write),
    ):
        for moved in range(1, min(3, len(order))):
            yield order[moved:] + order[:moved]


def _legs(order: Sequence[Loop], width: int) -> tuple[list[Nest], list[Nest]]:
    strides = [width * math.prod(loop.size for loop in order[:i]) for i in range(len(order))]
    pairs = list(zip(order, strides, strict=True))
    fill = Box(0, 0, tuple(loop._replace(write=stride) for loop, stride in pairs))
    drain = Box(0, 0, tuple(loop._replace(read=stride) for loop, stride in pairs))
    return list(box_nests(fill, width, False)), list(box_nests(drain, width, True))
