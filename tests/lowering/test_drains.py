import pytest

from jaxpack.lowering import boxes, plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.cpu import ZEN_4, Cpu
from jaxpack.lowering.nests import total_cycles
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    DTYPES,
    PERMUTING,
    PLAIN,
    STREAMING,
    assert_right_by,
    interior,
    layout_of,
    small_arrays_stream,
)
from tests.oracle import Spec

SKYLAKE = Cpu(narrowest_permute=2)


def nests(spec, width, packs, cpu=STREAMING):
    return plan.nests(layout_of(spec), width, packs, cpu)


def is_streamed(nest):
    block = (nest.legs or [nest])[-1].block
    return block.kind is Kind.STREAM or block.streams


@pytest.mark.parametrize("tiles", [(16, 1), (32, 32), (8, 1000)])
@pytest.mark.parametrize("packs", [True, False])
def test_only_large_arrays_stream_and_only_where_that_is_faster(tiles, packs):
    def streamed(rows, cpu):
        return set(map(is_streamed, nests(Spec((rows, 4000), (0, 1), tiles), 4, packs, cpu)))

    assert streamed(4096, STREAMING) == streamed(4096, PERMUTING) == {True}
    assert streamed(256, STREAMING) == streamed(4096, SKYLAKE) == {False}


@pytest.mark.parametrize(
    ("spec", "streams"),
    [
        (Spec((1024, 4096), (0, 1), (16, 1)), False),
        (Spec((1024, 4096), (0, 1), (16, 16)), True),  # It needs no relay.
        (Spec((2048, 2048), (), (), (1, 0)), True),  # Its stores are crowded.
    ],
)
def test_intel_streams_through_a_relay_only_well_beyond_the_cache(spec, streams):
    (on_amd,), (on_intel,) = (nests(spec, 4, True, cpu) for cpu in (STREAMING, PERMUTING))
    assert is_streamed(on_amd)
    assert is_streamed(on_intel) == streams


@pytest.mark.parametrize(
    ("spec", "packs"),
    [
        (Spec((3, 256, 12, 4096), (2,), (13,), (2, 3, 0, 1)), False),
        (Spec((300, 512, 284), (0, 2, 1), (3, 3, 7)), True),
    ],
)
@pytest.mark.parametrize("cpu", [PERMUTING, STREAMING])
def test_streaming_never_costs_much_more_work(spec, packs, cpu):
    direct = plan.nests(layout_of(spec), 1, packs, cpu, may_stream=False)
    assert total_cycles(nests(spec, 1, packs, cpu)) < 2 * total_cycles(direct)


def test_only_a_plan_that_streams_on_intel_has_another_for_fresh_pages():
    def plans(rows, cpu):
        layout = layout_of(Spec((rows, 4096), (0, 1), (16, 16)))
        found = plan.call_attributes(layout, 4, True, cpu)
        return [Kind(words[4]) for words in found.values()]

    assert plans(4096, PERMUTING) == [Kind.STREAM, Kind.RUN]
    assert plans(4096, STREAMING) == [Kind.STREAM]
    assert plans(256, PERMUTING) == plans(4096, SKYLAKE) == [Kind.RUN]


def test_padding_streams_like_the_elements():
    found = nests(Spec((1000, 4096), (0, 1), (2048, 4096)), 4, True)
    assert {nest.block.kind for nest in found} == {Kind.STREAM}
    assert any(not nest.block.length for nest in found)


def test_a_tall_tile_of_bytes_streams_together_with_its_padding():
    found = nests(Spec((1024, 86, 243), (1,), (128,)), 1, True)
    assert {nest.legs[-1].block.kind for nest in found} == {Kind.STREAM}


@pytest.mark.parametrize(
    ("spec", "width", "packs"),
    [
        (Spec((16, 128, 2048), (2, 1), (14, 8)), 4, False),
        (Spec((2048, 2048), (1, 0), (3, 16)), 4, True),
        (Spec((4096, 64, 128), (0,), (3,), (1, 2, 0)), 1, False),
    ],
)
def test_a_padded_loop_that_no_relay_can_hold_is_split_so_that_the_rest_streams(spec, width, packs):
    assert is_streamed(max(nests(spec, width, packs), key=lambda nest: nest.moved))


def test_long_reads_leave_a_relay_the_room_for_runs_that_can_stream():
    (relay,) = nests(Spec((1898, 64, 4, 30), (1,), (8,), (2, 0, 1, 3)), 2, False)
    assert is_streamed(relay)


