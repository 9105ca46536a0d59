import math

import pytest

from jaxpack.lowering import plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.boxes import PADDING_ROW, Box, Loop, crowding
from jaxpack.lowering.cpu import ZEN_4, Cpu
from jaxpack.lowering.nests import box_nests
from jaxpack.lowering.rounds import registers_for
from jaxpack.lowering.shuffles import is_held
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    PERMUTING,
    PLAIN,
    STREAMING,
    UNSHARED_PERMUTES,
    cases,
    interior,
    layout_of,
    small_arrays_stream,
    without_zips,
)
from tests.oracle import Spec


def kinds(spec, width, packs, cpu=PLAIN):
    return {nest.block.kind for nest in plan.nests(layout_of(spec), width, packs, cpu)}


@pytest.mark.parametrize(
    ("spec", "width", "pack", "unpack"),
    [
        (Spec((1024, 1024), (0, 1), (16, 1)), 4, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((768, 3072), (1, 0), (16, 4), (1, 0)), 1, Kind.ZIP, Kind.UNZIP),
        (Spec((8, 128, 128), (1, 2), (2, 2)), 4, Kind.ZIP, Kind.UNZIP),
        (Spec((3, 64, 64), (0,), (3,)), 1, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((3, 64, 64), (0,), (8,)), 4, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((4096, 3), (1,), (4,)), 1, Kind.SHUFFLE, Kind.SHUFFLE),
        (Spec((224, 224, 3), (0, 1, 2), (4, 4, 3)), 1, Kind.GATHER, Kind.GATHER),
        (Spec((224, 224, 3), (0, 1, 2), (2, 2, 3)), 1, Kind.SHUFFLE, Kind.SHUFFLE),
        (Spec((512, 8, 128), (0, 2), (16, 8)), 2, Kind.ZIP, Kind.ZIP),
        (Spec((512, 512, 3, 3), (0, 1), (16, 4)), 1, Kind.RELAY, Kind.RELAY),
        (Spec((64, 1024), (0, 1), (8, 128)), 4, Kind.RUN, Kind.RUN),
    ],
)
def test_real_layouts_get_their_fast_block_with_the_padding_fused_in(spec, width, pack, unpack):
    assert kinds(spec, width, True) == {pack}
    assert kinds(spec, width, False) == {unpack}


@pytest.mark.parametrize("rows", range(9, 16))
def test_long_columns_of_bytes_need_no_relay(rows):
    assert kinds(Spec((100 * rows, 1024), (0,), (rows,)), 1, True) == {Kind.INTERLEAVE}


@pytest.mark.parametrize("packs", [True, False])
def test_a_network_leaves_no_large_part_that_is_thinner_than_a_lane(packs):
    found = plan.nests(layout_of(Spec((2 * 136, 1024), (0,), (136,))), 1, packs, PLAIN)
    assert sorted(len(nest.block.rows) for nest in found) == [64, 72]


@pytest.mark.parametrize(("tile", "kind"), [(8, Kind.DEINTERLEAVE), (4, Kind.PERMUTE)])
def test_3x3_weights_get_a_network_if_their_last_tile_fills_a_lane(tile, kind):
    assert kinds(Spec((256, 256, 3, 3), (0, 1), (16, tile)), 2, True, PERMUTING) == {kind}


def test_a_run_of_one_lane_is_not_shuffled():
    (nest,) = box_nests(Box(0, 0, (Loop(16, 1, 1), Loop(2048, 16, 24))), 1, False, PLAIN)
    assert (nest.block.kind, nest.block.length) == (Kind.RUN, 16)


def test_a_shuffle_gets_an_innermost_loop_that_repays_loading_its_tables():
    spec = Spec((224, 64, 3), (0, 1, 2), (2, 2, 3))
    interior = plan.nests(layout_of(spec), 1, False, PLAIN)[0]
    assert [loop.size for loop in interior.loops[:2]] == [8, 2]


@pytest.mark.parametrize(("rows", "kind"), [(2048, Kind.RELAY), (2056, Kind.DEINTERLEAVE)])
@without_zips()
def test_single_lanes_of_crowded_lines_are_read_through_a_relay(rows, kind):
    assert kinds(Spec((rows, 2048), (1, 0), (8, 2), (1, 0)), 1, False) == {kind}


@without_zips()
def test_a_block_that_scatters_its_pieces_is_shorter():
    def block_bytes(spec):
        block = plan.nests(layout_of(spec), 1, True, PLAIN)[0].block
        return block.length * len(block.rows)

    assert block_bytes(Spec((772, 4096), (1, 0), (16, 4), (1, 0))) == 4096
    assert block_bytes(Spec((768, 4096), (1, 0), (16, 4), (1, 0))) == 1024  # All in one cache set.
    assert block_bytes(Spec((768, 4096), (0,), (4,))) == 8192


