import random

import pytest

from jaxpack.lowering import plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.row_shuffles import row_shuffles
from tests.layouts import needs_native
from tests.lowering.kernel_cases import DTYPES, PLAIN, assert_right_by, layout_of, without_lists
from tests.oracle import Spec


@pytest.mark.parametrize(
    ("spec", "packs"),
    [(Spec((4096, 2, 2), (2, 1), (3, 4)), True), (Spec((512, 4, 16), (1, 2), (3, 7)), False)],
)
@without_lists()
def test_one_shuffle_covers_every_edge_of_a_short_row(spec, packs):
    (nest,) = plan.nests(layout_of(spec), 4, packs, PLAIN)
    assert nest.block.kind is Kind.SHUFFLE


@needs_native
@pytest.mark.parametrize("seed", range(24))
def test_shuffles_of_short_rows_equal_the_index_loop(seed, monkeypatch):
    rng = random.Random(seed)
    shape = (rng.randint(2, 9), 2 * rng.randint(25, 150), rng.randint(2, 3), rng.choice([9, 11]))
    tiles = (rng.choice([1, 2]), rng.choice([1, 2, 3]), rng.choice([2, 4]))
    spec = Spec(shape, (1, 2, 3), tiles, (*rng.sample((0, 1), 2), *rng.sample((2, 3), 2)))
    assert_right_by(row_shuffles, spec, rng.choice(DTYPES[:4]), monkeypatch)


@needs_native
@pytest.mark.parametrize("rows", [1001, 1002])
def test_shuffles_of_short_rows_pad_a_long_dimension_too(rows, monkeypatch):
    assert_right_by(row_shuffles, Spec((rows, 3, 5), (0, 1, 2), (4, 4, 6)), DTYPES[1], monkeypatch)


def test_shuffles_of_short_rows_follow_the_reads():
    nests = plan.nests(layout_of(Spec((2048, 99, 19), (2, 1), (7, 4), (2, 1, 0))), 1, False, PLAIN)
    bulk = max(nests, key=lambda nest: nest.moved)
    assert bulk.block.kind is Kind.SHUFFLE
    assert bulk.loops[0].read == 7 * 4
