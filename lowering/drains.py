"""Relays whose scratch buffer is drained as runs, for two kinds of slow stores.

A large result may be written past the caches, which saves reading each of its lines first.
Only whole lines can be streamed, so other blocks than long runs and those of `line_drains.py`
go through the buffer. So do blocks whose written lines would evict each other from the L1 cache,
unless `staging.py` has a faster way.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

from jaxpack.lowering import boxes, relays, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.line_drains import line_drain
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, Route, box_nests, nests_around, total_cycles
from jaxpack.lowering.routes import fastest_nests, unrelayed_nests
from jaxpack.lowering.staging import nearly_thrashes, repays_square, staged_nest
from jaxpack.lowering.streaming import repays_streaming, repays_streaming_relay, should_stream
from jaxpack.lowering.thrashing import is_thrashing, stores_in_bursts, thrashes_in_cache


def drained_nests(box: Box, width: int, packs: bool, cpu: Cpu, footprint: float) -> list[Nest]:
    """The nests of `box`, in an op for which `footprint` bytes compete for the L3 cache."""
    direct = fastest_nests(box, width, packs, cpu)
    size = width * box.points()
    if size < tuning.SMALLEST_DRAINED_BOX or direct[0].legs:
        return direct
    streams = should_stream(direct[0].block, cpu, footprint)
    if streams and (runs := _streamed_runs(direct, packs, cpu)):
        return runs

    def planned(parts: Iterable[Box]) -> list[Nest]:
        return [n for part in parts for n in drained_nests(part, width, packs, cpu, footprint)]

    if streams:
        lines = line_drain(box, direct[0].block, width, packs, cpu) if cpu.is_amd else None
    else:
        lines = _stage_for_crowding(box, direct[0], width, cpu, footprint)
    if lines:
        return [lines[0], *planned(lines[1])]
    streams = streams and repays_streaming_relay(direct[0].block, cpu, footprint)
    thrashes = is_thrashing(direct[0].block, cpu) or thrashes_in_cache(direct[0].block, size, cpu)
    route = (
        not box.is_fill
        and (streams or thrashes)
        and _relayed(box, width, packs, cpu, streams, thrashes)
    )
    if not route:
        return direct
    found = route[0] + planned(route[1])
    gain = tuning.MOST_THRASHING_CYCLES if thrashes else tuning.STREAMING_GAIN
    return found if total_cycles(found) < total_cycles(direct) + gain * size else direct


def _streamed_runs(direct: list[Nest], packs: bool, cpu: Cpu) -> list[Nest] | None:
    """The same nests, if the first moves runs that can stream themselves."""
    shortest = (
        tuning.SHORTEST_DIRECT_STREAM if cpu.is_older_amd else tuning.SHORTEST_UNALIGNED_STREAM
    )
    if not _can_stream(direct[0], shortest):
        return None
    streamed = (_streamed(nest) if _can_stream(nest, shortest) else nest for nest in direct)
    return [part for nest in streamed for part in _with_long_writes(nest, packs, cpu)]


def _stage_for_crowding(
    box: Box, direct: Nest, width: int, cpu: Cpu, footprint: float
) -> Route | None:
    if stores_in_bursts(cpu) and (is_thrashing(direct.block, cpu) or nearly_thrashes(direct)):
        return staged_nest(box, width, cpu, streams=False)
    square = staged_nest(box, width, cpu, streams=False) if cpu.is_older_amd else None
    if not (square and repays_square(square[0])):
        return None
    # Crowded lines are so slow to fetch that streaming pays sooner than for other blocks.
    streamed = repays_streaming(footprint, cpu) and staged_nest(box, width, cpu, streams=True)
    return streamed or square


def _relayed(
    box: Box, width: int, packs: bool, cpu: Cpu, streams: bool, thrashes: bool
) -> tuple[list[Nest], Iterable[Box]] | None:
    """A relay for `box` or none, and the parts that are still to plan."""
    if stores_in_bursts(cpu) and not streams:
        tile = relays.wide_tile(boxes.merged(box), width)
    else:
        size = tuning.STREAMED_RELAY if streams else tuning.RELAY
        least_runs = tuning.STREAMED_RELAY_RUNS if streams and cpu.is_amd else (0, 0)
        tile = relays.tile(boxes.merged(box), width, size, least_runs)
    fits = relays.fits(tile, width)
    if box.has_padding and not (fits and _reads_whole_lines(tile, width)):
        # A padded loop is taken whole, and a long one leaves no room for the others.
        return [], boxes.without_padded_loop(box, writes_padding=packs)
    order = sorted(tile.taken, key=lambda loop: loop.write)
    fill, drain = relays.leg_boxes(order, width, packs)
    runs = list(box_nests(drain, width, packs, cpu))
    is_streamed = streams and all(map(_can_stream, runs))
    if not (fits and (is_streamed or thrashes)):
        return None
    if is_streamed:
        runs = list(map(_streamed, runs))
    legs = unrelayed_nests(fill, width, packs, cpu), runs
    return [relays.relay(tile, width, width * drain.points(), *legs)], tile.leftovers


def _reads_whole_lines(tile: Carving, width: int) -> bool:
    span = tile.span("read", width)
    return span >= tuning.CACHE_LINE or tile.next_loop("read", span) is None


def _can_stream(nest: Nest, shortest_unaligned: int = tuning.SHORTEST_UNALIGNED_STREAM) -> bool:
    length, strides = nest.block.length or nest.block.tail, (loop.write for loop in nest.loops)
    is_whole_lines = math.gcd(length, nest.write, *strides) % tuning.CACHE_LINE == 0
    return nest.block.kind is Kind.RUN and (is_whole_lines or length >= shortest_unaligned)


def _with_long_writes(nest: Nest, packs: bool, cpu: Cpu) -> Iterable[Nest]:
    """AMD's cores unpack short runs into several rows side by side, which streams slowly."""
    is_short = nest.block.is_streamed and nest.block.length <= tuning.LONGEST_SWEPT_RUN
    if packs or not (cpu.is_amd and is_short):
        return [nest]
    return nests_around(nest.block, Box(nest.read, nest.write, nest.loops), Order.READ_ROWS)


def _streamed(nest: Nest) -> Nest:
    return dataclasses.replace(nest, block=dataclasses.replace(nest.block, kind=Kind.STREAM))
