"""Zip blocks: the fewest whole cache lines that a register transpose turns into whole lines."""

from __future__ import annotations

import math
import re

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block, Kind, ints
from jaxpack.lowering.boxes import SIDES, Loop, Side, crowding, offsets
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.rounds import MOST_WINDOWS


def zip_block(carving: Carving, width: int) -> Block | None:
    """The block for this box, if it has one."""
    if carving.box.is_fill or carving.has_free_padding():
        return None
    if not all(take_span(carving, width, side, tuning.CACHE_LINE) for side in SIDES):
        return None
    if width * carving.points() > MOST_WINDOWS * tuning.CACHE_LINE:
        return None
    if carving.share_left_over() > tuning.MOST_LEFT_BY_ZIPS:
        return None
    # Each doubling of a loop is one bit of the addresses on both sides.
    bits = [
        Loop(2, loop.read << shift, loop.write << shift)
        for loop in carving.taken
        for shift in range(loop.size.bit_length() - 1)
    ]
    while width < LANE and Loop(2, width, width) in bits:
        bits.remove(Loop(2, width, width))
        width *= 2
    return _zip_along(bits, width, *SIDES) or _zip_along(bits, width, *SIDES[::-1])


def is_fastest(block: Block, carving: Carving, width: int, network: Block | None) -> bool:
    """Whether a zip beats a run or `network`, if none of them streams."""
    # Such a network comes back to each line for every piece of it.
    scatters = network is not None and network.bytes_in_a_row() < tuning.CACHE_LINE
    if network and not scatters and carving.share_left_over() > tuning.MOST_LEFT_BESIDE_NETWORK:
        return False
    size = width * carving.box.points()
    # From memory, a tall network's longer stretches of each row beat a zip of wide elements.
    is_tall = network is not None and len(network.rows) >= tuning.TALL_NETWORK
    is_cached = size <= tuning.LARGEST_CACHED_RESULT
    if is_tall and not (scatters or is_cached) and block.width >= 2 * tuning.WORD:
        return False
    if len(block.rows) < MOST_WINDOWS:
        return block.width < LANE or block.length == LANE  # Or it moves runs of two lanes.
    # So many lines do not fit the registers. That pays only if they lie apart, and if a network
    # would lose the lines that it has half written, or beyond the L2 cache scatter or keep more
    # rows open.
    are_apart = tuning.CACHE_LINE not in (*block.rows, *block.pieces)
    is_aligned = math.gcd(*block.rows, *block.pieces) % tuning.CACHE_LINE == 0
    is_crowded = crowding(block.places("write")) >= tuning.CACHE_WAYS
    is_large = size > tuning.L2_CACHE
    is_spread = all(crowding(block.places(side)) < tuning.CACHE_WAYS for side in SIDES)
    spares_rows = is_tall and is_large and is_spread
    evicts = network is not None and crowding(network.places("write")) > tuning.CACHE_WAYS
    loses_lines = (is_aligned and is_crowded) or (scatters and (is_large or evicts))
    return are_apart and (loses_lines or spares_rows)


def take_span(carving: Carving, width: int, side: Side, goal: int) -> bool:
    """Whether loops can be taken, in powers of two, to cover `goal` bytes in a row on `side`."""
    while (span := carving.span(side, width)) < goal:
        loop = carving.next_loop(side, span)
        if loop is None:
            return False
        steps = min(loop.size, goal // span)
        if steps.bit_count() > 1:
            return False
        carving.take_exactly(loop, steps)
    return True


def _zip_along(bits: list[Loop], width: int, row_side: Side, piece_side: Side) -> Block | None:
    """The block whose rows are the lines of `row_side`."""
    bits = sorted(bits, key=lambda bit: getattr(bit, piece_side))
    in_line = (tuning.CACHE_LINE // width).bit_length() - 1
    in_row = sorted(bits, key=lambda bit: getattr(bit, row_side))[:in_line]
    columns = [bit for bit in bits[:in_line] if bit in in_row]
    rows = [bit for bit in bits if bit not in in_row]
    if not rows or columns != in_row[: len(columns)]:
        return None
    # Rows alternate within a lane before columns do. Sets of them alternate in whole lanes.
    order = "".join("r" if bit in rows else "c" for bit in bits[:in_line])
    in_lane, in_lanes = order[:-2], order[-2:]
    if not re.fullmatch("(r+c*)?", in_lane):
        return None
    sets, turn = 2 ** in_lanes.count("r"), 2 * LANE if in_lanes == "cr" else LANE
    pieces = offsets(in_row[len(columns) :], piece_side)
    kind = Kind.ZIP if row_side == "read" else Kind.UNZIP
    return Block(kind, turn, width, sets, ints(offsets(rows, row_side)), ints(pieces))