def test_a_relay_of_short_streams_takes_several_at_once():
    found = nests(Spec((24, 2732, 77), (1,), (4,), (1, 0, 2)), 4, True)
    assert max(nest.block.length for nest in found if nest.legs) >= 4096


@pytest.mark.parametrize(
    ("spec", "width", "packs"),
    [
        (Spec((5005, 2048), (0, 1), (4, 1), (1, 0)), 2, True),
        (Spec((2048, 4096), (0, 1), (12, 2), (1, 0)), 4, True),
        (Spec((4544, 1484), (1, 0), (128, 32)), 4, False),
        (Spec((994, 32, 256), (0,), (8,), (2, 1, 0)), 4, True),
    ],
)
def test_a_long_ragged_dimension_does_not_make_a_relay_read_single_elements(spec, width, packs):
    blocks = [each.block for nest in nests(spec, width, packs) for each in (nest, *nest.legs)]
    assert all(loop.read >= 64 for loop in interior(spec, width, packs, STREAMING).loops)
    assert {Kind.INTERLEAVE, Kind.DEINTERLEAVE, Kind.PERMUTE} & {block.kind for block in blocks}


@pytest.mark.parametrize(
    ("rows", "columns", "tiles", "perm", "width", "cpu"),
    [
        (384, 4096, (24,), (), 1, STREAMING),
        (1260, 2048, (45,), (), 2, AMD_AVX2),
        (512, 4096, (16,), (), 1, AMD_AVX2),
    ],
)
def test_stores_that_crowd_a_cache_set_go_through_a_relay(rows, columns, tiles, perm, width, cpu):
    def first(extra, cpu):
        spec = Spec((rows + extra * 128, columns + extra * 64), (0,) * len(tiles), tiles, perm)
        return nests(spec, width, False, cpu)[0]

    fill, drain = first(0, cpu).legs
    assert boxes.crowding(fill.block.places("write")) <= 8
    assert drain.block.kind is Kind.RUN
    assert not first(1, cpu).legs
    assert not first(0, cpu._replace(amd_family=0)).legs


@pytest.mark.parametrize(
    ("spec", "width", "packs", "cpu"),
    [
        (Spec((1280, 4096), (0,), (128,)), 2, False, STREAMING),  # A hint serves.
        (Spec((1024, 1024), (), (), (1, 0)), 4, False, Cpu(1, ZEN_4)),  # It stores whole lines.
        (Spec((2048, 2048), (0,), (32,)), 1, False, AMD_AVX2),  # No single pass is crowded.
        (Spec((4096, 896), (1, 0), (8, 16), (1, 0)), 2, True, AMD_AVX2),  # It has few rows.
    ],
)
def test_crowded_stores_that_lose_by_a_relay_get_none(spec, width, packs, cpu):
    block = nests(spec, width, packs, cpu)[0].block
    assert boxes.crowding(block.places("write")) > 8


@pytest.mark.parametrize(("cpu", "planes"), [(PLAIN, 59), (AMD_AVX2, 59), (STREAMING, 11)])
def test_crowded_lines_that_are_written_in_parts_go_through_a_relay_on_any_cpu(cpu, planes):
    def first(columns):
        return nests(Spec((208, columns, planes), (0,), (8,), (2, 0, 1)), 4, True, cpu)[0]

    assert first(64).legs[-1].block.kind is Kind.RUN
    assert not first(65).legs


def test_pieces_that_straddle_lines_crowd_twice_as_many():
    def block(columns):
        return interior(Spec((512, columns), (0, 1), (8, 1), (1, 0)), 4, False, STREAMING).block

    assert block(2047).is_staged
    assert block(2000).is_network
    assert not block(2000).is_staged


@pytest.mark.parametrize(
    ("rows", "columns", "tiles", "perm", "width"),
    [
        (1504, 4097, (16, 1), (), 1),  # A pass over bytes has 16 rows.
        (512, 2050, (8, 1), (1, 0), 2),  # Its reads crowd too, so it gets no hint.
    ],
)
def test_on_zen_5_a_pass_that_straddles_crowded_lines_is_staged(rows, columns, tiles, perm, width):
    def route(columns, cpu):
        nest = interior(Spec((rows, columns), (0, 1), tiles, perm), width, False, cpu)
        return nest.block.is_staged, bool(nest.legs)

    assert route(columns, STREAMING) == (True, False)
    assert route(columns + 300, STREAMING) == route(columns, Cpu(1, ZEN_4)) == (False, False)


