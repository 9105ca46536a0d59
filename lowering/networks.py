"""Network blocks: which loops a register transpose takes, and which side has its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block, Kind, ints
from jaxpack.lowering.boxes import (
    OTHER_SIDE,
    PADDING_ROW,
    Box,
    Loop,
    Side,
    cache_lines,
    crowding,
    offsets,
)
from jaxpack.lowering.carving import Carving, share_of
from jaxpack.lowering.cpu import ZEN_5, Cpu


def network_block(box: Box, width: int, packs: bool, cpu: Cpu) -> tuple[Block, Carving] | None:
    """A register transpose, for runs of 1, 2, 4, 8 or 16 bytes."""

    def carved(has_few_rows: bool) -> tuple[Block, Carving] | None:
        carving = Carving(box)
        block = _network(carving, width, packs, cpu, has_few_rows)
        return (block, carving) if block else None

    square = carved(has_few_rows=False)
    if square and cpu.amd_family >= ZEN_5 and _gains_by_few_rows(square[0]):
        return carved(has_few_rows=True) or square
    return square


def _gains_by_few_rows(square: Block) -> bool:
    """Whether the usual block writes short stretches that crowd a cache set."""
    column, written = len(square.rows) * square.width, square.places("write")
    straddles, is_word = square.writes_across_lines, square.width == tuning.WORD
    most = tuning.MOST_CROWDED_PIECES if is_word and not straddles else tuning.CACHE_WAYS
    is_crowded = crowding(written, tuning.CACHE_LINE) > most
    if not is_crowded or min(square.length, column) < tuning.CACHE_LINE:
        return False
    writes_rows = square.kind is Kind.DEINTERLEAVE
    if square.width <= tuning.WORD:
        # Bytes need all of their 64 rows for a column of one line.
        gains = len(written) > tuning.MOST_CROWDED_ROWS or (is_word and straddles)
        return square.width > 1 and writes_rows and gains
    if straddles:
        return True
    # Rows of whole lanes do better in a permute.
    return column > tuning.CROWDED_COLUMN and not (writes_rows and square.width == LANE)


def take_element(carving: Carving, width: int) -> int | None:
    """Takes the run that moves as one element. Returns its bytes, if a lane holds whole ones."""
    if run := carving.run_loop(width):
        if run.padding or run.size * width > LANE:
            return None
        width *= carving.take(run, run.size, "write").size
    return None if carving.box.is_fill or LANE % width else width


def _network(
    carving: Carving, width: int, packs: bool, cpu: Cpu, has_few_rows: bool
) -> Block | None:
    """With `has_few_rows`, it writes long rows, just enough of them for pieces of whole lines."""
    if (unit := take_element(carving, width)) is None:
        return None
    width = unit
    chains = _take_chains(carving, width, "write" if packs else "read", cpu, has_few_rows)
    padded = any(loop.padding for loop in carving.taken)
    read, write = _length(chains["read"], width), _length(chains["write"], width)
    sides: list[Side] = ["write", "read"]
    if padded:
        sides = ["read" if packs else "write"]
    elif has_few_rows:
        sides = ["write"]
    elif cpu.is_newer_intel and read >= tuning.CACHE_LINE and write % tuning.CACHE_LINE == 0:
        sides.reverse()  # Its prefetchers follow the rows, and the pieces get ours.
    else:
        sides.sort(key=lambda side: _row_cost(chains[side], side, width))
    blocks = (network_along(side, chains, width) for side in sides)
    return next(filter(None, blocks), None)


def _take_chains(
    carving: Carving, width: int, packed_side: Side, cpu: Cpu, has_few_rows: bool
) -> dict[Side, list[Loop]]:
    """For each side, loops that are contiguous there. No loop serves both."""
    chains: dict[Side, list[Loop]] = {"read": [], "write": []}
    counts: dict[Side, int] = {"read": 1, "write": 1}
    square = 1 << math.isqrt(tuning.SQUARE_BLOCK // width - 1).bit_length()
    growing: list[Side] = [packed_side, OTHER_SIDE[packed_side]]
    while growing:
        # A loop that both could take goes to the side that does not yet fill whole lanes.
        side = min(growing, key=lambda side: (counts[side] * width % LANE == 0, counts[side]))
        other, count = OTHER_SIDE[side], counts[side]
        loop = carving.next_loop(side, count * width)
        if loop and loop.padding:
            is_short = count * loop.size <= tuning.MOST_PADDED_ROWS
            loop = loop if side == packed_side and is_short else None
        goal, across = square, counts[other]
        if has_few_rows:
            rows = min(tuning.MOST_CROWDED_ROWS, tuning.CROWDED_COLUMN // width)
            goal = rows if side == "read" else tuning.CROWDED_ROW_ELEMENTS
        elif loop and (other not in growing or across > 1):
            more = carving.next_loop(other, across * width) if other in growing else None
            if more and more != loop:
                across = max(across, min(across * more.size, square))
            goal = _chain_goal(carving, loop, side, width, count, across, square, cpu)
        if loop and not loop.padding and count * 2 > goal and cpu.amd_family >= ZEN_5:
            goal = count * _steps_to_whole_vectors(count * width)
        if loop is None or count * 2 > goal:
            growing.remove(side)
            continue
        chains[side].append(_take(carving, loop, -(-goal // count), side, width))
        counts[side] *= chains[side][-1].size
    return chains


def _take(carving: Carving, loop: Loop, goal: int, side: Side, width: int) -> Loop:
    """No network could move a leftover of less than a lane, so it gets one more share."""
    steps = share_of(loop, goal, side)
    extra = loop.size % steps
    is_thin = extra * getattr(loop, side) < LANE
    if is_thin and loop.size > 2 * steps and extra >= tuning.MOST_LEFT_THIN * width * loop.size:
        loop = carving.leave_over(loop, steps + extra)
    return carving.take_exactly(loop, steps)


def _chain_goal(
    carving: Carving,
    loop: Loop,
    side: Side,
    width: int,
    count: int,
    across: int,
    least: int,
    cpu: Cpu,
) -> int:
    """How long a chain of `count` should get by `loop`, if the other one ends at `across`."""
    other, column = OTHER_SIDE[side], across * width
    scatters = column < tuning.CACHE_LINE and getattr(loop, other) != carving.span(other, width)
    has_few_bytes = width == 1 and column < tuning.CACHE_LINE
    is_uncached = carving.box.points() > tuning.L2_CACHE
    is_short = scatters or (has_few_bytes and is_uncached and cpu.is_older_amd)
    goal = max(least, (tuning.SCATTERING_BLOCK if is_short else tuning.NARROW_BLOCK) // column)
    if not (scatters and side == "read"):
        return goal
    steps = -(-goal // count)
    while steps > 1 and carving.crowding_with(loop, steps, "write") > tuning.MOST_CROWDED_PIECES:
        steps //= 2
    return count * steps


def _steps_to_whole_vectors(length: int) -> int:
    """How often to repeat a short chain, whose last pass would overlap much of the one before."""
    if not LANE < length < tuning.LONGEST_UNEVEN_CHAIN:
        return 1
    return min(math.lcm(length, tuning.CACHE_LINE), tuning.EVENED_CHAIN) // length


def _length(chain: Sequence[Loop], width: int) -> int:
    return width * math.prod(loop.size for loop in chain)


def _row_cost(chain: Sequence[Loop], side: Side, width: int) -> tuple[int, ...]:
    """Rows should fill a vector, leave the uncrowded side to the pieces, and be long."""
    length = _length(chain, width)
    crowd = max(crowding(offsets(chain, OTHER_SIDE[side])), tuning.CACHE_WAYS)
    return -min(length, tuning.CACHE_LINE), crowd, -length


def network_along(side: Side, chains: dict[Side, list[Loop]], width: int) -> Block | None:
    """The network whose rows are contiguous on `side`."""
    per_lane = LANE // width
    rows = offsets(chains[OTHER_SIDE[side]], side)
    columns = offsets(chains[side], OTHER_SIDE[side])
    if len(rows) < 2 or len(columns) < max(per_lane, 2):
        return None
    ways = min(len(rows), per_lane)
    if side == "write":
        rows = rows[: max(ways, 2, np.flatnonzero(rows != PADDING_ROW)[-1] + 1)]
    starts = np.minimum(np.arange(0, len(columns), per_lane), len(columns) - per_lane)
    grouped = columns[starts[:, None] + np.arange(per_lane)]
    lanes = (grouped[:, :, None] + width * np.arange(ways)).reshape(-1, per_lane)
    if (np.diff(lanes) != width).any():
        return None
    kind = Kind.INTERLEAVE if side == "read" else Kind.DEINTERLEAVE
    lines = ints(cache_lines(columns[:, None] + width * np.arange(len(rows))))
    return Block(kind, len(columns) * width, width, 0, ints(rows), ints(lanes[:, 0]), lines)
