"""Which blocks touch so many lines of one cache set that a relay is faster."""

from __future__ import annotations

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import PADDING_ROW, SIDES, crowding, offsets
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.hints import Hint, hints_for
from jaxpack.lowering.nests import Nest


def is_thrashing(block: Block, cpu: Cpu) -> bool:
    if block.is_staged:
        return False
    written = block.places("write")
    if block.kind is Kind.INTERLEAVE and block.bytes_in_a_row() < tuning.CACHE_LINE:
        return crowding(written) > tuning.CACHE_WAYS  # Its lines are written in parts.
    if not cpu.is_amd:  # On Skylake, a buffer gains nothing for the cases below.
        return False
    if stores_in_bursts(cpu):
        burst = crowding(_one_pass(block, cpu), tuning.CACHE_LINE)
        return burst > tuning.LONGEST_BURST or _has_crowded_columns(block)
    if cpu.has_avx512 and block.length >= tuning.CACHE_LINE:
        return False  # Zen 4 loses 20% by a buffer for stores of whole lines.
    if block.kind is not Kind.DEINTERLEAVE:
        return _has_crowded_columns(block)
    if cpu.has_avx512:
        # The hint is enough, unless a pass has 16 rows even so.
        if block.width > 1 and Hint.FEW_ROWS in hints_for(block, False, cpu):
            return False
    elif block.width == 1 and crowding(written[:LANE]) > tuning.CACHE_WAYS:
        return True  # A pass over bytes has 16 rows, and stores parts of their lines.
    return crowding(written) > tuning.MOST_CROWDED_ROWS


def thrashes_in_cache(block: Block, size: int, cpu: Cpu) -> bool:
    """Whether less crowding repays a relay, because a box of `size` bytes waits for no memory."""
    is_cached = cpu.is_older_amd and tuning.L2_CACHE < size <= tuning.LARGEST_CACHED_RESULT
    if not (is_cached and block.kind is Kind.DEINTERLEAVE and block.width <= tuning.WORD):
        return False
    # Only rows near a multiple of a page apart fill a set so soon.
    first = block.rows[: 2 * tuning.CACHE_WAYS]
    most = tuning.CACHE_WAYS if block.width < tuning.WORD else tuning.MOST_CROWDED_WORDS
    return crowding(first, tuning.CACHE_LINE) > most


def has_crowded_reads(block: Block) -> bool:
    """Whether a network loses the lines that it has half read. Runs would read them whole."""
    if not block.is_network or block.is_staged:
        return False
    read, written = (crowding(block.places(side)) for side in SIDES)
    reads_parts = block.kind is Kind.DEINTERLEAVE or block.length % tuning.CACHE_LINE > 0
    if reads_parts and read > tuning.MOST_CROWDED_ROWS:
        return True
    crowds_both = read > tuning.MOST_CROWDED_PIECES and written > tuning.CACHE_WAYS
    return crowds_both and block.kind is Kind.INTERLEAVE


def has_crowded_runs(nest: Nest) -> bool:
    """A relay's drain has them if its tile could not grow along the result."""
    block, inner = nest.block, nest.loops[0]
    if block.kind is not Kind.RUN or block.length + block.tail > tuning.LONG_RUN:
        return False
    first = inner._replace(size=min(inner.size, tuning.CACHE_SETS))
    return crowding(offsets([first], "write")) > tuning.MOST_CROWDED_PIECES


def pads_crowded_columns(block: Block) -> bool:
    """On Zen 3, tall ones are faster padded in a relay, which a zip can then drain."""
    pads = block.kind is Kind.INTERLEAVE and PADDING_ROW in block.rows
    is_tall = len(block.rows) * block.width > tuning.CROWDED_COLUMN
    return pads and is_tall and crowding(block.pieces) >= tuning.MOST_CROWDED_PIECES


def stores_in_bursts(cpu: Cpu) -> bool:
    """Whether the stores that miss in one cache set take turns, so that only their order counts."""
    return cpu.amd_family >= ZEN_5 and cpu.has_avx512


def _one_pass(block: Block, cpu: Cpu) -> list[int]:
    """The places that the kernel stores to before it moves on along any of them."""
    written = [place for place in block.places("write") if place != PADDING_ROW]
    if block.kind is Kind.DEINTERLEAVE:
        has_few_rows = Hint.FEW_ROWS in hints_for(block, False, cpu)
        return written[: (LANE if has_few_rows else tuning.CACHE_LINE) // block.width]
    if block.kind is Kind.INTERLEAVE:
        return written[: tuning.CACHE_LINE // block.width]
    return written if block.kind is Kind.PERMUTE else []


def _has_crowded_columns(block: Block) -> bool:
    if block.kind is not Kind.INTERLEAVE or len(block.rows) * block.width < tuning.CACHE_LINE:
        return False
    return crowding(block.pieces, tuning.CACHE_LINE) > tuning.MOST_CROWDED_PIECES
