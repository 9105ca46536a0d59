"""Writing a large result past the caches, which saves reading each of its lines first.

Only whole cache lines can be streamed. So blocks other than long runs fill a relay's
scratch buffer, and it is drained as runs.
"""

from __future__ import annotations

import dataclasses
import math

from jaxpack.lowering import boxes, relays, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest, box_nests
from jaxpack.lowering.routes import fastest_nests, unrelayed_nests


def streamed_nests(box: Box, width: int, packs: bool, cpu: Cpu) -> list[Nest]:
    """The nests of `box`, with streaming stores where its writes are long enough."""
    cached = fastest_nests(box, width, packs, cpu)
    if box.is_fill or width * box.points() < tuning.SMALLEST_STREAMED_BOX or cached[0].legs:
        return cached
    if _can_stream(cached[0]):
        return [_streamed(nest) if _can_stream(nest) else nest for nest in cached]
    tile = relays.tile(boxes.merged(box), width, tuning.STREAMED_RELAY)
    order = sorted(tile.taken, key=lambda loop: loop.write)
    fill, drain = relays.leg_boxes(order, width, packs)
    runs = list(box_nests(drain, width, packs))
    if not relays.fits(tile, width) or not all(map(_can_stream, runs)):
        return cached
    legs = unrelayed_nests(fill, width, packs, cpu), list(map(_streamed, runs))
    # Streamed lines may land anywhere, so the loops can follow the reads.
    relay = relays.relay(tile, width, width * drain.points(), *legs, "read")
    return [relay, *(n for part in tile.leftovers for n in streamed_nests(part, width, packs, cpu))]


def _can_stream(nest: Nest) -> bool:
    length, strides = nest.block.length, (loop.write for loop in nest.loops)
    is_whole_lines = math.gcd(length, nest.write, *strides) % tuning.CACHE_LINE == 0
    is_run = nest.block.kind is Kind.RUN and length > 0
    return is_run and (is_whole_lines or length >= tuning.SHORTEST_UNALIGNED_STREAM)


def _streamed(nest: Nest) -> Nest:
    return dataclasses.replace(nest, block=dataclasses.replace(nest.block, kind=Kind.STREAM))
