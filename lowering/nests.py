"""A box as loop nests around blocks, and what they cost."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.gathers import gather_cycles
from jaxpack.lowering.loop_order import Order, direct_order, loops_around
from jaxpack.lowering.options import block_options
from jaxpack.lowering.rounds import MOST_WINDOWS, registers_for
from jaxpack.lowering.short_rows import is_short
from jaxpack.lowering.shuffles import is_held

_TALLEST = 9  # kTallest in kernels/nest.h.


@dataclasses.dataclass(frozen=True)
class Nest:
    block: Block
    read: int
    write: int
    loops: tuple[Loop, ...]  # Innermost first.
    block_bytes: int
    legs: tuple[Nest, ...] = ()  # Of a relay.

    @property
    def blocks(self) -> int:
        return math.prod(loop.size for loop in self.loops)

    @property
    def moved(self) -> int:
        return self.blocks * self.block_bytes

    def cycles(self) -> float:
        """A rough cost of the instructions, which leaves out waiting for memory."""
        block, rows = self.block, len(self.block.rows)
        each: float = tuning.BLOCK_CYCLES
        if block.kind is Kind.SHUFFLE:
            together = tuning.SHUFFLED_TOGETHER
            if not is_held(block):
                together = min(together, self.loops[0].size)
            tables = tuning.LOOKUP_TABLE_CYCLES * (rows + block.length / LANE)
            each = tuning.LOOKUP_CYCLES * rows + tables / together
        elif block.kind is Kind.GATHER:
            each = gather_cycles(block, self.loops[0])
        elif block.kind is Kind.LIST:
            each = tuning.LIST_CYCLES + tuning.MOVE_CYCLES * rows
        elif block.kind is Kind.RELAY:
            each += sum(tuning.LEG_CYCLES + leg.cycles() for leg in self.legs)
        elif block.kind is Kind.PERMUTE:
            each = permute_cycles(rows, len(block.pieces), block.tables)
        elif block.is_zip:
            each += tuning.SQUARE_BYTE_CYCLES * self.block_bytes
        elif block.kind in (Kind.RUN, Kind.STREAM):
            each += tuning.BLOCK_CYCLES * bool(block.length and block.tail)
            each += 0 if block.length else tuning.FILL_BYTE_CYCLES * block.tail
        elif is_short(block):
            each += tuning.SHORT_ROW_CYCLES * rows * math.ceil(block.length / (2 * LANE))
        else:
            each = _network_cycles(block)
        sizes = [loop.size for loop in self.loops]
        by_level = each, tuning.SWEEP_CYCLES, tuning.PLANE_CYCLES
        return sum(cycles * math.prod(sizes[level:]) for level, cycles in enumerate(by_level))


Route: TypeAlias = tuple[Nest, list[Box]]  # A nest, and the parts of its box that it leaves over.


def _network_cycles(block: Block) -> float:
    rows = len(block.rows)
    ways = rows if _is_tall(block) else min(rows, LANE // block.width)
    # The last pass overlaps, both down the rows and along them.
    moved = math.ceil(rows / ways) * ways * math.ceil(block.length / LANE) * LANE
    per_byte = tuning.NETWORK_BYTE_CYCLES
    if block.width >= tuning.WORD and rows * block.width % tuning.CACHE_LINE == 0:
        per_byte = tuning.SQUARE_BYTE_CYCLES
    elif block.width == 1 and ways % 2 and ways > LANE // 2:
        per_byte = tuning.SPILLING_BYTE_CYCLES
    if block.kind is Kind.DEINTERLEAVE and _uses_one_lane_of_crowded_lines(block):
        per_byte = tuning.EVICTING_BYTE_CYCLES
    return tuning.NETWORK_CYCLES + tuning.ROW_CYCLES * rows + per_byte * moved


def _uses_one_lane_of_crowded_lines(block: Block) -> bool:
    column = len(block.rows) * block.width
    # The kernel has no square for a short column that fills no whole vectors.
    is_uneven = LANE < column < tuning.SHORTEST_UNEVEN_SQUARE and column % (2 * LANE) > 0
    is_one_lane = block.bytes_in_a_row() == LANE or (is_uneven and block.width < tuning.WORD)
    return is_one_lane and boxes.crowding(block.pieces) > tuning.MOST_CROWDED_PIECES


def _is_tall(block: Block) -> bool:
    """Whether a network's passes do not overlap; `IsTall` in kernels/patterns.cc agrees."""
    rows, per_lane = len(block.rows), LANE // block.width
    if rows % 2 == 0 or not per_lane < rows <= _TALLEST or block.length % LANE:
        return False
    return bool((np.diff(np.reshape(block.pieces, (-1, per_lane))) == rows * block.width).all())


def permute_cycles(rows: int, pieces: int, tables: int) -> float:
    """One for each load, permute and store, and more if the tables are read from memory."""
    registers = registers_for(max(rows, pieces))
    each = tuning.UNSHARED_PERMUTE_CYCLES if tables == MOST_WINDOWS else 1
    return tuning.BLOCK_CYCLES + rows + each * registers * math.log2(registers) + pieces


def total_cycles(nests: Iterable[Nest]) -> float:
    return sum(nest.cycles() for nest in nests)


def box_nests(whole: Box, width: int, packs: bool, cpu: Cpu) -> Iterator[Nest]:
    """The nest for the bulk of the box comes first, and those of its edges and padding follow."""
    pending = [whole]
    while pending:
        box = boxes.merged(pending.pop())
        options = [
            (direct_nest(block, carving, width, packs, cpu), carving)
            for block, carving in block_options(box, width, packs, cpu)
        ]
        if not options:
            pending += reversed(list(boxes.without_padded_loop(box, writes_padding=packs)))
            continue
        nest, carving = min(options, key=lambda option: _cycles_per_point(*option))
        yield nest
        pending += carving.leftovers


def _cycles_per_point(nest: Nest, carving: Carving) -> float:
    return nest.cycles() / (carving.box.points() - carving.points_left_over())


def direct_nest(block: Block, carving: Carving, width: int, packs: bool, cpu: Cpu) -> Nest:
    return nest_around(block, carving, width, direct_order(block, carving, width, packs, cpu))


def nest_around(block: Block, carving: Carving, width: int, order: Order) -> Nest:
    block_bytes = width * carving.points()
    loops = loops_around(block, carving, width, order)
    return Nest(block, carving.box.read, carving.box.write, tuple(loops), block_bytes)


def nests_around(
    block: Block, places: Box, order: Order, inside: Sequence[Loop] = (), width: int = 0
) -> Iterator[Nest]:
    """For a block at each point of `places`.

    It moves elements of `width` bytes along the loops `inside`, or else its `length` in a row.
    """
    carving = Carving(boxes.merged(places))
    carving.taken += inside
    yield nest_around(block, carving, width or block.length, order)
    for leftover in carving.leftovers:
        rest = leftover._replace(loops=leftover.loops[len(inside) :])
        yield from nests_around(block, rest, order, inside, width)


def in_step(nests: Sequence[Nest]) -> Iterator[Nest]:
    """Gives each nest the outermost loop of the costliest, if it has that loop too.

    A task moves the same fraction of every nest. It then finds the edges of its tiles in cache.
    """
    lead = max(nests, key=Nest.cycles).loops[-1]

    def overlaps_lead(loop: Loop) -> bool:
        return loop.write < lead.size * lead.write and lead.write < loop.size * loop.write

    for nest in nests:
        yield dataclasses.replace(nest, loops=tuple(sorted(nest.loops, key=overlaps_lead)))
