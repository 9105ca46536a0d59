import contextlib

import numpy as np
import pytest

from jaxpack.lowering import plan, staging
from jaxpack.lowering.hints import Hint
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    OLDER,
    PERMUTING,
    PLAIN,
    SQUARES,
    STAGED,
    STREAMED_SQUARES,
    STREAMING,
    assert_right_by,
    encoded_plan,
    interior,
    layout_of,
    small_arrays_stream,
    unpacking_block,
    without_halves,
)
from tests.oracle import Spec


def panels(rows, columns, tile):
    return Spec((rows, columns), (0,), (tile,))


@pytest.mark.parametrize(
    ("width", "tile", "rows"),
    [(1, 16, 16), (1, 32, 32), (1, 96, 32), (1, 128, 64), (2, 32, 32), (2, 64, 32), (4, 32, 16)],
)
def test_on_zen_5_rows_that_crowd_a_cache_set_are_staged(width, tile, rows):
    crowded = panels(768, 4096 // width, tile)
    block = unpacking_block(crowded, width)
    assert (block.is_staged, block.streams) == (True, False)
    assert (len(block.rows), block.length) == (rows, 256)
    assert Hint.STAGED in Hint(int(encoded_plan(layout_of(crowded), width, False, STREAMING)[8]))
    assert not unpacking_block(panels(768, 4400 // width, tile), width).is_staged
    for cpu in (OLDER, PERMUTING, PLAIN):
        assert not unpacking_block(crowded, width, cpu).is_staged


def test_a_run_of_up_to_four_bytes_is_staged_as_one_element():
    block = unpacking_block(Spec((768, 4096), (0, 1), (32, 4)), 1)
    assert (block.is_staged, block.width) == (True, 4)


@pytest.mark.parametrize(
    ("spec", "width"),
    [
        (panels(768, 1024, 16), 4),  # Its network writes few rows of 512 bytes.
        (panels(768, 4096, 24), 1),  # A third of its rows would be left over.
        (panels(768, 512, 64), 8),
        (panels(3072, 1024, 64), 4),  # It is not in the cache.
    ],
)
@without_halves()
def test_crowded_rows_that_lose_by_a_stage_get_none(spec, width):
    assert not unpacking_block(spec, width).is_staged


def test_an_interleave_whose_pieces_straddle_crowded_lines_gives_way_to_a_stage():
    def is_staged(rows):
        return interior(Spec((rows, 1040), (), (), (1, 0)), 4, True, STREAMING).block.is_staged

    assert (is_staged(1537), is_staged(1536), is_staged(1400)) == (True, False, False)


def test_a_staged_network_prefetches_only_above_5_mb():
    def prefetches(rows):
        words = encoded_plan(layout_of(panels(rows, 4096, 64)), 1, False, STREAMING)
        return Hint.READS in Hint(int(words[8]))

    assert (prefetches(1280), prefetches(1536)) == (False, True)


@pytest.mark.parametrize("cpu", [OLDER, STREAMING])
@pytest.mark.parametrize(("width", "tile"), [(1, 64), (2, 32), (2, 128)])
def test_tall_panels_of_narrow_elements_stream_without_a_relay(width, tile, cpu):
    large = panels(4096, 4416 // width, tile)
    blocks = [interior(large, width, packs, cpu).block for packs in (True, False)]
    assert [(block.is_staged, block.streams) for block in blocks] == [(True, True)] * 2
    assert [block.length for block in blocks] == [256 if tile * width == 256 else 64, 256]


def test_only_aligned_rows_stream_from_a_stage_and_only_on_amd():
    assert not unpacking_block(panels(4096, 2200, 32), 2).is_staged
    for cpu in (STREAMING, AMD_AVX2):
        assert not unpacking_block(panels(8192, 2200, 32), 2, cpu).is_staged
        assert unpacking_block(panels(8192, 2208, 32), 2, cpu).is_staged
    for cpu in (PERMUTING, PLAIN):
        assert not unpacking_block(panels(8192, 2208, 32), 2, cpu).is_staged


def transposed(rows, columns):
    return Spec((rows, columns), (), (), (1, 0))


@pytest.mark.parametrize(
    ("spec", "width", "packs", "is_staged"),
    [
        (transposed(2112, 2112), 1, True, False),
        (transposed(1024, 2112), 1, True, True),
        (transposed(2112, 1024), 1, True, False),  # Crowded reads count for less.
        (transposed(2112, 2048), 1, True, True),
        (transposed(3100, 3100), 1, True, True),  # Above 8 MB, bytes gain without crowding.
        (transposed(3100, 1550), 2, True, False),
        (transposed(512, 1056), 2, True, False),  # Wider elements need more of it.
        (transposed(512, 512), 2, True, True),
        (transposed(2048, 1056), 2, True, True),
        (transposed(1024, 1024), 4, True, True),
        (transposed(1024, 512), 8, True, False),
        (panels(1280, 2048, 128), 2, False, True),
        (panels(768, 4096, 32), 1, False, True),
        (panels(768, 4096, 64), 1, True, True),
        (panels(768, 4096, 32), 1, True, False),  # Its rows would be half a line.
    ],
)
def test_zen_3_stages_transposes_that_crowd_the_cache_enough(spec, width, packs, is_staged):
    assert interior(spec, width, packs, AMD_AVX2).block.is_staged == is_staged
    assert not interior(spec, width, packs, PLAIN).block.is_staged


@pytest.mark.parametrize(
    ("spec", "width", "streams"),
    [
        (transposed(2048, 2048), 4, True),
        (transposed(2048, 1984), 4, False),  # It fits the L3 cache.
        (transposed(2049, 2048), 4, False),  # Its rows start inside lines.
        (transposed(4096, 4096), 1, False),
    ],
)
def test_zen_3_streams_a_crowded_stage_once_the_l3_cache_is_outgrown(spec, width, streams):
    block = interior(spec, width, True, AMD_AVX2).block
    assert (block.is_staged, block.streams) == (True, streams)


def test_the_cases_reach_every_square():
    blocks = [block for spec, dtype, streams in SQUARES for block in squares(spec, dtype, streams)]
    found = {(len(b.rows) * b.width, b.length, b.width, b.streams) for b in blocks}
    assert found >= {
        (piece, length, width, shapes is staging._STREAMED_SQUARES)
        for shapes in (staging._SQUARES, staging._STREAMED_SQUARES)
        for piece, length, widths in shapes
        for width in widths
    }


def zen_3_plans(spec, dtype, streams):
    with small_arrays_stream() if streams else contextlib.nullcontext():
        return [plan.nests(layout_of(spec), dtype.itemsize, packs, AMD_AVX2) for packs in (0, 1)]


def squares(*case):
    return [nest.block for nests in zen_3_plans(*case) for nest in nests if nest.block.is_staged]


@needs_native
@pytest.mark.parametrize(("spec", "dtype", "streams"), SQUARES)
def test_staged_squares_equal_the_index_loop(spec, dtype, streams, monkeypatch):
    assert squares(spec, dtype, streams)
    planned = zen_3_plans(spec, dtype, streams)
    assert_right_by(lambda _, __, packs, ___: planned[packs], spec, dtype, monkeypatch)


@needs_native
@pytest.mark.parametrize(
    ("spec", "dtype", "planning"),
    [
        *((*case, contextlib.nullcontext) for case in STAGED),
        *((*case, small_arrays_stream) for case in STREAMED_SQUARES),
    ],
)
def test_staged_plans_equal_the_index_loop(spec, dtype, planning, monkeypatch):
    def planner(layout, width, packs, cpu):
        return planned[packs]

    with planning():
        layout, width = layout_of(spec), np.dtype(dtype).itemsize
        planned = {packs: plan.nests(layout, width, packs, STREAMING) for packs in (True, False)}
    assert any(nest.block.is_staged for nest in planned[False])
    assert_right_by(planner, spec, dtype, monkeypatch)