@pytest.mark.parametrize(
    "spec",
    [
        Spec((125, 224, 8, 64), (0, 1), (128, 14)),  # A padded loop after another.
        Spec((2, 10, 160, 691), (2, 0, 1), (8, 1, 5), (0, 3, 1, 2)),  # A short loop comes first.
    ],
)
@pytest.mark.parametrize("packs", [True, False])
def test_a_network_block_and_its_copy_fit_in_the_l1_cache(spec, packs):
    blocks = [nest.block for nest in plan.nests(layout_of(spec), 1, packs, PLAIN)]
    assert 4096 <= max(block.length * len(block.rows) for block in blocks) <= 16384


def test_short_padding_goes_with_its_elements_though_other_tiles_are_ragged():
    nests = plan.nests(
        layout_of(Spec((256, 2, 1355), (1, 2, 0), (4, 2, 2), (2, 1, 0))), 1, True, PLAIN
    )
    fills = [nest for nest in nests if not nest.block.length]
    assert sum(math.prod(loop.size for loop in nest.loops) for nest in fills) < 1355


def test_padding_is_skipped_where_the_elements_move_faster_without_it():
    (nest,) = plan.nests(layout_of(Spec((608, 63, 4), (1,), (64,))), 4, False, PLAIN)
    assert (nest.block.kind, len(nest.block.rows)) == (Kind.INTERLEAVE, 4)


@pytest.mark.parametrize(
    "spec", [Spec((1024, 32, 6), (2, 0, 1), (2, 16, 64)), Spec((64, 16, 1024), (1,), (32,))]
)
def test_whole_lines_of_padding_are_filled_and_not_transposed(spec):
    nests = plan.nests(layout_of(spec), 4, True, PERMUTING)
    assert not any(PADDING_ROW in each.block.rows for nest in nests for each in (nest, *nest.legs))


def test_padding_that_ends_just_past_a_line_goes_with_its_elements():
    spec = Spec((129, 47, 16, 16), (0, 1), (136, 64))
    interior = max(plan.nests(layout_of(spec), 4, True, PERMUTING), key=lambda nest: nest.cycles())
    assert interior.block.rows.count(PADDING_ROW) == 64 - 47


def test_runs_with_short_gaps_are_tiled_like_whole_streams():
    nests = plan.nests(layout_of(Spec((32, 4096, 4), (0, 2), (16, 3))), 8, False, PLAIN)
    assert [[loop.size for loop in nest.loops[:2]] for nest in nests] == [[128, 16], [32, 16]]


def test_rows_of_3x3_weights_fill_whole_lanes():
    (nest,) = plan.nests(layout_of(Spec((64, 64, 3, 3), (1, 0), (8, 8))), 2, True, PLAIN)
    assert (len(nest.block.rows), nest.block.length % 16) == (8, 0)


@pytest.mark.parametrize(
    ("spec", "width", "unit"),
    [
        (Spec((512, 512, 3, 3), (0, 1), (16, 4)), 1, 1),
        (Spec((1080, 1920, 3), (), (), (1, 0, 2)), 1, 1),
        (Spec((16, 224, 224, 3), (1, 2), (14, 14)), 2, 2),
        (Spec((224, 224, 3), (0, 1, 2), (4, 4, 3)), 1, 4),
        (Spec((1500, 768), (0, 1), (6, 1)), 4, 4),
        (Spec((2000, 14, 13), (), (), (0, 2, 1)), 4, 4),
        (Spec((4096, 3), (1,), (4,)), 1, 1),
        (Spec((512, 8, 128), (0, 2), (16, 8)), 2, 4),
    ],
)
@pytest.mark.parametrize("packs", [True, False])
def test_short_runs_are_permuted_if_the_cpu_has_their_unit(spec, width, unit, packs):
    assert kinds(spec, width, packs, Cpu(unit)) == {Kind.PERMUTE}
    assert Kind.PERMUTE not in kinds(spec, width, packs, Cpu(2 * unit))


@pytest.mark.parametrize("packs", [True, False])
def test_only_amd_cores_permute_runs_longer_than_a_lane(packs):
    patches = Spec((4, 3, 224, 224), (1, 2, 3), (3, 14, 14))
    assert kinds(patches, 2, packs, PERMUTING) == {Kind.RUN}
    assert kinds(patches, 2, packs, STREAMING) == {Kind.PERMUTE}


