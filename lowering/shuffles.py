"""Shuffle blocks: the tables that look up each byte of the result."""

from __future__ import annotations

import numpy as np

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block, Kind, ints
from jaxpack.lowering.boxes import PADDING_ROW, Loop, cache_lines, offsets
from jaxpack.lowering.carving import Carving

_HELD_LENGTHS = (64, 96)
_MOST_HELD_WINDOWS = 3


def shuffle_block(carving: Carving, width: int, packs: bool) -> Block | None:
    """Byte look-ups, where a window holds more than one run of the result."""
    run = carving.run_loop(width)
    run_bytes = run.size * width if run else width
    if carving.box.is_fill or run_bytes > LANE:
        return None
    length = width
    while length * 2 <= tuning.SHUFFLE_BLOCK and (loop := carving.next_loop("write", length)):
        if loop.padding and (not packs or loop.size > tuning.MOST_PADDED_ROWS):
            return None
        if held := _take_held(carving, loop, width):
            return held
        length *= carving.take(loop, tuning.SHUFFLE_BLOCK // length, "write").size
    if length == run_bytes:
        return None  # A run block is twice as fast.
    return looking_up(offsets([Loop(width, 1, 1), *carving.taken], "read"))


def is_held(block: Block) -> bool:
    """Whether registers hold its tables; `ChooseShuffles` in kernels/shuffle.h decides alike."""
    return block.length in _HELD_LENGTHS and block.width <= _MOST_HELD_WINDOWS


def _take_held(carving: Carving, loop: Loop, width: int) -> Block | None:
    """Takes a few steps of a long loop with close reads, if they make a held block."""
    is_long = loop.size * loop.write >= tuning.SHORTEST_HELD_SWEEP
    steps = next((length // loop.write for length in _HELD_LENGTHS if length % loop.write == 0), 0)
    if not is_long or steps < 2 or loop.padding or loop.read > tuning.CACHE_LINE:
        return None
    taken = [Loop(width, 1, 1), *carving.taken, loop._replace(size=steps)]
    block = looking_up(offsets(taken, "read"))
    if not (block and is_held(block)):
        return None
    carving.take_exactly(loop, steps)
    return block


def looking_up(sources: np.ndarray) -> Block | None:
    """The shuffle that writes the bytes at these offsets in a row, if there are enough."""
    length, last_start = len(sources), int(sources.max()) + 1 - LANE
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
