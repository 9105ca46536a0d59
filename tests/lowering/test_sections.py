import functools
import math
import random

import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import plan, tuning
from jaxpack.lowering import section_relays as relay_module
from jaxpack.lowering.blocks import SCRATCH, Kind
from jaxpack.lowering.boxes import crowding
from jaxpack.lowering.nests import in_step, total_cycles
from jaxpack.lowering.section_relays import section_relays
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    DTYPES,
    PERMUTING,
    PLAIN,
    STREAMING,
    assert_moved_by,
    assert_right_by,
    interior,
    layout_of,
)
from tests.oracle import Spec

by_side = pytest.mark.parametrize("runs", ["read", "write"])


@pytest.mark.parametrize("cpu", [PLAIN, PERMUTING])
@pytest.mark.parametrize("packs", [True, False])
def test_a_short_ragged_row_moves_once_and_not_tile_by_tile(packs, cpu):
    (nest,) = plan.nests(layout_of(Spec((64, 4096, 3), (0, 2), (16, 2))), 1, packs, cpu)
    assert nest.legs


@pytest.mark.parametrize(
    ("spec", "width", "packs", "cpu"),
    [
        (Spec((12, 4096, 32, 5), (2, 3, 1), (3, 3, 32)), 1, False, PERMUTING),
        (Spec((12, 4096, 32, 5), (2, 3, 1), (3, 3, 32)), 1, False, AMD_AVX2),
        (Spec((19, 14, 24, 341), (3, 1), (64, 8)), 1, True, AMD_AVX2),
        (Spec((5,) * 6, tuple(range(6)), (2,) * 6), 1, True, PERMUTING),
    ],
)
def test_edges_are_not_moved_a_few_bytes_at_a_time(spec, width, packs, cpu, monkeypatch):
    def cycles():
        return total_cycles(plan.nests.__wrapped__(layout_of(spec), width, packs, cpu, False))

    with_sections = cycles()
    monkeypatch.setattr(tuning, "SLOW_PLAN", math.inf)
    assert with_sections < cycles() / 2


@pytest.mark.parametrize(
    ("spec", "width"),
    [
        (Spec((16, 6, 2, 4096), (1,), (4,), (3, 0, 1, 2)), 4),
        (Spec((8, 2038, 256), (2, 1, 0), (1, 32, 3), (0, 2, 1)), 1),
    ],
)
def test_crowded_stores_that_a_ragged_dimension_cuts_short_go_through_sections(spec, width):
    layout = layout_of(spec)
    options = (section_relays(layout, width, True, STREAMING, runs) for runs in ("read", "write"))
    assert plan.nests(layout, width, True, STREAMING) in [tuple(in_step(each)) for each in options]


@pytest.mark.parametrize("shape", [(64, 4096, 4), (64, 64, 301)])
def test_a_quick_plan_is_not_relayed(shape):
    assert not interior(Spec(shape, (0, 2), (2, 2)), 1, True, PERMUTING).legs


def test_sections_do_not_replace_a_plan_that_streams():
    drain = interior(Spec((2048, 4096), (0,), (24,)), 2, False, STREAMING).legs[-1]
    assert drain.block.is_streamed


def test_a_relay_does_not_drain_short_runs_to_one_cache_set():
    spec = Spec((16, 512, 207), (0,), (32,), (2, 1, 0))
    drain = interior(spec, 1, True, AMD_AVX2).legs[-1].block
    assert drain.kind is not Kind.RUN or drain.length >= 256


@by_side
@pytest.mark.parametrize("packs", [True, False])
def test_the_side_that_is_named_moves_as_long_runs(runs, packs):
    (nest,) = section_relays(layout_of(Spec((1024, 1024), (), (), (1, 0))), 4, packs, PLAIN, runs)
    block = nest.legs[0 if runs == "read" else -1].block
    assert block.kind is Kind.RUN
    assert block.length >= 256
    assert tuning.SMALLEST_SECTION <= nest.block.length <= SCRATCH


@by_side
def test_a_section_holds_the_padding_that_lies_between_its_elements(runs):
    layout = layout_of(Spec((4, 2, 1024, 128), (1,), (3,), (0, 3, 1, 2)))
    (nest,) = section_relays(layout, 1, True, STREAMING, runs)
    assert nest.moved == math.prod(layout.packed_shape)


@needs_native
@by_side
@pytest.mark.parametrize("seed", range(16))
def test_sections_equal_the_index_loop(seed, runs, monkeypatch):
    rng = random.Random(seed)
    shape = (rng.randint(1, 40), rng.randint(50, 200), rng.choice([3, 5, 7]), rng.randint(1, 2))
    tiles = (rng.choice([1, 4, 7, 48]), rng.choice([1, 16]), rng.choice([2, 4]))
    spec = Spec(shape, (0, 1, 2), tiles, tuple(rng.sample(range(4), 4)))
    if seed % 2:  # Such sections hold parts of tiles, some of them only padding.
        monkeypatch.setattr(relay_module, "SCRATCH", 512)
    planner = functools.partial(section_relays, runs=runs)
    jax.clear_caches()
    assert_right_by(planner, spec, rng.choice(DTYPES), monkeypatch)


@needs_native
@by_side
@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("(a b c) n (d e) -> c d a n e b", {"b": 5, "c": 3, "e": 6}),
        ("(a b c) n (d e) -> e a (c n) d b", {"a": 4, "c": 7, "d": 3}),
    ],
)
def test_sections_of_three_factors_in_any_order_equal_a_transpose(
    pattern, sizes, runs, monkeypatch
):
    tiling = jaxpack.from_pattern(pattern, **sizes)
    x = np.arange(101 * 41, dtype=np.uint16).reshape(101, 1, 41)
    y = tiling.pack(x, padding_value=9999, strategy="transpose")
    monkeypatch.setattr(relay_module, "SCRATCH", 256)
    jax.clear_caches()
    assert_moved_by(functools.partial(section_relays, runs=runs), tiling, x, 9999, y, monkeypatch)


@pytest.mark.parametrize(
    ("shape", "tiles", "is_relayed"),
    [
        ((129, 47, 16, 16), (136, 64), True),
        ((129, 47, 16, 16), (135, 64), False),  # Its columns crowd no cache set.
        ((84, 27, 32, 32), (88, 32), False),  # They are short.
    ],
)
def test_zen_3_pads_tall_crowded_columns_in_a_relay(shape, tiles, is_relayed):
    spec = Spec(shape, (0, 1), tiles)
    legs = interior(spec, 4, True, AMD_AVX2).legs
    assert any(leg.block.is_zip for leg in legs) == bool(legs) == is_relayed
    assert not interior(spec, 4, True, PLAIN).legs


@pytest.mark.parametrize(
    ("spec", "width", "packs"),
    [
        (Spec((512, 11, 116, 2), (1, 0), (8, 1), (3, 2, 0, 1)), 4, False),
        (Spec((3, 706, 128, 2), (2, 1, 0), (32, 128, 4), (2, 1, 0, 3)), 8, False),
        (Spec((4, 471, 4096), (2, 1), (1, 64), (0, 2, 1)), 1, True),
        (Spec((128, 8, 4096), (2, 1, 0), (7, 8, 8), (2, 1, 0)), 1, True),
    ],
)
def test_zen_3_relays_a_network_whose_reads_are_crowded(spec, width, packs):
    assert crowding(interior(spec, width, packs, PLAIN).block.places("read")) > 16
    assert interior(spec, width, packs, AMD_AVX2).legs
