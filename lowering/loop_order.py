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


class Order(enum.Enum):
    """What the loops around a block follow, once they are tiled for the caches."""

    WRITES = enum.auto()
    READS = enum.auto()  # For streamed lines, which may land anywhere.
    INNER_READS = enum.auto()  # The outer loops follow the writes, so threads share no lines.
    LONG_WRITES = enum.auto()  # In stretches across several cache sets, whatever the reads evict.
    SHORTER_STREAM = enum.auto()  # For a block that uses up its lines.
    READ_ROWS = enum.auto()  # A few rows of the operand, from end to end.
    WRITTEN_ROWS = enum.auto()  # The same of the result.


def direct_order(block: Block, carving: Carving, width: int, packs: bool, cpu: Cpu) -> Order:
    """For a block that neither relays nor streams."""
    unpacked: Side = "read" if packs else "write"
    if _gains_by_whole_rows(block, carving, width, unpacked, cpu):
        return Order.READ_ROWS if packs else Order.WRITTEN_ROWS
    if block.is_zip:
        return Order.SHORTER_STREAM
    if block.kind in (Kind.SHUFFLE, Kind.GATHER):  # The next blocks then share the lines it reads.
        return Order.INNER_READS
    if block.kind is Kind.INTERLEAVE and is_short(block):  # The next blocks go on along its rows.
        return Order.INNER_READS
    needs_long_writes = cpu.amd_family >= ZEN_5 and block.kind is Kind.PERMUTE
    if needs_long_writes and _uncrowded_stream(carving, width, "write") < tuning.BURST_WRITE:
        return Order.LONG_WRITES
    gains = cpu.is_amd and _leaves_rows_half_read(block, carving, width)
    return Order.INNER_READS if gains else Order.WRITES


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
        write = _uncrowded_stream(carving, width, "write")
        # Where writes are cut short, long reads would leave too many of their rows open.
        read = min(tuning.STREAM, 2 * write) if block.kind is Kind.PERMUTE else tuning.STREAM
        lengthen_streams(carving, width, tuning.CACHE_TILE, read, write, tuning.STREAM_GAP)
    side: Side = "read" if order is Order.READS else "write"
    return _ordered(carving, in_block, inner=side, outer=side)


def _take_loops_within_lines(carving: Carving, steps: int) -> None:
    """Takes those that go on reading the block's cache lines, for about so many `steps` each."""
    for loop in [loop for loop in carving.free if 0 < loop.read < tuning.CACHE_LINE]:
        carving.take(loop, steps, "read")


def _gains_by_whole_rows(block: Block, carving: Carving, width: int, side: Side, cpu: Cpu) -> bool:
    """Whether the rows of `side` are long, and the few that move together stay in the L1 cache."""
    size = width * carving.box.points()
    if size < _smallest_swept(block, side, cpu):
        return False
    trial = carving.copy()
    _take_stretch(block, trial, width, side)
    along = trial.next_loop(side, trial.span(side, width), tuning.STREAM_GAP)
    if along is None or along.size < tuning.SHORTEST_SWEEP:
        return False
    if boxes.crowding(boxes.offsets(trial.taken, side)) > tuning.CACHE_WAYS:
        return False
    is_scattered = getattr(along, boxes.OTHER_SIDE[side]) >= tuning.SCATTERED_STRETCHES
    if block.kind is Kind.PERMUTE:
        return bool(is_scattered)  # Or the other side is one stream, and better followed.
    if len(trial.taken) > len(carving.taken) + 1:
        return False  # The kernel keeps only two loops in registers.
    # Two such zips fill all the rows, so each step would fetch just two lines from a new page.
    moves_in_pairs = 2 * len(block.rows) == tuning.MOST_ZIPPED_ROWS
    return not (moves_in_pairs and is_scattered and size > tuning.LARGEST_CACHED_RESULT)


