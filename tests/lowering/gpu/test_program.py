"""The kernel's plans and its threads' program, run by the simulator."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import jaxpack
from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.plan import Swizzle, cost, make_plan
from tests.checks import assert_same_bits
from tests.layouts import specs
from tests.lowering.gpu.simulator import simulate
from tests.lowering.kernel_cases import layout_of
from tests.oracle import Spec

# Between them: clipped rows, overshooting boxes, odd strides, huge tiles, swizzles, and warps
# with idle threads on both sides of the barrier.
SPECS = [
    Spec((70, 1001), (0, 1), (16, 1)),
    Spec((101, 300), (1, 0), (16, 2), (1, 0)),
    Spec((130, 250), (0, 1), (128, 128)),
    Spec((256, 384), (), (), (1, 0)),
    Spec((2, 3, 40, 64), (1,), (4,)),
    Spec((3000, 3), (1,), (4,)),
    Spec((2, 42, 70, 3), (1, 2), (14, 14)),
    Spec((40, 48, 3, 3), (1, 0), (16, 16)),
    Spec((16, 4096), (1,), (14,)),
    Spec((3, 700), (0, 1), (200, 96)),
    Spec((64, 130), (0, 1), (128, 67)),
    Spec((67, 2383), (1, 0), (8, 4), (1, 0)),
    Spec((5, 33, 1027), (1, 2), (8, 8)),
    Spec((64, 384, 3, 3), (0, 1), (8, 8)),
    Spec((32, 128, 7, 7), (1, 0), (4, 4)),
]


def plan_of(spec, width, packs=True):
    return make_plan(layout_of(spec), width, packs)


def noise(shape, width):
    return np.random.default_rng(0).integers(0, 256**width, shape, f"uint{8 * width}")


def check(layout, x, y, value):
    assert_same_bits(simulate(make_plan(layout, x.itemsize, True), x, y.shape, value), y)
    assert_same_bits(simulate(make_plan(layout, x.itemsize, False), y, x.shape, value), x)


def check_spec(spec, width):
    x, layout = noise(spec.shape, width), layout_of(spec)
    check(layout, x, spec.pack_at_once(x, x.flat[0]), x.flat[0])


@pytest.mark.parametrize("width", [1, 2, 4, 8])
@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_awkward_layouts_match_the_oracle(spec, width):
    check_spec(spec, width)


@settings(max_examples=150)
@given(
    specs(sizes=[1, 2, 3, 7, 16, 33, 64, 100], tiles=[1, 2, 3, 4, 7, 16, 48], most_rank=3),
    st.sampled_from([1, 2, 4, 8]),
    st.sampled_from([256, 2048, tuning.SECTION]),
)
def test_random_layouts_match_the_oracle_in_sections_of_any_size(spec, width, section):
    assume(tuning.WIDEST_ACCESS < np.prod(spec.packed_shape) <= 100_000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "SECTION", section)
        check_spec(spec, width)


@pytest.mark.parametrize("shape", [(96, 240), (91, 203)])
@pytest.mark.parametrize(
    "pattern",
    ["(h p q) (w r) -> q w h r p", "(h p) (w q r) -> (r p q) h w", "(h p) (w q r) -> p h w q r"],
)
def test_dimensions_of_three_factors_and_outer_tiles(pattern, shape):
    tiling, x = jaxpack.from_pattern(pattern, p=4, q=3, r=8), noise(shape, 2)
    y = np.asarray(tiling.pack(x, padding_value=9, strategy="transpose"))
    jaxpr = jax.make_jaxpr(lambda x: tiling.pack(x, padding_value=9))(x)
    check(jaxpr.eqns[-1].params["layout"], x, y, 9)


@pytest.mark.parametrize(
    ("spec", "width", "unit"),
    [
        (Spec((1024, 1024), (0, 1), (128, 128)), 1, 16),
        (Spec((1000, 1500), (0, 1), (32, 32)), 2, 8),
        (Spec((8, 224, 224, 3), (1, 2, 3), (4, 4, 3)), 1, 4),
        (Spec((1024, 1024), (0, 1), (16, 1)), 2, 2),
    ],
)
def test_runs_move_in_the_widest_aligned_units(spec, width, unit):
    assert plan_of(spec, width).unit == unit


def test_a_transpose_of_bytes_is_swizzled_and_reads_whole_vectors():
    plan = plan_of(Spec((1024, 1024), (), (), (1, 0)), 1)
    assert plan.source.vector == tuning.WIDEST_ACCESS
    assert 2 * cost(plan) < cost(dataclasses.replace(plan, swizzle=Swizzle()))


@pytest.mark.parametrize(("columns", "grain"), [(2383, 16), (2382, 8), (2380, 1)])
def test_a_pack_reads_odd_rows_in_the_aligned_vectors_that_cover_them(columns, grain):
    spec = Spec((64, columns), (0, 1), (8, 8))
    plan = plan_of(spec, 1)
    assert plan.source.side.grain == grain
    assert plan.source.vector * plan.unit == (tuning.WIDEST_ACCESS if grain > 1 else 4)
    assert plan_of(spec, 1, packs=False).source.side.grain == 1
    check_spec(spec, 1)


def test_the_simulator_notices_a_missing_edge():
    spec = Spec((70, 1001), (0, 1), (16, 1))
    plan = plan_of(spec, 4)
    source = dataclasses.replace(plan.source, side=dataclasses.replace(plan.source.side, edges=()))
    with pytest.raises(AssertionError, match="out of bounds"):
        simulate(
            dataclasses.replace(plan, source=source), noise(spec.shape, 4), spec.packed_shape, 0
        )
