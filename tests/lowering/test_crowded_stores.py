"""The blocks that Zen 5 gets in place of those whose stores would crowd a cache set."""

import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import boxes, drains, native
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.nests import total_cycles
from jaxpack.lowering.thrashing import is_thrashing
from tests.checks import assert_same_bits
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    OLDER,
    PERMUTING,
    STREAMING,
    interior,
    layout_of,
    operands,
    unpacking_block,
    without_halves,
)
from tests.oracle import Spec

FEW_ROWS = [
    (Spec((256, 2049), (0, 1), (64, 1)), 2),
    (Spec((256, 4096), (1, 0), (128, 128)), 2),
    (Spec((256, 1025), (0, 1), (64, 1)), 4),
    (Spec((256, 2050), (1, 0), (128, 32), (1, 0)), 4),
    (Spec((128, 1025), (0, 1), (64, 1)), 8),
    (Spec((128, 1025), (0, 1), (8, 1), (1, 0)), 8),
    (Spec((256, 2049), (0, 1), (2, 2), (1, 0)), 8),
    (Spec((128, 1024), (0, 1), (32, 1)), 8),
]
BURSTS = [
    (Spec((240, 4096), (0,), (24,)), 1),  # These tiles are too uneven for a stage.
    (Spec((240, 4097), (1, 0), (128, 24)), 1),
    (Spec((256, 4096), (1, 0), (2, 4), (1, 0)), 1),
]
STAGED_BURSTS = [
    (Spec((256, 4096), (0,), (64,)), 1),
    (Spec((256, 4097), (1, 0), (128, 128)), 1),
    (Spec((1024, 2048), (0, 1), (32, 1), (1, 0)), 2),
    (Spec((197, 8192), (0, 1), (8, 1), (1, 0)), 1),  # Its padded loop is too long for a relay.
]


def test_a_store_that_straddles_lines_counts_in_both_sets():
    rows = np.arange(16) * 4104
    assert (boxes.crowding(rows), boxes.crowding(rows, reach=64)) == (8, 15)
    assert boxes.crowding([-1, 0, 4096], reach=64) == 2  # A padding row has no lines.


@pytest.mark.parametrize(("spec", "width"), FEW_ROWS)
def test_a_crowded_network_writes_few_long_rows(spec, width):
    block = unpacking_block(spec, width, STREAMING)
    assert block.kind is Kind.DEINTERLEAVE
    assert len(block.rows) == {2: 32, 4: 32, 8: 16, 16: 8}[block.width]
    assert block.length == 128 * block.width
    assert unpacking_block(spec, width, OLDER) != block


@pytest.mark.parametrize(
    ("spec", "width"),
    [
        (Spec((256, 2000), (0, 1), (64, 1)), 2),  # It is not crowded.
        (Spec((3072, 1024), (0, 1), (64, 1)), 4),  # It has few rows already, of whole lines.
        (Spec((128, 1024), (0, 1), (16, 1)), 8),
        (Spec((120, 1280), (0,), (60,)), 4),  # Words bear 16 lines in a set.
    ],
)
@without_halves()
def test_other_networks_keep_their_squares(spec, width):
    assert unpacking_block(spec, width, STREAMING) == unpacking_block(spec, width, OLDER)


def test_a_transpose_of_words_halves_its_64_crowded_rows():
    def shape(cpu):
        block = interior(Spec((8192, 321), (), (), (1, 0)), 4, True, cpu).block
        return len(block.rows), block.length

    assert (shape(OLDER), shape(STREAMING)) == ((64, 128), (32, 512))


@without_halves()
def test_a_permute_writes_stretches_across_eight_sets_however_its_reads_crowd():
    def stretch(cpu):
        nest = interior(Spec((3072, 1024), (1, 0), (4, 4), (1, 0)), 4, True, cpu)
        assert (nest.block.kind, nest.loops[0].write) == (Kind.PERMUTE, 64)
        return nest.loops[0].size * 64

    assert (stretch(STREAMING), stretch(OLDER)) == (512, 128)


