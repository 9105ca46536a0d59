"""Gather blocks: a table of short runs, which spares them the loops."""

from __future__ import annotations

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block, Kind, ints
from jaxpack.lowering.boxes import Loop, cache_lines, offsets
from jaxpack.lowering.carving import Carving, share_of


def gather_block(carving: Carving, width: int, packs: bool) -> Block | None:
    """For single elements, and for runs that are shorter than a lane."""
    run = carving.run_loop(width)
    if carving.box.is_fill or (run and (run.padding or run.size * width >= LANE)):
        return None
    length = width * (carving.take(run, run.size, "write").size if run else 1)
    loops: list[Loop] = []
    rows = offsets(loops, "read")
    while (loop := carving.next_loop("write", length * len(rows))) and not loop.padding:
        room = tuning.GATHER_RUNS // len(rows)
        if loop.read >= tuning.CACHE_LINE:
            room = min(room, tuning.GATHER_LINES // len(cache_lines(rows)))
        if (steps := _uncrowded_steps(carving, loop, room)) == 1:
            break
        loops.append(carving.take_exactly(loop, steps))
        rows = offsets(loops, "read")
    if len(rows) < tuning.FEWEST_GATHER_RUNS:
        return None
    return Block(Kind.GATHER, length, rows=ints(rows), lines=ints(cache_lines(rows)))


def _uncrowded_steps(carving: Carving, loop: Loop, room: int) -> int:
    """About `room` steps, or fewer if their lines would not last until the next block."""
    while room > 1:
        even = -(-loop.size // -(-loop.size // room))
        for steps in (share_of(loop, room, "write"), even):
            if carving.crowding_with(loop, steps, "read") <= tuning.CACHE_WAYS:
                return steps
        room //= 2
    return 1
