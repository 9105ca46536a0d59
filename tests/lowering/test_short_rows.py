import random

import jax
import pytest

import jaxpack
from jaxpack.lowering import plan
from jaxpack.lowering.short_rows import short_row_nests
from tests.checks import assert_same_bits
from tests.layouts import needs_native
from tests.lowering.kernel_cases import DTYPES, PERMUTING, PLAIN, layout_of, operands
from tests.oracle import Spec


@pytest.mark.parametrize("cpu", [PLAIN, PERMUTING])
@pytest.mark.parametrize("packs", [True, False])
def test_a_short_ragged_row_moves_once_and_not_tile_by_tile(packs, cpu):
    (nest,) = plan.nests(layout_of(Spec((64, 4096, 3), (0, 2), (2, 2))), 1, packs, cpu)
    assert nest.legs


@pytest.mark.parametrize("shape", [(64, 4096, 4), (64, 64, 301)])
def test_exact_rows_and_long_ones_get_no_such_relay(shape):
    assert short_row_nests(layout_of(Spec(shape, (0, 2), (2, 2))), 1, True, PLAIN) is None


@needs_native
@pytest.mark.parametrize("seed", range(12))
def test_relays_of_short_rows_equal_the_index_loop(seed, monkeypatch):
    rng = random.Random(seed)
    shape = (rng.randint(2, 40), rng.randint(50, 300), rng.choice([3, 5, 7]), rng.randint(1, 2))
    tiles = (rng.choice([1, 4, 7]), rng.choice([1, 16]), rng.choice([2, 4]))
    spec = Spec(shape, (0, 1, 2), tiles, tuple(rng.sample(range(4), 4)))
    x, value, y = operands(spec, rng.choice(DTYPES))
    directions = []

    def relays_only(layout, width, packs, cpu, may_stream):
        directions.append(packs)
        return short_row_nests(layout, width, packs, cpu)

    monkeypatch.setattr(plan, "nests", relays_only)
    tiling = jaxpack.Tiling(*spec.layout)
    with jax.enable_x64(True):
        assert_same_bits(tiling.pack(x, padding_value=value, strategy="native"), y)
        assert_same_bits(tiling.unpack(y, shape, strategy="native"), x)
    assert set(directions) == {True, False}
