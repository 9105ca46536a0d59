"""The blocks that a kernel moves at the heart of a box."""

from __future__ import annotations

import dataclasses
import enum
import itertools

import numpy as np

from jaxpack.lowering import tuning
from jaxpack.lowering.boxes import PADDING_ROW, Side
from jaxpack.lowering.rounds import WINDOW, registers_for

LANE = 16
SCRATCH = 32 << 10  # kScratchBytes in kernels/nest.h.
MOVE_SIZES = (32, 16, 8, 4, 2, 1)  # kLongestMove and kMoveSizes there.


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
    ZIP: read a cache line at each offset of `rows`, and write one at each of `pieces`. The rows
      form `tail` sets, each interleaved as elements of `width` bytes. The sets then take turns,
      `length` bytes at a time. In both tables, offset i is the sum of those at the bits of i.
    UNZIP: the reverse.
    LIST: write `length` bytes, by one move for each of `rows`. The low 32 bits say where it reads,
      and the high ones where it writes. `pieces` count the moves of each of `MOVE_SIZES` in turn,
      and then those of each size that write padding.
    """

    RUN = 0
    INTERLEAVE = 1
    DEINTERLEAVE = 2
    SHUFFLE = 3
    GATHER = 4
    RELAY = 5
    PERMUTE = 6
    STREAM = 7
    ZIP = 8
    UNZIP = 9
    LIST = 10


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
    streams: bool = False  # Whether a zip, a permute or a staged network writes past the caches.
    is_staged: bool = False  # Whether a deinterleave writes only a few of its rows at a time.

    @property
    def is_network(self) -> bool:
        return self.kind in (Kind.INTERLEAVE, Kind.DEINTERLEAVE)

    @property
    def is_zip(self) -> bool:
        return self.kind in (Kind.ZIP, Kind.UNZIP)

    @property
    def is_streamed(self) -> bool:
        return self.streams or self.kind is Kind.STREAM

    @property
    def writes_across_lines(self) -> bool:
        """Whether some of the places that it writes lie no whole cache lines apart."""
        return any(at % tuning.CACHE_LINE for at in self.places("write") if at != PADDING_ROW)

    @property
    def tables(self) -> int:
        """How many tables of `indices` each round of a permute has."""
        rounds = registers_for(max(len(self.rows), len(self.pieces))).bit_length() - 1
        return len(self.indices) * np.int64().itemsize // (rounds * WINDOW)

    @property
    def is_long_run(self) -> bool:
        return self.kind is Kind.RUN and self.length >= tuning.LONG_RUN

    def places(self, side: Side) -> tuple[int, ...]:
        """The offsets that the block's tables list on `side`."""
        if self.kind is Kind.LIST or (self.kind is Kind.SHUFFLE and side == "write"):
            return ()
        reads_pieces = self.kind in (Kind.DEINTERLEAVE, Kind.UNZIP)
        return self.pieces if (side == "read") == reads_pieces else self.rows

    def bytes_in_a_row(self) -> int:
        """How many contiguous bytes a network's pieces cover before they turn to another place."""
        piece = max(LANE, len(self.rows) * self.width)
        in_a_row = (at == self.pieces[0] + i * piece for i, at in enumerate(self.pieces))
        return piece * len(list(itertools.takewhile(bool, in_a_row)))


def ints(array: np.ndarray) -> tuple[int, ...]:
    return tuple(array.tolist())