@pytest.mark.parametrize(
    ("shape", "follows_reads"),
    [
        ((1280, 1280), True),
        ((1280, 1283), False),  # Its rows start inside lines.
        ((1280, 2048), False),  # They would crowd a set too.
        ((5120, 1280), False),  # It waits for memory.
    ],
)
def test_a_permute_whose_reads_would_crowd_follows_them(shape, follows_reads):
    spec = Spec(shape, (1, 0), (8, 4), (1, 0))
    nest, on_intel = (interior(spec, 1, False, cpu) for cpu in (STREAMING, PERMUTING))
    assert nest.block.kind is Kind.PERMUTE
    assert (nest.loops[0].read < nest.loops[0].write) == follows_reads
    assert on_intel.loops[0].write == 64


def test_a_permute_that_reads_parts_of_crowded_lines_follows_them_into_uneven_rows():
    nest = interior(Spec((550, 4096), (1, 0), (6, 1), (1, 0)), 1, True, STREAMING)
    assert nest.block.kind is Kind.PERMUTE and nest.block.writes_across_lines
    assert nest.loops[0].read == nest.block.tail == 48


def test_a_crowded_permute_gives_way_to_a_network():
    def kind(columns, cpu):
        return unpacking_block(Spec((256, columns), (0, 1), (16, 1)), 2, cpu).kind

    assert kind(4096, STREAMING) is Kind.DEINTERLEAVE
    assert kind(4000, STREAMING) is kind(4096, OLDER) is Kind.PERMUTE


@pytest.mark.parametrize(("spec", "width"), BURSTS)
def test_a_pass_that_stores_to_one_set_is_relayed_in_runs_across_eight(spec, width):
    drain = interior(spec, width, False, STREAMING).legs[-1].block
    assert (drain.kind, drain.length) == (Kind.RUN, 512)
    assert not interior(spec, width, False, OLDER).legs


@pytest.mark.parametrize(("spec", "width"), STAGED_BURSTS)
def test_such_a_pass_is_staged_if_its_tiles_are_even(spec, width):
    assert unpacking_block(spec, width, STREAMING).is_staged
    assert not interior(spec, width, False, OLDER).legs


def test_a_pass_that_stores_to_two_sets_is_not_relayed():
    assert not interior(Spec((256, 2048), (0,), (64,)), 1, False, STREAMING).legs


@needs_native
@pytest.mark.parametrize(("spec", "width"), FEW_ROWS + BURSTS + STAGED_BURSTS)
def test_plans_for_crowded_stores_equal_the_index_loop(spec, width, monkeypatch):
    monkeypatch.setattr(native, "cpu", lambda: STREAMING)
    jax.clear_caches()
    x, _, y = operands(spec, np.dtype(f"u{width}"))
    with jax.enable_x64(True):
        assert_same_bits(jaxpack.unpack(y, *spec.layout, shape=x.shape, strategy="native"), x)
    jax.clear_caches()


@needs_native
@pytest.mark.parametrize("columns", [2048, 2048 + 4096])
def test_a_transpose_of_bytes_that_crowds_on_both_sides_is_staged(columns, monkeypatch):
    spec = Spec((1024, columns), (), (), (1, 0))
    assert interior(spec, 1, cpu=STREAMING).block.is_staged
    x, _, y = operands(spec, np.dtype("u1"))
    monkeypatch.setattr(native, "cpu", lambda: STREAMING)
    assert_same_bits(jaxpack.pack(x, *spec.layout, strategy="native"), y)


@pytest.mark.parametrize(("shape", "width"), [((4096, 1024), 1), ((2048, 512), 4)])
def test_a_little_padding_does_not_hide_crowded_stores(shape, width):
    padded = interior(Spec(shape, (0,), (3,), (1, 0)), width, True, STREAMING)
    assert padded.block.is_staged


@pytest.mark.parametrize(("rows", "kind"), [(128, Kind.PERMUTE), (130, Kind.DEINTERLEAVE)])
def test_an_uneven_column_is_not_read_lane_by_lane_from_crowded_lines(rows, kind):
    spec = Spec((7, rows, 1024), (1, 0), (2, 16), (2, 0, 1))
    assert unpacking_block(spec, 2, STREAMING).kind is kind


def test_crowded_stores_are_not_relayed_at_any_price():
    (box,) = boxes.pack_boxes(layout_of(Spec((16, 2, 1024, 128), (1,), (3,), (0, 3, 1, 2))), 1)
    found = drains.drained_nests(box, 1, True, STREAMING, footprint=0)
    assert is_thrashing(found[0].block, STREAMING)
    assert total_cycles(found) < box.points() / 2