@pytest.mark.parametrize(("tiles", "first_streamed"), [((16, 16), 1344), ((20, 1), 1640)])
def test_zen_3_streams_only_well_past_its_l3_cache_and_later_through_a_relay(tiles, first_streamed):
    def streams(rows, cpu):
        return is_streamed(interior(Spec((rows, 4096), (0, 1), tiles), 4, True, cpu))

    assert streams(first_streamed, AMD_AVX2)
    assert not streams(first_streamed - 80, AMD_AVX2)
    assert streams(1040, STREAMING)


@pytest.mark.parametrize("packs", [True, False])
def test_zen_3_relays_no_plain_runs_to_stream_them(packs):
    spec = Spec((2444, 1536), (1, 0), (12, 1), (1, 0))
    assert interior(spec, 8, packs, AMD_AVX2).block.kind is Kind.RUN
    assert is_streamed(interior(spec, 8, packs, PERMUTING))


def test_zen_3_relays_padded_runs_to_stream_them():
    assert is_streamed(interior(Spec((352800, 18), (1,), (16,)), 4, True, AMD_AVX2))


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize("tile", [16, 32, 64])
@pytest.mark.parametrize("cpu", [AMD_AVX2, STREAMING])
def test_amd_streams_short_runs_one_row_at_a_time(tile, packs, cpu):
    nest = interior(Spec((1536, 4096), (0, 1), (32, tile)), 4, packs, cpu)
    assert nest.block.kind is Kind.STREAM
    assert nest.loops[0].write == nest.block.length
    assert nest.loops[0].size * nest.block.length >= 512


@needs_native
@pytest.mark.parametrize("columns", [16 * 67, 16 * 96])  # The first leaves some runs over.
def test_short_streamed_runs_equal_the_index_loop(columns, monkeypatch):
    spec = Spec((300, columns), (0, 1), (32, 16))
    with small_arrays_stream():
        assert interior(spec, 4, False, AMD_AVX2).block.kind is Kind.STREAM
        planned = {packs: nests(spec, 4, packs, AMD_AVX2) for packs in (True, False)}
    assert_right_by(lambda _, __, packs, ___: planned[packs], spec, DTYPES[2], monkeypatch)


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize(("cpu", "shape"), [(AMD_AVX2, (2560, 3072)), (STREAMING, (2561, 3084))])
def test_a_relay_that_streams_on_amd_reads_no_scraps_of_many_rows(packs, cpu, shape):
    layout = layout_of(Spec(shape, (1, 0), (12, 1), (1, 0)))
    relay = max(plan.streaming_nests(layout, 4, packs, cpu), key=lambda nest: nest.moved)
    fill, drain = relay.legs[0], relay.legs[-1]
    assert (fill.block.length, drain.block.kind) == (48, Kind.STREAM)
    assert drain.block.length >= 768
    assert next(loop.size for loop in fill.loops if loop.read == 48) >= 8


def test_zen_3_streams_shorter_unaligned_runs_without_a_relay():
    spec = Spec((4000, 2000), (0, 1), (8, 100))
    assert interior(spec, 4, True, AMD_AVX2).block.kind is Kind.STREAM
    assert interior(spec, 4, True, STREAMING).block.kind is Kind.RELAY


@pytest.mark.parametrize("cpu", [PERMUTING, STREAMING])
@pytest.mark.parametrize("packs", [True, False])
def test_a_relay_moves_runs_whole_and_so_passes_over_the_array_once(cpu, packs):
    found = nests(Spec((12, 336, 336, 3), (1, 2, 3), (14, 14, 3)), 8, packs, cpu)
    assert {(nest.legs or [nest])[0].block.length for nest in found} == {14 * 3 * 8}


@pytest.mark.parametrize(
    ("shape", "tile", "width", "is_relayed"),
    [
        ((768, 2055), 14, 2, True),
        ((768, 4086), 24, 1, True),
        ((3072, 4086), 24, 1, False),  # It waits for memory.
        ((768, 1024), 24, 2, False),  # Its rows take turns in two cache sets.
        ((768, 1022), 12, 4, False),  # A pass has few rows of such elements.
        ((768, 1024), 16, 4, True),
        ((96, 1024), 16, 4, False),  # It lies in the L2 cache.
    ],
)
def test_zen_3_relays_cached_rows_that_lie_about_a_page_apart(shape, tile, width, is_relayed):
    spec = Spec(shape, (0,), (tile,))
    assert bool(interior(spec, width, False, AMD_AVX2).legs) == is_relayed
    assert not interior(spec, width, False, PLAIN).legs