def _smallest_swept(block: Block, side: Side, cpu: Cpu) -> float:
    """The bytes from which a box of such blocks may gain by whole rows."""
    if block.kind is Kind.PERMUTE and cpu.amd_family >= ZEN_5:
        shares_lines = block.length < tuning.CACHE_LINE
        if shares_lines or len(block.rows) < tuning.SWEPT_ROWS:
            return tuning.L2_CACHE
    if cpu.is_older_amd and block.is_zip:
        return tuning.L2_CACHE
    if cpu.is_older_amd and block.kind is Kind.RUN and 0 < block.length <= tuning.LONGEST_SWEPT_RUN:
        writes_parts = side == "write" and block.length < tuning.CACHE_LINE
        return tuning.LARGEST_CACHED_RESULT if writes_parts else tuning.SMALLEST_SWEPT_RUNS
    return math.inf


def _along_rows(block: Block, carving: Carving, width: int, side: Side) -> list[Loop]:
    in_block = len(carving.taken)
    _take_stretch(block, carving, width, side)
    return _ordered(carving, in_block, inner=boxes.OTHER_SIDE[side], outer=side)


def _take_stretch(block: Block, carving: Carving, width: int, side: Side) -> None:
    """Takes enough rows of `side` for a few lines in a row on the other."""
    if block.is_zip and block.streams:
        rows = width * carving.points() // carving.span(side, width)
        stretch = tuning.MOST_ZIPPED_ROWS // rows * carving.span(boxes.OTHER_SIDE[side], width)
        stretch = min(max(tuning.STREAMED_STRETCH, stretch), tuning.STREAM)
    elif block.is_zip:
        steps = tuning.MOST_ZIPPED_ROWS // len(block.rows)
        stretch = min(tuning.SWEPT_STRETCH, steps * tuning.CACHE_LINE)
    elif block.is_staged:
        stretch = tuning.SWEPT_STRETCH
    else:
        stretch = min(max(tuning.SWEPT_STRETCH, tuning.SWEPT_ROWS * block.length), tuning.STREAM)
    read, write = (0, stretch) if side == "read" else (stretch, 0)
    lengthen_streams(carving, width, tuning.CACHE_TILE, read, write, tuning.STREAM_GAP)


def _leaves_rows_half_read(block: Block, carving: Carving, width: int) -> bool:
    """Whether following the writes would keep too many rows of the operand open."""
    if block.kind is Kind.PERMUTE:
        read, write = (_uncrowded_stream(carving, width, side) for side in ("read", "write"))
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
        read, write = (goal, 0) if side == "read" else (0, goal)
        lengthen_streams(carving, width, tuning.CACHE_TILE, read, write, tuning.STREAM_GAP)
    first = next(iter(goals))
    return _ordered(carving, in_block, inner=first, outer="read" if streams else first)


def _ordered(carving: Carving, in_block: int, inner: Side, outer: Side) -> list[Loop]:
    """The loops taken after the block's along one side, then the free ones along another."""
    loops = _in_order(carving.taken[in_block:], inner) + _in_order(carving.free, outer)
    # A split that changed no order is undone: its short loops would mislead the prefetching.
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


def lengthen_streams(
    carving: Carving, width: int, most_bytes: int, read: int, write: int, gap: int = 0
) -> None:
    """Takes loops that lengthen the shorter of the two streams, up to `read` and `write` bytes.

    A stream goes on across `gap` bytes.
    """
    streams: dict[Side, int] = {"write": write, "read": read}
    growing = list(streams)
    while growing:
        side = min(growing, key=lambda side: carving.span(side, width, gap))
        span = carving.span(side, width, gap)
        steps = min(most_bytes // (width * carving.points()), streams[side] // span)
        loop = carving.next_loop(side, span, gap)
        if loop is None or steps < 2:
            growing.remove(side)
        else:
            carving.take(loop, steps, side)


def _uncrowded_stream(carving: Carving, width: int, side: Side) -> int:
    """How far a small block goes on along `side` before the other's lines evict each other."""
    span = carving.span(side, width)
    loop = carving.next_loop(side, span)
    if loop is None or width * carving.points() > tuning.SMALL_BLOCK:
        return tuning.STREAM
    steps = 2
    while steps < loop.size and steps * span < tuning.STREAM:
        if carving.crowding_with(loop, 2 * steps, boxes.OTHER_SIDE[side]) > tuning.CACHE_WAYS:
            return steps * span
        steps *= 2
    return tuning.STREAM


def _in_order(loops: Sequence[Loop], side: Side) -> list[Loop]:
    return sorted(boxes.merged(Box(0, 0, tuple(loops))).loops, key=lambda loop: getattr(loop, side))
