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
    if not (packs or cpu.has_avx512) and _parts_vnni_groups(loops, dtype.itemsize):
        size, width = loops.last.size, dtype.itemsize
        if size >= tuning.SHORTEST_JOINED_VNNI_ROW:
            return Form.ISOLATED_JOINED if width > 1 else None
        if size == tuning.FEWEST_PAIRS and width == tuning.WORD:
            return Form.ISOLATED_ROWS
        if size == tuning.TILE_SIDE and width == 2:
            return None  # Each row is one side of XLA's tile.
    form = _transpose(loops, dtype, cpu)
    if form is not Form.ISOLATED:
        return form
    if _is_tiled_as_it_stands(layout):
        return None
    if cpu.has_avx512 or not _has_partial_tiles(loops):
        return form
    joins = loops.can_join and _gains_by_unrolling(loops, dtype.itemsize, packs)
    return Form.ISOLATED_JOINED if joins else Form.ISOLATED_ROWS


def _run(loops: Loops, dtype: Any, packs: bool, cpu: Cpu) -> Form | None:
    size, width = loops.last.size, dtype.itemsize
    if size in (2, tuning.SHORT_RUN):
        if loops.vectorises_across_runs:
            # AVX2 has no quick way to pick 2-byte elements that lie so far apart.
            is_sparse = width == 2 and loops.axes[-2].stride > 2 * size
            joins = is_sparse and loops.can_join and not cpu.has_avx512
            return Form.ISOLATED_JOINED if joins else Form.ISOLATED_ROWS
        if cpu.is_newer_amd:
            if packs:
                return Form.ISOLATED_JOINED if loops.interleaves_pairs else None
            if _suits_tiles(loops, dtype):
                return None
            is_word = size == tuning.SHORT_RUN and width < tuning.WORD
            return Form.WORDS if is_word else Form.ISOLATED_ROWS
        joins = not cpu.has_avx512 and _gains_by_joining(loops, width, packs)
        return Form.ISOLATED_JOINED if joins else None
    if tuning.SHORT_RUN < size < tuning.TILE_SIDE and cpu.has_fast_masks:
        return Form.ISOLATED  # One masked move for each run.
    if packs and width < tuning.WORD:
        return _pack_of_narrow_runs(loops, dtype, cpu)
    if packs and cpu.is_newer_amd and _has_crowded_half_lines(loops, width):
        return None  # A tile reads on along a line before the next rows push it out of its set.
    return Form.ISOLATED_ROWS


def _has_crowded_half_lines(loops: Loops, width: int) -> bool:
    """Whether a pack takes eight words from each of many rows that share a cache set."""
    along, run = loops.axes[-2:]
    is_half_line = run.size == tuning.TILE_SIDE and width == tuning.WORD
    return is_half_line and along.size > tuning.LONGEST_UNROLLED and along.crowds(width)


def _pack_of_narrow_runs(loops: Loops, dtype: Any, cpu: Cpu) -> Form | None:
    size, width = loops.last.size, dtype.itemsize
    is_patch = not cpu.has_avx512 and _is_planar_patch(loops)
    if size == tuning.TILE_SIDE and cpu_loops.has_tiles(dtype):
        if not is_patch:
            return None  # A tile reads several rows at once.
        return Form.ISOLATED_JOINED if width > 1 else Form.ISOLATED_ROWS
    is_unrolled = size > tuning.TILE_SIDE and not loops.vectorises_last
    return Form.ISOLATED_JOINED if is_patch and is_unrolled and width == 1 else Form.ISOLATED_ROWS


def _is_planar_patch(loops: Loops) -> bool:
    """Whether a pack takes a square from each of a few channels, which fill no tile of XLA's."""
    is_square = loops.can_join and loops.axes[-2].size == loops.last.size
    return is_square and _is_uneven(loops.axes[-3].size, 1)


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
        stride = loops.axes[-2].stride
        if stride < tuning.LONGEST_UNROLLED and stride.bit_count() > 1 and width < tuning.WORD:
            return True  # As in small patches of three channels.
        return 2 * tuning.TILE_SIDE < loops.joined_size < tuning.SHORTEST_TILED_ROW
    # Tiles read several runs from a line before the next rows can push it out of its set.
    return loops.has_few_pairs and not loops.axes[-3].crowds(width)


def _parts_vnni_groups(loops: Loops, width: int) -> bool:
    """Whether an unpack deals the elements of each word, or of each pair of words, out to rows."""
    size, stride, *_ = loops.last
    is_group = width <= tuning.WORD and stride == max(2, tuning.WORD // width)
    is_short = size <= tuning.LONGEST_UNROLLED and size.bit_count() == 1
    return is_group and is_short and loops.can_join and loops.axes[-3][:2] == (stride, 1)


def _gains_by_unrolling(loops: Loops, width: int, packs: bool) -> bool:
    """Whether the last two loops of a transpose are faster as one."""
    if packs and loops.axes[-2].size == loops.last.size == tuning.SHORT_RUN:
        return False
    return loops.joined_size <= tuning.LONGEST_JOINED and (packs or width <= tuning.WORD)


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
