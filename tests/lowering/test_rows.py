import random

import jax
import pytest

import jaxpack
from jaxpack.lowering import plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.row_relays import row_relays
from jaxpack.lowering.row_shuffles import row_shuffles
from tests.checks import assert_same_bits
from tests.layouts import needs_native
from tests.lowering.kernel_cases import DTYPES, PERMUTING, PLAIN, layout_of, operands
from tests.oracle import Spec


@pytest.mark.parametrize("cpu", [PLAIN, PERMUTING])
@pytest.mark.parametrize("packs", [True, False])
def test_a_short_ragged_row_moves_once_and_not_tile_by_tile(packs, cpu):
    (nest,) = plan.nests(layout_of(Spec((64, 4096, 3), (0, 2), (16, 2))), 1, packs, cpu)
    assert nest.legs


@pytest.mark.parametrize("shape", [(64, 4096, 4), (64, 64, 301)])
def test_exact_rows_and_long_ones_get_no_such_relay(shape):
    assert row_relays(layout_of(Spec(shape, (0, 2), (2, 2))), 1, True, PLAIN) is None


@pytest.mark.parametrize(
    ("spec", "packs"),
    [(Spec((4096, 2, 2), (2, 1), (3, 4)), True), (Spec((512, 4, 16), (1, 2), (3, 7)), False)],
)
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


@needs_native
@pytest.mark.parametrize("seed", range(12))
def test_relays_of_short_rows_equal_the_index_loop(seed, monkeypatch):
    rng = random.Random(seed)
    shape = (rng.randint(2, 40), rng.randint(50, 300), rng.choice([3, 5, 7]), rng.randint(1, 2))
    tiles = (rng.choice([1, 4, 7]), rng.choice([1, 16]), rng.choice([2, 4]))
    spec = Spec(shape, (0, 1, 2), tiles, tuple(rng.sample(range(4), 4)))
    assert_right_by(row_relays, spec, rng.choice(DTYPES), monkeypatch)


def assert_right_by(planner, spec, dtype, monkeypatch):
    x, value, y = operands(spec, dtype)
    directions = []

    def only_planner(layout, width, packs, cpu, may_stream):
        directions.append(packs)
        return planner(layout, width, packs, cpu)

    monkeypatch.setattr(plan, "nests", only_planner)
    tiling = jaxpack.Tiling(*spec.layout)
    with jax.enable_x64(True):
        assert_same_bits(tiling.pack(x, padding_value=value, strategy="native"), y)
        assert_same_bits(tiling.unpack(y, spec.shape, strategy="native"), x)
    assert directions == [True, False]