def test_only_amd_cores_take_four_rounds_of_narrow_permutes_for_a_small_gain():
    panels = Spec((1456, 1152), (0,), (16,))
    assert kinds(panels, 2, True, PERMUTING) == {Kind.INTERLEAVE}
    assert kinds(panels, 2, True, STREAMING) == {Kind.PERMUTE}


@pytest.mark.parametrize(("spec", "dtype"), UNSHARED_PERMUTES)
def test_a_tile_that_shared_tables_cannot_move_gets_one_for_each_register(spec, dtype):
    block = interior(spec, dtype.itemsize, cpu=STREAMING).block
    assert (block.kind, block.width, block.tables) == (Kind.PERMUTE, dtype.itemsize, 16)


def test_a_permute_shares_its_tables_if_it_can():
    block = interior(Spec((1024, 64, 3, 3), (1, 0), (16, 2)), 2, cpu=STREAMING).block
    assert (len(block.rows), block.tables) == (16, 2)


@pytest.mark.parametrize(
    ("spec", "width", "packs"),
    [
        (Spec((960, 1024), (0,), (64,), (1, 0)), 2, True),  # An interleave of whole lines.
        (Spec((4096, 197), (1, 0), (6, 1), (1, 0)), 4, False),  # A permute whose reads crowd.
    ],
)
def test_newer_amd_cores_follow_the_rows_that_are_read(spec, width, packs):
    zen_5, zen_4, intel = (
        interior(spec, width, packs, cpu).loops[0] for cpu in (STREAMING, Cpu(1, ZEN_4), PERMUTING)
    )
    assert zen_5.read < zen_5.write
    assert zen_4.read < zen_4.write
    assert intel.read > intel.write


def test_without_avx512_amd_cores_follow_the_rows_of_an_interleave_too():
    spec = Spec((1040, 1024), (), (), (1, 0))
    amd, other = (interior(spec, 4, True, cpu) for cpu in (AMD_AVX2, PLAIN))
    assert amd.block.kind is other.block.kind is Kind.INTERLEAVE
    assert amd.loops[0].read < amd.loops[0].write
    assert other.loops[0].read > other.loops[0].write


def test_zen_5_repeats_a_short_column_until_it_fills_whole_vectors():
    def rows(cpu):
        return len(
            interior(Spec((28, 32, 2, 256), (0,), (7,), (0, 3, 1, 2)), 1, cpu=cpu).block.rows
        )

    assert (rows(PERMUTING), rows(STREAMING)) == (56, 448)


def test_columns_of_part_of_a_line_do_not_all_fall_in_one_cache_set():
    block = interior(Spec((15, 128, 452), (2, 0), (3, 16), (2, 1, 0)), 2, cpu=PERMUTING).block
    assert block.kind is Kind.INTERLEAVE
    assert crowding(block.pieces) <= 16


def test_a_loop_is_split_only_to_put_another_between_its_parts():
    (nest,) = plan.nests(layout_of(Spec((1024, 1024), (0, 1), (16, 1))), 4, True, PLAIN)
    assert [loop.size for loop in nest.loops] == [8, 64]


def test_edge_tiles_share_the_outermost_loop_of_the_interior():
    nests = plan.nests(layout_of(Spec((8, 3368, 32), (0, 1, 2), (8, 7, 3))), 4, False, PERMUTING)
    outermost = [n.loops[-1] for n in nests if any(loop.size == 481 for loop in n.loops)]
    assert len(outermost) > 1
    assert len(set(outermost)) == 1


@pytest.mark.parametrize("packs", [True, False])
def test_ragged_tiles_that_lie_end_to_end_move_in_one_nest(packs):
    assert len(plan.nests(layout_of(Spec((4096, 20), (1,), (16,))), 1, packs, PLAIN)) == 1


@pytest.mark.parametrize(("columns", "rows_at_once"), [(1536, 8), (1500, 16)])
def test_short_runs_read_no_more_rows_than_a_cache_set_holds(columns, rows_at_once):
    spec = Spec((1024, columns), (1, 0), (6, 1), (1, 0))
    interior = plan.nests(layout_of(spec), 8, True, PLAIN)[0]
    assert interior.loops[0].size == rows_at_once


def test_a_permute_that_writes_short_streams_reads_short_ones():
    def streams(columns):
        spec = Spec((1536, columns), (1, 0), (3, 1), (1, 0))
        nest = plan.nests(layout_of(spec), 4, True, PERMUTING)[0]
        assert nest.block.kind is Kind.PERMUTE
        writing, reading = nest.loops[:2]
        return writing.size * writing.write, reading.size * reading.read

    assert streams(3072) == (96, 192)
    assert streams(3000) == (1152, 960)


