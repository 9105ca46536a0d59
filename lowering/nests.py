"""A box as loop nests around blocks, with the loops ordered for the caches."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind, choose_block
from jaxpack.lowering.boxes import Box, Loop, Side
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.rounds import registers_for


@dataclasses.dataclass(frozen=True)
class Nest:
    block: Block
    read: int
    write: int
    loops: tuple[Loop, ...]  # Innermost first.
    ahead: tuple[int, int]  # Prefetch distances, to read and to write.
    legs: tuple[Nest, ...] = ()  # Of a relay.

    def cycles(self) -> float:
        """A rough cost of the instructions, which leaves out waiting for memory."""
        block, rows = self.block, len(self.block.rows)
        each: float = tuning.BLOCK_CYCLES
        if block.kind is Kind.SHUFFLE:
            each += tuning.LOOKUP_CYCLES * rows
        elif block.kind is Kind.GATHER:
            each += tuning.GATHER_CYCLES * (rows + len(block.lines))
        elif block.kind is Kind.RELAY:
            each += sum(tuning.LEG_CYCLES + leg.cycles() for leg in self.legs)
        elif block.kind is Kind.PERMUTE:
            each = permute_cycles(rows, len(block.pieces))
        elif block.kind in (Kind.RUN, Kind.STREAM):
            each += tuning.BLOCK_CYCLES * bool(block.length and block.tail)
        else:
            each = _network_cycles(block)
        return each * math.prod(loop.size for loop in self.loops)


def _network_cycles(block: Block) -> float:
    rows = len(block.rows)
    ways = min(rows, LANE // block.width)
    moved = math.ceil(rows / ways) * ways * block.length  # The last pass overlaps.
    per_byte = tuning.NETWORK_BYTE_CYCLES
    if block.width >= tuning.WORD and rows * block.width % tuning.CACHE_LINE == 0:
        per_byte = tuning.SQUARE_BYTE_CYCLES
    elif LANE // 2 < ways < LANE:
        per_byte = tuning.SPILLING_BYTE_CYCLES
    return tuning.NETWORK_CYCLES + per_byte * moved


def permute_cycles(rows: int, pieces: int) -> float:
    """One for each load, permute and store."""
    registers = registers_for(max(rows, pieces))
    return tuning.BLOCK_CYCLES + rows + registers * math.log2(registers) + pieces


def total_cycles(nests: Iterable[Nest]) -> float:
    return sum(nest.cycles() for nest in nests)


def box_nests(whole: Box, width: int, packs: bool) -> Iterator[Nest]:
    pending = [whole]
    while pending:
        box = boxes.merged(pending.pop())
        chosen = choose_block(box, width, packs)
        if chosen is None:
            pending += boxes.without_padded_loop(box, writes_padding=packs)
            continue
        yield nest_around(*chosen, width)
        pending += chosen[1].leftovers


def nest_around(block: Block, carving: Carving, width: int, follows: Side = "write") -> Nest:
    """The free loops of `carving` in the order of one side, around the block that it has taken."""
    block_bytes, in_block = width * carving.points(), len(carving.taken)
    is_long_run = block.kind is Kind.RUN and block.length >= tuning.LONG_RUN
    if not (carving.box.is_fill or is_long_run):
        write = _uncrowded_stream(carving, width)
        lengthen_streams(carving, width, tuning.CACHE_TILE, read=tuning.STREAM, write=write)
    inner, outer = (_in_order(part, follows) for part in (carving.taken[in_block:], carving.free))
    loops = inner + outer or [Loop(1, 0, 0)]
    return Nest(
        block, carving.box.read, carving.box.write, tuple(loops), _ahead(loops, block_bytes)
    )


def _uncrowded_stream(carving: Carving, width: int) -> int:
    """How far a small block writes on before the lines that it reads evict each other."""
    span = carving.span("write", width)
    loop = carving.next_loop("write", span)
    if loop is None or width * carving.points() > tuning.SMALL_BLOCK:
        return tuning.STREAM
    steps = 2
    while steps < loop.size and steps * span < tuning.STREAM:
        doubled = loop._replace(size=min(2 * steps, loop.size))
        if boxes.crowding([*carving.taken, doubled], "read") > tuning.CACHE_WAYS:
            return steps * span
        steps *= 2
    return tuning.STREAM


def lengthen_streams(carving: Carving, width: int, most_bytes: int, read: int, write: int) -> None:
    """Takes loops that lengthen the shorter of the two streams, up to `read` and `write` bytes."""
    streams: dict[Side, int] = {"write": write, "read": read}
    growing = list(streams)
    while growing:
        side = min(growing, key=lambda side: carving.span(side, width))
        span = carving.span(side, width)
        steps = min(most_bytes // (width * carving.points()), streams[side] // span)
        loop = carving.next_loop(side, span)
        if loop is None or steps < 2:
            growing.remove(side)
        else:
            carving.take(loop, steps, side)


def in_step(nests: Sequence[Nest]) -> Iterator[Nest]:
    """Gives each nest the outermost loop of the costliest, if it has that loop too.

    A task moves the same fraction of every nest. It then finds the edges of its tiles in cache.
    """
    lead = max(nests, key=Nest.cycles).loops[-1]

    def overlaps_lead(loop: Loop) -> bool:
        return loop.write < lead.size * lead.write and lead.write < loop.size * loop.write

    for nest in nests:
        yield dataclasses.replace(nest, loops=tuple(sorted(nest.loops, key=overlaps_lead)))


def _in_order(loops: Sequence[Loop], side: Side) -> list[Loop]:
    return sorted(boxes.merged(Box(0, 0, tuple(loops))).loops, key=lambda loop: getattr(loop, side))


def _ahead(loops: Sequence[Loop], block_bytes: int) -> tuple[int, int]:
    """The offsets of the block that runs about `PREFETCH_DISTANCE` bytes later."""
    steps = -(-tuning.PREFETCH_DISTANCE // block_bytes)
    for loop in loops:
        # A smaller move would name a cache line that is already in use.
        stride = max(1, min(loop.read or loop.write, loop.write))
        leap = max(steps, -(-2 * tuning.CACHE_LINE // stride))
        if 2 * leap <= loop.size:
            return leap * loop.read, leap * loop.write
        steps = -(-steps // loop.size)
    return 0, 0
