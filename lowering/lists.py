"""List blocks: a table of moves, which covers runs of any lengths and the padding between them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxpack.lowering.blocks import MOVE_SIZES, Block, Kind, ints
from jaxpack.lowering.boxes import PADDING_ROW

FURTHEST_MOVE = (1 << 31) - 1  # Both of its offsets share one signed word.


class _Runs(NamedTuple):
    """In the result's order. `rooms` say how many bytes a move from their starts may cover."""

    reads: np.ndarray
    writes: np.ndarray
    lengths: np.ndarray
    rooms: np.ndarray


def list_block(reads: np.ndarray, writes: np.ndarray, width: int) -> Block:
    """Moves an element from each of `reads`, or padding for a `PADDING_ROW`, to its write."""
    runs = _runs(reads, writes, width)
    sizes = _move_sizes(runs)
    counts = -(-runs.lengths // sizes)
    run = np.repeat(np.arange(len(counts)), counts)
    nth = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    # The last move of a longer run overlaps the one before it.
    at = np.minimum(nth * sizes[run], np.maximum(runs.lengths - sizes, 0)[run])
    is_fill = runs.reads[run] == PADDING_ROW
    groups = np.log2(MOVE_SIZES[0] // sizes[run]).astype(int) + len(MOVE_SIZES) * is_fill
    moves = (runs.writes[run] + at) << 32 | np.where(is_fill, 0, runs.reads[run] + at)
    rows = moves[np.argsort(groups, kind="stable")]
    in_groups = np.bincount(groups, minlength=2 * len(MOVE_SIZES))
    return Block(Kind.LIST, width * len(writes), rows=ints(rows), pieces=ints(in_groups))


def _runs(reads: np.ndarray, writes: np.ndarray, width: int) -> _Runs:
    order = np.argsort(writes)
    reads, writes = reads[order], writes[order]
    pads, follows = reads == PADDING_ROW, np.diff(writes) == width
    continues = follows & (pads[1:] == pads[:-1]) & (pads[1:] | (np.diff(reads) == width))
    first = np.flatnonzero(np.append(True, ~continues))
    lengths = width * np.diff(first, append=len(writes))
    # Past these ends, the bytes may be another thread's, or lie outside the array.
    ends = writes[np.append(~follows, True)] + width
    write_rooms = ends[np.searchsorted(ends, writes[first], "right")] - writes[first]
    rooms = np.minimum(write_rooms, reads.max() + width - reads[first])
    return _Runs(reads[first], writes[first], lengths, np.where(pads[first], 0, rooms))


def _move_sizes(runs: _Runs) -> np.ndarray:
    """One size for all runs that have room, and exact ones for the rest.

    Longer moves come first and padding last, so whatever one writes too much is mended.
    """
    real = runs.lengths[runs.reads != PADDING_ROW]
    # A longer move crosses more cache lines, so it must save a few.
    usual = min(MOVE_SIZES, key=lambda size: np.ceil(real / size).sum() * (1 + size / 100))
    exact = np.minimum(1 << np.log2(runs.lengths).astype(int), MOVE_SIZES[0])
    exact = np.where(runs.reads == PADDING_ROW, exact, np.minimum(exact, usual))
    return np.where(runs.rooms >= usual, usual, exact)
