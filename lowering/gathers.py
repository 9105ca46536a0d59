"""Gather blocks: a table of short runs, which spares them the loops."""

from __future__ import annotations

import math

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block, Kind, ints
from jaxpack.lowering.boxes import Loop, cache_lines, offsets
from jaxpack.lowering.carving import Carving, share_of

# What a pass of `kernels/gather_columns.h` transposes: rows, and columns by the length of a run.
_PASS_ROWS = 8
_PASS_COLUMNS = {3: 8, 5: 4, 6: 4, 7: 4}


def gather_block(carving: Carving, width: int, packs: bool) -> Block | None:
    """For single elements, and for runs that are shorter than a lane."""
    run = carving.run_loop(width)
    if carving.box.is_fill or (run and (run.padding or run.size * width >= LANE)):
        return None
    length = width * (carving.take(run, run.size, "write").size if run else 1)
    along = carving.next_loop("read", length)
    in_passes = along is not None and _has_columns(length, along)
    loops: list[Loop] = []
    rows = offsets(loops, "read")
    while (loop := carving.next_loop("write", length * len(rows))) and not loop.padding:
        if in_passes and loop == along and len(rows) >= _PASS_ROWS:
            break
        room = tuning.GATHER_RUNS // len(rows)
        if loop.read >= tuning.CACHE_LINE:
            room = min(room, tuning.GATHER_LINES // len(cache_lines(rows)))
        if (steps := _uncrowded_steps(carving, loop, room, in_passes)) == 1:
            break
        loops.append(carving.take_exactly(loop, steps))
        rows = offsets(loops, "read")
    if len(rows) < tuning.FEWEST_GATHER_RUNS:
        return None
    return Block(Kind.GATHER, length, rows=ints(rows), lines=ints(cache_lines(rows)))


def moves_columns(block: Block, inner: Loop) -> bool:
    """Whether several steps of the loop around it move at once, as in `ChooseGathers`."""
    has_rows = block.kind is Kind.GATHER and len(block.rows) >= _PASS_ROWS
    return has_rows and _has_columns(block.length, inner)


def gather_cycles(block: Block, inner: Loop) -> float:
    if not moves_columns(block, inner):
        return tuning.GATHER_BLOCK_CYCLES + tuning.GATHER_CYCLES * len(block.rows)
    # The last pass overlaps, both down the rows and along them.
    sides = (len(block.rows), _PASS_ROWS), (inner.size, _PASS_COLUMNS[block.length])
    runs = math.prod(math.ceil(size / at_once) * at_once for size, at_once in sides)
    return tuning.COLUMN_BYTE_CYCLES * block.length * runs / inner.size


def _has_columns(length: int, along: Loop) -> bool:
    return along.read == length and along.size >= _PASS_COLUMNS.get(length, math.inf)


def _uncrowded_steps(carving: Carving, loop: Loop, room: int, in_passes: bool) -> int:
    """About `room` steps, or fewer if their lines would not last until the next block."""
    while room > 1:
        even = -(-loop.size // -(-loop.size // room))
        options = share_of(loop, room, "write"), even
        if in_passes and loop.size >= 2 * room:
            options = room, even
        for steps in options:
            if carving.crowding_with(loop, steps, "read") <= tuning.CACHE_WAYS:
                return steps
        room //= 2
    return 1
