"""Which blocks write so many lines of one cache set that a relay is faster."""

from __future__ import annotations

import math

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import PADDING_ROW
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.hints import Hint, hints_for


def is_thrashing(block: Block, cpu: Cpu) -> bool:
    written = block.places("write")
    if block.kind is Kind.INTERLEAVE and block.bytes_in_a_row() < tuning.CACHE_LINE:
        return boxes.crowding(written) > tuning.CACHE_WAYS  # Its lines are written in parts.
    if not cpu.is_amd:  # On Skylake, a buffer gains nothing for the cases below.
        return False
    stores_whole_lines = cpu.narrowest_permute and block.length >= tuning.CACHE_LINE
    if stores_whole_lines and cpu.amd_family < ZEN_5:  # Zen 4 loses 20% by a buffer for these.
        return False
    if cpu.amd_family >= ZEN_5 and _straddles_crowded_lines(block, cpu):
        return True
    if block.kind is Kind.INTERLEAVE:
        crowd = boxes.crowding(written, tuning.CACHE_LINE)
        return _has_long_pieces(block) and crowd > tuning.MOST_CROWDED_PIECES
    if block.kind is not Kind.DEINTERLEAVE:
        return False
    if cpu.narrowest_permute:
        # The hint is enough, unless a pass has 16 rows even so.
        if block.width > 1 and Hint.FEW_ROWS in hints_for(block, False, cpu):
            return False
    elif block.width == 1 and boxes.crowding(written[:LANE]) > tuning.CACHE_WAYS:
        return True  # A pass over bytes has 16 rows, and stores parts of their lines.
    return boxes.crowding(written) > tuning.MOST_CROWDED_ROWS


def _straddles_crowded_lines(block: Block, cpu: Cpu) -> bool:
    """Whether one pass leaves more lines half written than their cache set holds."""
    written = [place for place in block.places("write") if place != PADDING_ROW]
    if block.kind is Kind.DEINTERLEAVE:
        column = LANE if Hint.FEW_ROWS in hints_for(block, False, cpu) else tuning.CACHE_LINE
        written = written[: column // block.width]
    elif not (block.kind is Kind.PERMUTE or _has_long_pieces(block)):
        return False
    is_unaligned = math.gcd(*written) % tuning.CACHE_LINE > 0
    return is_unaligned and boxes.crowding(written, tuning.CACHE_LINE) > tuning.CACHE_WAYS


def _has_long_pieces(block: Block) -> bool:
    return block.kind is Kind.INTERLEAVE and len(block.rows) * block.width >= tuning.CACHE_LINE