def test_long_runs_write_the_result_in_order():
    (nest,) = plan.nests(layout_of(Spec((1024, 2048), (0, 1), (128, 128))), 1, False, PLAIN)
    assert [loop.write for loop in nest.loops] == [128, 2048, 128 * 2048]


def test_wide_elements_in_long_rows_and_columns_are_not_permuted():
    assert kinds(Spec((256, 128, 5, 5), (1, 0), (32, 16)), 8, True, PERMUTING) == {Kind.INTERLEAVE}


@pytest.mark.parametrize(
    ("columns", "cpu", "kind"),
    [
        (1984, PERMUTING, Kind.INTERLEAVE),
        (1984, PLAIN, Kind.DEINTERLEAVE),
        (70, PERMUTING, Kind.DEINTERLEAVE),
    ],
)
def test_newer_intel_cores_interleave_if_that_writes_whole_lines(columns, cpu, kind):
    interior = plan.nests(layout_of(Spec((columns, 1984), (), (), (1, 0))), 2, True, cpu)[0]
    assert interior.block.kind is kind


def test_the_kernel_tests_reach_every_variant():
    def blocks_for(cpu):
        return [
            each.block
            for spec, dtype in cases(0, 60)
            for packs in (True, False)
            for nest in plan.nests(layout_of(spec), dtype.itemsize, packs, cpu)
            for each in (nest, *nest.legs)
        ]

    with small_arrays_stream(), without_zips():
        blocks, newer = blocks_for(PLAIN), blocks_for(STREAMING)
    assert {block.kind for block in blocks + newer} == set(Kind) - {Kind.ZIP, Kind.UNZIP}
    assert {
        (b.width, registers_for(max(len(b.rows), len(b.pieces))), b.tables)
        for b in newer
        if b.kind is Kind.PERMUTE
    } == {
        (width, *counts)
        for width in (1, 2, 4)
        for counts in ((2, 2), (4, 4), (8, 8), (16, 2), (16, 16))
    }
    assert {min(b.width, 7) for b in blocks if b.kind is Kind.SHUFFLE} == set(range(1, 8))
    held = {(b.length, b.width) for b in blocks if b.kind is Kind.SHUFFLE and is_held(b)}
    assert held == {(length, windows) for length in (64, 96) for windows in (1, 2, 3)}
    assert {b.length for b in blocks if b.kind is Kind.GATHER} == set(range(1, 17))
    for kind in (Kind.INTERLEAVE, Kind.DEINTERLEAVE):
        networks = [block for block in blocks if block.kind is kind]
        assert {(b.width, min(len(b.rows), 16 // b.width)) for b in networks} == {
            (width, ways) for width in (1, 2, 4, 8) for ways in range(2, 16 // width + 1)
        } | {(16, 1)}


@pytest.mark.parametrize("cpu", [PLAIN, AMD_AVX2])
def test_shuffles_that_move_together_read_the_same_lines(cpu):
    nests = plan.nests(layout_of(Spec((1000, 1179, 4), (1,), (3,), (1, 0, 2))), 1, True, cpu)
    bulk = max(nests, key=lambda nest: nest.moved)
    assert bulk.block.kind is Kind.SHUFFLE
    assert bulk.loops[0].read == 12


def test_a_relay_reads_whole_lines_across_the_padding_that_it_drops():
    spec = Spec((2, 512, 2048, 2), (1, 3, 0), (16, 2, 4), (3, 0, 2, 1))
    (relay,) = plan.nests(layout_of(spec), 1, False, PLAIN)
    assert relay.legs
    assert min(loop.read for loop in relay.loops) >= 64


def test_zen_3_moves_large_arrays_of_bytes_in_shorter_blocks():
    def size(width, cpu, rows=1024):
        return interior(Spec((rows, 2560), (0, 1), (32 // width, 1)), width, cpu=cpu).block_bytes

    assert (size(1, AMD_AVX2), size(1, PLAIN)) == (4096, 8192)
    assert size(1, AMD_AVX2, rows=128) == 8192
    assert size(2, AMD_AVX2) == size(2, PLAIN)


@pytest.mark.parametrize("packs", [True, False])
def test_a_permute_takes_a_whole_tile_of_four_lines_and_not_half(packs):
    block = interior(Spec((768, 1280), (1, 0), (32, 2), (1, 0)), 4, packs, STREAMING).block
    assert (block.kind, len(block.rows)) == (Kind.PERMUTE, 4)
