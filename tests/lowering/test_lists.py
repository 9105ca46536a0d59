import math
import random

import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import plan, tuning
from jaxpack.lowering.blocks import MOVE_SIZES, Kind
from jaxpack.lowering.boxes import PADDING_ROW
from jaxpack.lowering.lists import list_block
from jaxpack.lowering.section_lists import section_lists
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    DTYPES,
    LISTED,
    OLDER,
    PLAIN,
    STREAMING,
    assert_moved_by,
    assert_right_by,
    interior,
    layout_of,
)
from tests.oracle import Spec


def moves_of(block):
    """The size, the read and the write of each move. One that writes padding has no read."""
    groups = np.repeat(np.arange(len(block.pieces)), block.pieces)
    for group, places in zip(groups, block.rows, strict=True):
        is_fill, size = divmod(group, len(MOVE_SIZES))
        yield MOVE_SIZES[size], None if is_fill else places & 0xFFFFFFFF, places >> 32


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("seed", range(20))
def test_a_list_leaves_each_byte_right_and_touches_no_other(seed, width):
    rng, reads, writes, end = random.Random(seed), [], [], 0
    lengths = [rng.randint(1, 40) for _ in range(3)]
    for nth in range(30):
        start, length = rng.randrange(200), rng.choice(lengths)
        is_padding = nth and rng.random() < 0.2
        reads += [PADDING_ROW if is_padding else (start + i) * width for i in range(length)]
        end += rng.choice([0, 0, 0, 1, 50])
        writes += [(end + i) * width for i in range(length)]
        end += length
    found = {}
    for size, read, write in moves_of(list_block(np.array(reads), np.array(writes), width)):
        assert write % width == 0  # Or the padding value would be out of phase.
        assert read is None or read + size <= max(reads) + width
        found |= {write + i: None if read is None else read + i for i in range(size)}
    assert found == {
        write + i: None if read == PADDING_ROW else read + i
        for read, write in zip(reads, writes, strict=True)
        for i in range(width)
    }


def test_a_run_takes_one_move_unless_that_would_pass_an_end():
    reads = np.add.outer([100, 0, 200, 50], np.arange(0, 28, 4)).ravel()
    moves = list(moves_of(list_block(reads, np.arange(0, 112, 4), 4)))
    at_the_ends = [(16, 200, 56), (16, 212, 68), (16, 50, 84), (16, 62, 96)]
    assert moves == [(32, 100, 0), (32, 0, 28), *at_the_ends]


@pytest.mark.parametrize("cpu", [PLAIN, AMD_AVX2])
@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize(
    ("spec", "width"),
    [
        (Spec((256, 1744, 8), (1, 2), (7, 7)), 4),
        (Spec((101, 351, 27), (1, 0, 2), (3, 3, 7)), 8),
        (Spec((2048, 7, 130), (0, 1, 2), (2, 8, 14)), 2),
    ],
)
def test_short_rows_of_ragged_runs_are_listed_with_their_edges(spec, width, packs, cpu):
    nests = plan.nests(layout_of(spec), width, packs, cpu)
    assert interior(spec, width, packs, cpu).block.kind is Kind.LIST
    assert max(nest.moved for nest in nests) > 0.9 * width * math.prod(spec.packed_shape)


@pytest.mark.parametrize(
    ("spec", "width", "cpu", "kind"),
    [
        (Spec((1024, 1024), (0, 1), (8, 8)), 4, PLAIN, Kind.RUN),  # It has no edges.
        (Spec((1024, 1030), (0, 1), (16, 1)), 4, PLAIN, Kind.DEINTERLEAVE),  # Single elements.
        (Spec((64, 16, 8), (1, 2), (7, 7)), 2, PLAIN, Kind.SHUFFLE),  # It is small.
        (Spec((2048, 7, 130), (0, 1, 2), (2, 8, 14)), 2, OLDER, Kind.PERMUTE),
    ],
)
def test_other_plans_stay(spec, width, cpu, kind):
    assert interior(spec, width, False, cpu).block.kind is kind


@pytest.mark.parametrize(("pixels", "nests"), [(56, 1), (59, 2)])
def test_a_section_shrinks_a_little_to_leave_no_edge(pixels, nests):
    layout = layout_of(Spec((8, 56, pixels, 72), (3,), (16,), (0, 3, 1, 2)))
    assert len(section_lists(layout, 4, False, PLAIN)) == nests


@pytest.mark.parametrize(("columns", "is_listed"), [(4096, False), (4000, True)])
def test_a_list_does_not_crowd_a_cache_set(columns, is_listed):
    layout = layout_of(Spec((467, columns), (1,), (14,), (1, 0)))
    assert bool(section_lists(layout, 2, True, PLAIN)) == is_listed


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize(("rows", "is_listed"), [(1 << 24, True), (1 << 27, False)])
def test_a_section_whose_offsets_pass_32_bits_is_not_listed(rows, is_listed, packs):
    layout = layout_of(Spec((rows + 1, 9), (1,), (7,), (1, 0)))
    assert bool(section_lists(layout, 4, packs, PLAIN)) == is_listed


def test_the_kernel_tests_reach_each_size_of_move():
    used = np.zeros(2 * len(MOVE_SIZES), int)
    for spec, dtype in LISTED:
        for packs in (True, False):
            nests = plan.nests(layout_of(spec), dtype.itemsize, packs, PLAIN)
            used += sum(np.array(n.block.pieces) for n in nests if n.block.kind is Kind.LIST)
    assert used.all()


@needs_native
@pytest.mark.parametrize("seed", range(16))
def test_lists_equal_the_index_loop(seed, monkeypatch):
    rng = random.Random(seed)
    shape = (rng.randint(1, 40), rng.randint(50, 200), rng.choice([3, 9, 23]), rng.randint(1, 2))
    tiles = (rng.choice([1, 4, 7, 48]), rng.choice([1, 16]), rng.choice([2, 7]))
    spec = Spec(shape, (0, 1, 2), tiles, tuple(rng.sample(range(4), 4)))
    monkeypatch.setattr(tuning, "CACHE_WAYS", 1 << 20)
    if seed % 2:  # Such sections hold parts of tiles, some of them only padding.
        monkeypatch.setattr(tuning, "LISTED_BYTES", (128, 512))
    jax.clear_caches()
    assert_right_by(section_lists, spec, rng.choice(DTYPES), monkeypatch)


@needs_native
def test_lists_of_three_factors_in_any_order_equal_a_transpose(monkeypatch):
    tiling = jaxpack.from_pattern("(a b c) n (d e) -> c d a n b e", b=5, c=3, e=6)
    x = np.arange(101 * 41, dtype=np.uint16).reshape(101, 1, 41)
    y = tiling.pack(x, padding_value=9999, strategy="transpose")
    monkeypatch.setattr(tuning, "LISTED_BYTES", (128, 256))
    jax.clear_caches()
    assert_moved_by(section_lists, tiling, x, 9999, y, monkeypatch)


def test_only_on_zen_5_a_list_replaces_permutes_that_share_their_lines():
    layout = layout_of(Spec((3850, 8, 20), (0, 1, 2), (7, 16, 3)))
    found = (plan.nests(layout, 8, False, cpu) for cpu in (STREAMING, OLDER))
    kinds = [max(nests, key=lambda nest: nest.moved).block.kind for nests in found]
    assert kinds == [Kind.LIST, Kind.PERMUTE]
