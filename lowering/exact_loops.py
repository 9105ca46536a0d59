"""Which loop of `cpu_loops.py` is fastest for an op without padding."""

from __future__ import annotations

from typing import Any

from jaxpack._layout import Layout
from jaxpack.lowering import cpu_loops, tuning
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.forms import Form
from jaxpack.lowering.loop_shapes import Loops
from jaxpack.lowering.stablehlo import transposition


def fastest(layout: Layout, loops: Loops, dtype: Any, packs: bool, cpu: Cpu) -> Form | None:
    """None stands for XLA's own loop."""
    if loops.is_run:
        return _run(loops, dtype, packs, cpu)
    form = _transpose(loops, dtype, cpu)
    if form is not Form.ISOLATED:
        return form
    if _is_tiled_as_it_stands(layout):
        return None
    if cpu.has_avx512 or not _has_partial_tiles(loops):
        return form
    is_short = loops.can_join and loops.joined_size <= tuning.LONGEST_JOINED
    return Form.ISOLATED_JOINED if is_short else Form.ISOLATED_ROWS


def _run(loops: Loops, dtype: Any, packs: bool, cpu: Cpu) -> Form | None:
    size, width = loops.last.size, dtype.itemsize
    if size in (2, tuning.SHORT_RUN):
        if loops.vectorises_across_runs:
            return Form.ISOLATED_ROWS
        if cpu.is_newer_amd:
            if packs:
                return Form.ISOLATED_JOINED if loops.interleaves_pairs else None
            return None if _suits_tiles(loops, dtype) else Form.ISOLATED_ROWS
        joins = not cpu.has_avx512 and _gains_by_joining(loops, width, packs)
        return Form.ISOLATED_JOINED if joins else None
    if tuning.SHORT_RUN < size < tuning.TILE_SIDE and cpu.has_fast_masks:
        return Form.ISOLATED  # One masked move for each run.
    if size == tuning.TILE_SIDE and packs and width < tuning.WORD and cpu_loops.has_tiles(dtype):
        return None  # A tile reads several rows at once.
    return Form.ISOLATED_ROWS


def _suits_tiles(loops: Loops, dtype: Any) -> bool:
    """Whether an unpack of short runs has enough rows for XLA's tiles, or needs no masks there."""
    *outer, along, run = loops.axes
    rows = outer[-1].size if outer else tuning.TILE_SIDE
    is_even = along.stride == rows * run.size or (along.size * along.stride).bit_count() == 1
    return cpu_loops.has_tiles(dtype) and (rows >= tuning.TILE_SIDE or is_even)


def _gains_by_joining(loops: Loops, width: int, packs: bool) -> bool:
    """Whether one loop over a few short runs beats XLA's tiles, which they would not fill."""
    if not loops.can_join:
        return False
    if not packs:
        return 2 * tuning.TILE_SIDE < loops.joined_size < tuning.SHORTEST_TILED_ROW
    # Tiles read several runs from a line before the next rows can push it out of its set.
    return loops.has_few_pairs and not loops.axes[-3].crowds(width)


def _transpose(loops: Loops, dtype: Any, cpu: Cpu) -> Form | None:
    along, (size, stride, *_) = loops.axes[-2:]
    width = dtype.itemsize
    if loops.interleaves:
        is_short = along.size < tuning.FEWEST_PAIRS and loops.joined_size <= tuning.LONGEST_UNROLLED
        if is_short and loops.can_join and not cpu.has_avx512:
            return Form.ISOLATED_JOINED  # Its rows are too short for LLVM to vectorise.
        return Form.ISOLATED if size == tuning.TILE_SIDE else Form.ISOLATED_ROWS
    if along.stride == 1 and tuning.TILE_SIDE % along.size == tuning.TILE_SIDE % size == 0:
        return None  # Both axes lie within one tile.
    # A tile with a partial side needs masks, which are slow before AVX-512 and on AMD.
    is_partial = stride < tuning.TILE_SIDE and stride.bit_count() > 1
    is_sparse = width < tuning.WORD or (stride < tuning.SHORT_RUN and size > tuning.TILE_SIDE)
    if is_partial and is_sparse and cpu.is_newer_amd:
        return Form.ISOLATED_ROWS
    needs_masks = is_partial and not cpu.has_avx512
    is_long = size > tuning.LONGEST_UNROLLED
    shuffles = stride * width <= tuning.SHORT_STRIDE and (is_long or stride < tuning.SHORT_STRIDE)
    gains = loops.vectorises_last and (needs_masks or shuffles or not cpu_loops.has_tiles(dtype))
    return Form.ISOLATED_ROWS if gains else Form.ISOLATED


def _has_partial_tiles(loops: Loops) -> bool:
    """Whether so many of XLA's tiles would need masks that plain loops are faster."""
    written = loops.last.size
    read = next(axis.size for axis in loops.axes if axis.stride == 1)
    if written < tuning.TILE_SIDE and _is_uneven(read, tuning.MOST_MASKED_READS):
        return True
    return _is_uneven(written, tuning.MOST_MASKED_WRITES)


def _is_uneven(side: int, most_tiles: int) -> bool:
    """Whether `side` takes at most so many tiles, and does not fill the last."""
    is_filled = side % tuning.TILE_SIDE == 0 or tuning.TILE_SIDE % side == 0
    return not is_filled and side < most_tiles * tuning.TILE_SIDE


def _is_tiled_as_it_stands(layout: Layout) -> bool:
    """Whether XLA's own loop has register tiles too. It then often picks better ones."""
    shape = layout.split_shape
    return transposition(layout, packs=True)[0] == shape and shape[-1].bit_count() == 1
