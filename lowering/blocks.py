"""Choosing the block that a kernel moves at the heart of a box."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxpack.lowering import tuning
from jaxpack.lowering.boxes import PADDING_ROW, Box, Loop, Side, cache_lines, crowding, offsets
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu

LANE = 16
_OTHER: dict[Side, Side] = {"read": "write", "write": "read"}


class Kind(enum.IntEnum):
    """What a block's fields mean; `kernels/nest.h` has the same numbers.

    RUN: copy `length` bytes, then write `tail` bytes of padding.
    INTERLEAVE: read `length` bytes at each offset of `rows`, and transpose them as
      elements of `width` bytes. `pieces` says where each 16 bytes of the outcome go,
      for the first lane of rows. A `PADDING_ROW` reads as the padding value. `lines`
      are the pieces' cache lines, to prefetch.
    DEINTERLEAVE: the reverse. A `PADDING_ROW` is dropped.
    SHUFFLE: write `length` bytes, each 16 of them looked up in `width` windows that
      start at `rows`. `pieces` holds 16 byte indices for each window, 255 for none.
      `lines` are the cache lines that it reads, to prefetch.
    GATHER: read `length` bytes at each offset of `rows`, and write them end to end.
      `lines` are their cache lines, to prefetch.
    RELAY: the next `width` nests fill a scratch buffer of `length` bytes, and the
      `tail` nests after them drain it.
    PERMUTE: read `tail` bytes at each offset of `rows`, and write `length` bytes at each of
      `pieces`. In between, `indices` rearrange units of `width` bytes (see `rounds.py`).
    STREAM: a RUN whose whole cache lines bypass the caches.
    """

    RUN = 0
    INTERLEAVE = 1
    DEINTERLEAVE = 2
    SHUFFLE = 3
    GATHER = 4
    RELAY = 5
    PERMUTE = 6
    STREAM = 7


@dataclasses.dataclass(frozen=True)
class Block:
    kind: Kind
    length: int
    width: int = 0
    tail: int = 0
    rows: tuple[int, ...] = ()
    pieces: tuple[int, ...] = ()
    lines: tuple[int, ...] = ()
    indices: tuple[int, ...] = ()

    def places(self, side: Side) -> tuple[int, ...]:
        """The offsets that the block's tables list on `side`."""
        if self.kind is Kind.SHUFFLE and side == "write":
            return ()
        return self.pieces if (side == "read") == (self.kind is Kind.DEINTERLEAVE) else self.rows

    def bytes_in_a_row(self) -> int:
        """How many contiguous bytes a network's pieces cover before they turn to another place."""
        piece = max(LANE, len(self.rows) * self.width)
        in_a_row = (at == self.pieces[0] + i * piece for i, at in enumerate(self.pieces))
        return piece * len(list(itertools.takewhile(bool, in_a_row)))


def block_options(box: Box, width: int, packs: bool, cpu: Cpu) -> Iterator[tuple[Block, Carving]]:
    """The blocks worth weighing for a merged box. Each takes in its padded loop, if it has one."""
    network = functools.partial(_network, cpu=cpu)
    for carve in (network, _shuffle, _gather, _run):
        carving = Carving(box)
        block = carve(carving, width, packs)
        if block and not any(loop.padding for loop in carving.free):
            yield block, carving
            if carve is _gather or (
                carve is network and block.length * len(block.rows) >= tuning.SMALLEST_NETWORK
            ):
                return


def _run_loop(carving: Carving, width: int) -> Loop | None:
    """The loop that is contiguous on both sides."""
    loop = carving.next_loop("write", width)
    if loop and (carving.box.is_fill or loop.read == width or loop.size - loop.padding == 1):
        return loop
    return None


