"""Ordering the loops around a block for the caches."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import Box, Loop, Side
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.short_rows import is_short
from jaxpack.lowering.stretches import lengthen_stream, lengthen_streams, uncrowded_stream
from jaxpack.lowering.sweeps import gains_by_whole_rows, take_stretch, unzips_crowded_panels


class Order(enum.Enum):
    """What the loops around a block follow, once they are tiled for the caches."""

    WRITES = enum.auto()
    READS = enum.auto()  # For streamed lines, which may land anywhere.
    INNER_READS = enum.auto()  # The outer loops follow the writes, so threads share no lines.
    LONG_WRITES = enum.auto()  # In stretches across several cache sets, whatever the reads evict.
    SHORTER_STREAM = enum.auto()  # For a block that uses up its lines.
    READ_ROWS = enum.auto()  # A few rows of the operand, from end to end.
    WRITTEN_ROWS = enum.auto()  # The same of the result.
    OPERAND = enum.auto()  # Its own order, as one stream.


def direct_order(block: Block, carving: Carving, width: int, packs: bool, cpu: Cpu) -> Order:
    """For a block that neither relays nor streams."""
    unpacked: Side = "read" if packs else "write"
    if not packs and cpu.is_older_amd and unzips_crowded_panels(block, carving, width):
        return Order.OPERAND
    if gains_by_whole_rows(block, carving, width, unpacked, cpu):
        return Order.READ_ROWS if packs else Order.WRITTEN_ROWS
    if block.is_zip:
        return Order.SHORTER_STREAM
    if block.kind in (Kind.SHUFFLE, Kind.GATHER):  # The next blocks then share the lines it reads.
        return Order.INNER_READS
    if block.kind is Kind.INTERLEAVE and is_short(block):  # The next blocks go on along its rows.
        return Order.INNER_READS
    gains = cpu.is_amd and _leaves_rows_half_read(block, carving, width)
    usual = Order.INNER_READS if gains else Order.WRITES
    is_bursty = cpu.amd_family >= ZEN_5 and block.kind is Kind.PERMUTE
    return _least_crowded(block, carving, width, usual) if is_bursty else usual


def _least_crowded(block: Block, carving: Carving, width: int, order: Order) -> Order:
    """For a permute on Zen 5, which bears crowded reads sooner than crowded writes."""

    def crowding(order: Order, side: Side) -> int:
        inner = _tiled(block, carving.copy(), width, order)[0]
        return carving.crowding_with(inner, tuning.CACHE_SETS, side)

    if uncrowded_stream(carving, width, "write") < tuning.BURST_WRITE:
        order = Order.LONG_WRITES
    # Otherwise the writes lose more than the reads gain.
    is_cached = width * carving.box.points() <= tuning.SURELY_CACHED
    can_turn = is_cached and (block.tail < tuning.CACHE_LINE or not block.writes_across_lines)
    if not can_turn or crowding(order, "read") <= tuning.CACHE_WAYS:
        return order
    spreads_writes = crowding(Order.INNER_READS, "write") < tuning.MOST_CROWDED_PIECES
    return Order.INNER_READS if spreads_writes else order


def loops_around(block: Block, carving: Carving, width: int, order: Order) -> list[Loop]:
    """The free loops of `carving`, innermost first. Steps that fill no tile are left over."""
    loops = _tiled(block, carving.copy(), width, order)
    for whole in list(carving.free):
        steps = range(whole.write, whole.write * whole.size, whole.write)
        parts = [loop for loop in loops if loop.write in steps]
        if len(parts) == 1:  # No other loop came between its parts, so it needs no cut.
            loops[loops.index(parts[0])] = whole
        else:
            carving.leave_over(whole, whole.size - math.prod(part.size for part in parts))
    return loops


def _tiled(block: Block, carving: Carving, width: int, order: Order) -> list[Loop]:
    if order is Order.SHORTER_STREAM:
        return _around_whole_lines(carving, width, block.streams)
    if order in (Order.READ_ROWS, Order.WRITTEN_ROWS):
        return _along_rows(block, carving, width, "read" if order is Order.READ_ROWS else "write")
    in_block = len(carving.taken)
    if order is Order.OPERAND:
        return _ordered(carving, in_block, inner="read", outer="read")
    if order is Order.INNER_READS:
        streams = tuning.STREAM, tuning.LONG_RUN
        if block.kind is Kind.GATHER:
            _take_loops_within_lines(carving, tuning.GATHER_STEPS)
        lengthen_streams(carving, width, tuning.CACHE_TILE, *streams, tuning.STREAM_GAP)
        loops = _ordered(carving, in_block, inner="read", outer="write")
        return _with_long_first(loops) if block.kind is Kind.SHUFFLE else loops
    if order is Order.LONG_WRITES:
        streams = tuning.PAGE, tuning.BURST_WRITE
        lengthen_streams(carving, width, tuning.CACHE_TILE, *streams, tuning.STREAM_GAP)
    elif not (carving.box.is_fill or block.is_long_run):
        write = uncrowded_stream(carving, width, "write")
        # Where writes are cut short, long reads would leave too many of their rows open.
        read = min(tuning.STREAM, 2 * write) if block.kind is Kind.PERMUTE else tuning.STREAM
        lengthen_streams(carving, width, tuning.CACHE_TILE, read, write, tuning.STREAM_GAP)
    side: Side = "read" if order is Order.READS else "write"
    return _ordered(carving, in_block, inner=side, outer=side)


def _take_loops_within_lines(carving: Carving, steps: int) -> None:
    """Takes those that go on reading the block's cache lines, for about so many `steps` each."""
    for loop in [loop for loop in carving.free if 0 < loop.read < tuning.CACHE_LINE]:
        carving.take(loop, steps, "read")


