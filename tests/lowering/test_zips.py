import contextlib

import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import native
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.hints import Hint, prefetch_leap
from tests.checks import assert_same_bits
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    PERMUTING,
    PLAIN,
    encoded_plan,
    interior,
    layout_of,
    operands,
    small_arrays_stream,
    zip_cases,
)
from tests.oracle import Spec


def panels(rows, columns, tiles):
    return Spec((rows, columns), (1, 0), tiles, (1, 0))


def test_the_cases_reach_every_zip_that_is_planned():
    blocks = [
        interior(spec, dtype.itemsize, packs).block
        for spec, dtype in zip_cases()
        for packs in (True, False)
    ]
    found = {(b.kind, b.width, len(b.rows) // b.tail, b.tail, b.length) for b in blocks if b.is_zip}
    assert found >= {
        (kind, width, ways, sets, turn)
        for kind in (Kind.ZIP, Kind.UNZIP)
        for width in (1, 2, 4, 8)
        for ways in (2, 4, 8)
        for sets, turn in ((1, 16), (2, 16), (2, 32), (4, 16))
        if ways * width < 16 and ways * sets <= 8
    } | {(Kind.ZIP, width, 16 // width, 4, 16) for width in (4, 8, 16)}


@needs_native
@pytest.mark.parametrize("cpu", [PLAIN, AMD_AVX2])
def test_zips_equal_the_index_loop_whether_they_stream_or_not(cpu, monkeypatch):
    monkeypatch.setattr(native, "cpu", lambda: cpu)
    jax.clear_caches()
    with jax.enable_x64(True), small_arrays_stream():
        for spec, dtype in zip_cases():
            assert interior(spec, dtype.itemsize, cpu=cpu).block.streams == cpu.is_amd
            x, _, y = operands(spec, dtype)
            tiling = jaxpack.Tiling(*spec.layout)
            for level in native.simd_levels():
                with native.forced_simd_level(level):
                    assert_same_bits(tiling.pack(x, strategy="native"), y)
                    assert_same_bits(tiling.unpack(y, spec.shape, strategy="native"), x)
    jax.clear_caches()


@pytest.mark.parametrize(
    ("spec", "width", "is_zip"),
    [
        (panels(2048, 2048, (8, 2)), 2, True),
        (panels(2000, 1003, (16, 2)), 2, True),
        (panels(2048, 2048, (16, 1)), 2, False),  # Runs of two lanes need no shuffle.
        (Spec((1024, 1024), (), (), (1, 0)), 4, True),  # Sixteen single lines on each side.
        (Spec((1024, 1040), (), (), (1, 0)), 4, True),  # Only the written ones crowd a set.
        (Spec((1040, 1024), (), (), (1, 0)), 4, False),  # Only those that are read.
        (Spec((1024, 1001), (), (), (1, 0)), 4, False),  # They straddle the caches' lines.
        (Spec((1024, 1024), (0,), (16,)), 4, False),  # They lie end to end.
        (Spec((1024, 1000), (0,), (32,)), 4, True),  # The network would have 32 rows.
        (Spec((96, 1000), (0,), (32,)), 4, False),  # That does no harm within the L2 cache.
        (Spec((1024, 1024), (0,), (32,)), 4, False),  # It reads fewer crowded rows at once.
        (Spec((1024, 1024), (), (), (1, 0)), 2, False),  # There are 32.
        (Spec((4096, 100), (0,), (4,)), 1, False),  # A third of each row would be left over.
        (Spec((64, 96, 104), (1, 2), (2, 2)), 4, False),  # A thirteenth, and the network is dense.
        (panels(768, 413, (8, 2)), 2, True),  # As much, but the network would scatter.
        (panels(2214, 1536, (4, 4)), 1, True),  # Sixteen lines, for the same reason.
        (panels(320, 256, (4, 4)), 1, False),  # That does no harm within the L2 cache.
        (panels(256, 320, (4, 4)), 1, True),  # Unless its pieces crowd a set.
    ],
)
def test_zips_are_planned_where_they_win_and_never_beside_permutes(spec, width, is_zip):
    assert interior(spec, width).block.is_zip == is_zip
    assert not interior(spec, width, cpu=PERMUTING).block.is_zip


def test_a_zip_follows_its_shorter_stream_and_prefetches_4_kb_ahead():
    def walk(tiles):
        nest = interior(panels(2048, 2048, tiles), 2)
        return [loop[:3] for loop in nest.loops[:2]], prefetch_leap(nest, nest.moved, PLAIN)

    assert walk((8, 2)) == ([(16, 4 * 4096, 64), (16, 64, 4 * 32768)], (1, 2))
    assert walk((32, 2)) == ([(16, 64, 131072), (8, 2 * 4096, 128)], (1, 2))


def test_a_zip_does_not_prefetch_just_one_step_of_a_short_loop():
    nest = interior(Spec((4, 3, 518, 518), (1, 2, 3), (3, 8, 8)), 2)
    level, leap = prefetch_leap(nest, nest.moved, PLAIN)
    assert nest.block.is_zip
    assert [loop.size for loop in nest.loops[:level]] == [2, 3]
    assert leap * 2 * 3 * nest.block_bytes >= 4096


@pytest.mark.parametrize(
    ("spec", "packs", "streams"),
    [
        (panels(4096, 4096, (16, 2)), True, True),
        (panels(4096, 4096, (16, 2)), False, True),
        (panels(1024, 4096, (16, 2)), True, False),  # It fits the L3 cache.
        (panels(4096, 4008, (8, 2)), False, False),  # Its rows start inside lines.
        (Spec((4096, 4096), (0,), (8,)), False, False),  # Eight rows in one cache set.
        (Spec((4096, 4096), (0, 1), (64, 4)), False, False),  # Also if its reads lie close.
        (panels(4096, 4096, (8, 1)), False, True),  # But not if they crowd a set too.
        (panels(4100, 4096, (8, 1)), False, False),
        (panels(5120, 2560, (16, 2)), True, False),  # Two rows in one set.
        (panels(5136, 2560, (16, 2)), True, True),
        (panels(4096, 4096, (16, 16)), False, False),
        (panels(4096, 4096, (16, 1)), True, True),  # Only as a stream does it beat runs.
        (Spec((4096, 4096), (0,), (16,)), True, True),  # Or a network.
    ],
)
def test_a_large_zip_streams_aligned_lines_without_a_relay(spec, packs, streams):
    assert interior(spec, 2, packs, AMD_AVX2).block.streams == streams
    words = encoded_plan(layout_of(spec), 2, packs, AMD_AVX2)
    assert (Hint.STREAMS in Hint(int(words[8]))) == streams
    assert not interior(spec, 2, packs, PLAIN).block.streams


@pytest.mark.parametrize(("tiles", "stretch"), [((32, 2), 1024), ((16, 2), 512), ((4, 4), 256)])
def test_zen_3_streams_what_sixteen_rows_fill_at_a_time(tiles, stretch):
    nest = interior(panels(5152, 2560, tiles), 2, True, AMD_AVX2)
    assert nest.block.streams
    assert nest.loops[0].size * nest.loops[0].write == stretch


def test_a_streamed_transpose_of_bytes_takes_two_zips():
    transposed = Spec((16384, 2048), (), (), (1, 0))
    fill, drain = (leg.block for leg in interior(transposed, 1, cpu=AMD_AVX2).legs)
    assert (fill.is_zip, drain.is_zip, fill.streams, drain.streams) == (True, True, False, True)
    assert not any(leg.block.is_zip for leg in interior(transposed, 2, cpu=AMD_AVX2).legs)
    assert interior(Spec((2048, 2048), (), (), (1, 0)), 1, cpu=AMD_AVX2).block.is_staged


@needs_native
@pytest.mark.parametrize("planning", [contextlib.nullcontext, small_arrays_stream])
@pytest.mark.parametrize(
    "spec",
    [
        Spec((2048, 512), (), (), (1, 0)),
        Spec((2048, 300), (), (), (1, 0)),  # Some columns are left over.
        Spec((256, 8, 4, 64), (), (), (2, 3, 0, 1)),
    ],
)
def test_two_zips_and_stages_of_bytes_equal_the_index_loop(spec, planning, monkeypatch):
    monkeypatch.setattr(native, "cpu", lambda: AMD_AVX2)
    jax.clear_caches()
    x, _, y = operands(spec, np.dtype("u1"))
    with planning():
        nest = interior(spec, 1, cpu=AMD_AVX2)
        if planning is small_arrays_stream:
            assert [leg.block.is_zip for leg in nest.legs] == [True, True]
        else:
            assert nest.block.is_staged
        assert_same_bits(jaxpack.pack(x, *spec.layout, strategy="native"), y)
    jax.clear_caches()


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize(
    ("rows", "tile", "zips"),
    [(3072, 32, False), (3072, 24, False), (3072, 16, True), (1536, 32, True)],
)
def test_a_tall_panel_of_wide_elements_is_zipped_only_while_cached(rows, tile, zips, packs):
    block = interior(Spec((rows, 512), (0, 1), (tile, 1)), 8, packs, AMD_AVX2).block
    assert (block.is_zip, block.is_network) == (zips, not zips)


@pytest.mark.parametrize(("packs", "side"), [(True, "read"), (False, "write")])
@pytest.mark.parametrize(
    ("rows", "columns", "tiles", "swept"),
    [
        (2056, 2560, (8, 8), ("read", "write")),
        (2056, 5632, (8, 8), ()),
        (2048, 2560, (8, 8), ("read",)),  # These panels crowd a set, and are unpacked in order.
        (2048, 5632, (8, 8), ()),
        (2048, 5632, (16, 4), ("read", "write")),
    ],
)
def test_eight_rows_are_swept_into_far_panels_only_while_cached(
    rows, columns, tiles, swept, packs, side
):
    nest = interior(panels(rows, columns, tiles), 1, packs, AMD_AVX2)
    assert nest.block.is_zip
    along = next(loop for loop in nest.loops if getattr(loop, side) == 64)
    assert (along.size * 64 == columns and along != nest.loops[-1]) == (side in swept)