def _run(carving: Carving, width: int, packs: bool) -> Block | None:
    loop = _run_loop(carving, width)
    if loop and loop.padding and (not packs or loop.size * width > tuning.LONGEST_RUN):
        return None
    loop = carving.take(loop, tuning.LONGEST_RUN // width, "write") if loop else Loop(1, 0, 0)
    padding = loop.size if carving.box.is_fill else loop.padding
    return Block(Kind.RUN, (loop.size - padding) * width, tail=padding * width)


def _gather(carving: Carving, width: int, packs: bool) -> Block | None:
    """A table of short runs, which spares them the loops."""
    run = _run_loop(carving, width)
    if carving.box.is_fill or (run and (run.padding or run.size * width >= LANE)):
        return None
    length = total = width * (carving.take(run, run.size, "write").size if run else 1)
    loops = []
    while (room := tuning.GATHER_RUNS * length // total) > 1:
        loop = carving.next_loop("write", total)
        if loop is None or loop.padding:
            break
        loops.append(carving.take(loop, room, "write"))
        total *= loops[-1].size
    rows = offsets(loops, "read")
    if len(rows) < tuning.FEWEST_GATHER_RUNS:
        return None
    return Block(Kind.GATHER, length, rows=ints(rows), lines=ints(cache_lines(rows)))


def _network(carving: Carving, width: int, packs: bool, cpu: Cpu) -> Block | None:
    """A register transpose, for runs of 1, 2, 4, 8 or 16 bytes."""
    if run := _run_loop(carving, width):
        if run.padding or run.size * width > LANE:
            return None
        width *= carving.take(run, run.size, "write").size
    if carving.box.is_fill or LANE % width:
        return None
    chains = _take_chains(carving, width, "write" if packs else "read")
    padded = any(loop.padding for loop in carving.taken)
    read, write = (width * math.prod(loop.size for loop in chains[side]) for side in _OTHER)
    sides: list[Side] = ["write", "read"]
    if padded:
        sides = ["read" if packs else "write"]
    elif cpu.is_newer_intel and read >= tuning.CACHE_LINE and write % tuning.CACHE_LINE == 0:
        sides.reverse()  # Its prefetchers follow the rows, and the pieces get ours.
    else:
        sides.sort(key=lambda side: _row_cost(chains[side], side, width))
    blocks = (_network_along(side, chains, width) for side in sides)
    return next(filter(None, blocks), None)


def _take_chains(carving: Carving, width: int, packed_side: Side) -> dict[Side, list[Loop]]:
    """For each side, loops that are contiguous there. No loop serves both."""
    chains: dict[Side, list[Loop]] = {"read": [], "write": []}
    counts: dict[Side, int] = {"read": 1, "write": 1}
    square = 1 << math.isqrt(tuning.SQUARE_BLOCK // width - 1).bit_length()
    growing: list[Side] = [packed_side, _OTHER[packed_side]]
    while growing:
        # A loop that both could take goes to the side that does not yet fill whole lanes.
        side = min(growing, key=lambda side: (counts[side] * width % LANE == 0, counts[side]))
        other, count = _OTHER[side], counts[side]
        loop = carving.next_loop(side, count * width)
        if loop and loop.padding:
            is_short = count * loop.size <= tuning.MOST_PADDED_ROWS
            loop = loop if side == packed_side and is_short else None
        goal, across = square, counts[other]
        if loop and (other not in growing or across > 1):
            more = carving.next_loop(other, across * width) if other in growing else None
            if more and more != loop:
                across = max(across, min(across * more.size, square))
            goal = _chain_goal(carving, loop, side, width, count, across, square)
        if loop is None or count * 2 > goal:
            growing.remove(side)
            continue
        chains[side].append(carving.take(loop, -(-goal // count), side))
        counts[side] *= chains[side][-1].size
    return chains


def _chain_goal(
    carving: Carving, loop: Loop, side: Side, width: int, count: int, across: int, least: int
) -> int:
    """How long a chain of `count` should get by `loop`, if the other one ends at `across`."""
    other, column = _OTHER[side], across * width
    scatters = column <= LANE and getattr(loop, other) != carving.span(other, width)
    goal = max(least, (tuning.SCATTERING_BLOCK if scatters else tuning.NARROW_BLOCK) // column)
    if not (scatters and side == "read"):
        return goal
    steps = -(-goal // count)
    while steps > 1 and carving.crowding_with(loop, steps, "write") > tuning.MOST_CROWDED_PIECES:
        steps //= 2
    return count * steps


def _row_cost(chain: Sequence[Loop], side: Side, width: int) -> tuple[int, ...]:
    """Rows should fill a vector, leave the uncrowded side to the pieces, and be long."""
    length = width * math.prod(loop.size for loop in chain)
    crowd = max(crowding(offsets(chain, _OTHER[side])), tuning.CACHE_WAYS)
    return -min(length, tuning.CACHE_LINE), crowd, -length


def _network_along(side: Side, chains: dict[Side, list[Loop]], width: int) -> Block | None:
    """The network whose rows are contiguous on `side`."""
    per_lane = LANE // width
    rows = offsets(chains[_OTHER[side]], side)
    columns = offsets(chains[side], _OTHER[side])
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


def _shuffle(carving: Carving, width: int, packs: bool) -> Block | None:
    """Byte look-ups, where a window holds more than one run of the result."""
    run = _run_loop(carving, width)
    run_bytes = run.size * width if run else width
    if carving.box.is_fill or run_bytes > LANE:
        return None
    length = width
    while length * 2 <= tuning.SHUFFLE_BLOCK and (loop := carving.next_loop("write", length)):
        if loop.padding and (not packs or loop.size > tuning.MOST_PADDED_ROWS):
            return None
        length *= carving.take(loop, tuning.SHUFFLE_BLOCK // length, "write").size
    sources = offsets([Loop(width, 1, 1), *carving.taken], "read")
    last_start = int(sources.max()) + 1 - LANE
    if length < LANE or last_start < 0:
        return None
    lanes = [sources[min(at, length - LANE) :][:LANE] for at in range(0, length, LANE)]
    lookups = [_windows(lane, last_start) for lane in lanes]
    windows = max(map(len, lookups))
    unused = (0, np.full(LANE, 255, np.uint8))
    table = [entry for each in lookups for entry in each + [unused] * (windows - len(each))]
    indices = np.concatenate([indices for _, indices in table]).view(np.int64)
    starts = tuple(start for start, _ in table)
    lines = ints(cache_lines(sources))
    return Block(Kind.SHUFFLE, length, windows, 0, starts, ints(indices), lines)


def _windows(sources: np.ndarray, last_start: int) -> list[tuple[int, np.ndarray]]:
    """The fewest windows that hold all `sources`, each with its look-up indices."""
    windows = []
    left = sources != PADDING_ROW
    while left.any():
        start = min(int(sources[left].min()), last_start)
        found = left & (sources < start + LANE)
        windows.append((start, np.where(found, sources - start, 255).astype(np.uint8)))
        left &= ~found
    return windows


def ints(array: np.ndarray) -> tuple[int, ...]:
    return tuple(array.tolist())