def _along_rows(block: Block, carving: Carving, width: int, side: Side) -> list[Loop]:
    """Outside the sweep the loops follow the other side, whose stretches have left gaps."""
    in_block, other = len(carving.taken), boxes.OTHER_SIDE[side]
    take_stretch(block, carving, width, side)
    free = _in_order(carving.free, side)
    return _joined(
        _in_order(carving.taken[in_block:], other) + free[:1] + _in_order(free[1:], other)
    )


def _leaves_rows_half_read(block: Block, carving: Carving, width: int) -> bool:
    """Whether following the writes would keep too many rows of the operand open."""
    if block.kind is Kind.PERMUTE:
        read, write = (uncrowded_stream(carving, width, side) for side in ("read", "write"))
        return write < read == tuning.STREAM
    writes_lines = len(block.rows) * block.width >= tuning.CACHE_LINE
    return block.kind is Kind.INTERLEAVE and block.width < LANE and writes_lines


def _around_whole_lines(carving: Carving, width: int, streams: bool) -> list[Loop]:
    """The shorter stream grows to its full length first."""
    in_block = len(carving.taken)
    if streams:  # Streamed lines may land anywhere, so the loops can soon follow the reads.
        goals: dict[Side, int] = {"write": tuning.STREAMED_STRETCH}
    else:
        sides: list[Side] = ["write", "read"]
        goals = dict.fromkeys(sorted(sides, key=lambda s: carving.span(s, width)), tuning.STREAM)
    for side, goal in goals.items():
        lengthen_stream(carving, width, side, goal)
    first = next(iter(goals))
    return _ordered(carving, in_block, inner=first, outer="read" if streams else first)


def _ordered(carving: Carving, in_block: int, inner: Side, outer: Side) -> list[Loop]:
    """The loops taken after the block's along one side, then the free ones along another."""
    return _joined(_in_order(carving.taken[in_block:], inner) + _in_order(carving.free, outer))


def _joined(loops: Sequence[Loop]) -> list[Loop]:
    """Undoes a split that changed no order: its short loops would mislead the prefetching."""
    return boxes.merged_neighbours(loops) or [Loop(1, 0, 0)]


def _with_long_first(loops: list[Loop]) -> list[Loop]:
    """Moves some steps of an outer loop inside, if the innermost is too short for a shuffle."""
    if loops[0].size >= tuning.FEWEST_SHUFFLED_TOGETHER:
        return loops
    for i, loop in enumerate(loops[:3]):
        for steps in range(tuning.SHUFFLED_TOGETHER, tuning.FEWEST_SHUFFLED_TOGETHER - 1, -1):
            if loop.size % steps == 0:
                rest = Loop(loop.size // steps, steps * loop.read, steps * loop.write)
                moved = [loop._replace(size=steps), *loops[:i], rest, *loops[i + 1 :]]
                return [each for each in moved if each.size > 1]
    return loops


def _in_order(loops: Sequence[Loop], side: Side) -> list[Loop]:
    return sorted(boxes.merged(Box(0, 0, tuple(loops))).loops, key=lambda loop: getattr(loop, side))
