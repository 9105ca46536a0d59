import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

import jaxpack
from jaxpack import _compat
from jaxpack.rewrites import stages
from tests.checks import assert_same_bits, primitives, stablehlo
from tests.rewrites.checks import assert_close, check, gradient

RNG = np.random.default_rng(0)
EXACT, RAGGED = (3, 64, 128), (3, 61, 125)


def packed(shape, tiles, op):
    """`op` between an unpack and a pack, and an argument with many ties and NaN as padding."""
    tiling = jaxpack.Tiling((1, 2), tiles)
    x = RNG.integers(-3, 4, shape).astype(np.float32)

    def function(y, *others):
        return tiling.pack(op(tiling.unpack(y, shape), *others), padding_value=0)

    return function, np.asarray(tiling.pack(x, padding_value=np.nan))


def centred(x):
    return x - x.mean(-1, keepdims=True)


def sums(function, *args):
    """The sizes of the results of the float sums that XLA compiles."""
    lines = stablehlo(function, *args).splitlines()
    types = [line.rpartition("tensor<")[2] for line in lines if "stablehlo.reduce(" in line]
    return sorted(np.prod([int(size) for size in each.split("x")[:-1]]) for each in types)


@pytest.mark.parametrize("shape", [EXACT, RAGGED])
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max, jnp.min])
def test_values_and_gradients_agree_in_stages(reduce, axis, shape):
    function, y = packed(shape, (8, 4), lambda x: x * reduce(x, axis, keepdims=True))
    check(function, y, fires="propagate_through_reduction", remain=0)
    names = primitives(jaxpack.optimize(function), y)
    assert "optimization_barrier" in names
    assert names.count(f"reduce_{reduce.__name__}") == 2  # A broadcast can have a barrier too.


def test_a_sum_takes_whole_tiles_first():
    function, y = packed(EXACT, (8, 16), centred)
    assert sums(jaxpack.optimize(function), y) == [3 * 64, 3 * 64 * 16]


@pytest.mark.parametrize(
    ("tiles", "small", "tile", "is_stored"),
    [
        ((8, 4), (3, 1, 128), 8, False),
        ((8, 16), (3, 64, 1), 16, False),
        ((8, 4), (3, 64, 1), 4, True),
    ],
)
def test_so_does_the_gradient_of_a_broadcast(tiles, small, tile, is_stored):
    function, y = packed(EXACT, tiles, jnp.add)
    args, optimized = (y, RNG.normal(size=small).astype(np.float32)), jaxpack.optimize(function)
    check(function, *args, fires="propagate_through_elementwise")
    assert tile * np.prod(small) in sums(gradient(optimized, args), *args)
    assert ("optimization_barrier" in stablehlo(optimized, *args)) == is_stored


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "axes", "first"),
    [
        ("reduce_sum", (64, 64, 16, 16), np.float32, (1, 3), (1,)),
        ("reduce_sum", (2, 64, 64, 1, 16, 4, 1), np.float32, (1, 3, 4), (1,)),
        ("reduce_sum", (4, 8, 8, 8, 8, 4), np.float32, (1, 3, 5), (1, 3)),
        ("reduce_max", (64, 64, 16, 16), np.float32, (1, 3), ()),
        ("reduce_prod", (64, 64, 16, 4), np.float32, (1, 3), ()),
        ("reduce_sum", (64, 64, 16, 32), np.float32, (1, 3), ()),
        ("reduce_sum", (64, 64, 16, 1), np.float32, (1, 3), ()),
        ("reduce_sum", (512, 3, 16, 4), np.float32, (1, 3), ()),
        ("reduce_sum", (4, 16, 16, 4), np.float32, (1, 3), ()),
        ("reduce_sum", (64, 64, 16, 4), jnp.bfloat16, (1, 3), ()),
        ("reduce_sum", (64, 64, 16, 4), np.float32, (0, 1, 2, 3), ()),
    ],
)
def test_only_large_reductions_over_short_runs_have_stages(name, shape, dtype, axes, first):
    assert stages.first_stage(name, jax.core.ShapedArray(shape, dtype), axes) == first


@pytest.mark.parametrize(("is_quick", "first"), [(True, (0,)), (False, ())])
def test_the_leading_axis_is_a_stage_only_where_that_is_quick(monkeypatch, is_quick, first):
    monkeypatch.setattr(_compat, "reduces_leading_axis_quickly", lambda: is_quick)
    aval = jax.core.ShapedArray((64, 64, 16, 4), np.float32)
    assert stages.first_stage("reduce_sum", aval, (0, 2)) == first


@pytest.mark.parametrize("tiles", [(8, 4), (8, 16)])
def test_stages_under_transformations(tiles):
    function, y = packed(EXACT, tiles, centred)
    cubed = lambda f: lambda y: (f(y) ** 3).sum()
    for transformed in (
        lambda f: jax.vmap(f)(jnp.stack([y, -y])),
        lambda f: jax.linear_transpose(f, y)(y),
        lambda f: jax.jvp(jax.grad(cubed(f)), (y,), (y,)),
        lambda f: jax.grad(cubed(jax.checkpoint(f)))(y),
        lambda f: jax.export.export(jax.jit(f))(y).call(y),
    ):
        assert_close(transformed(jaxpack.optimize(function)), transformed(function))


def test_each_shard_of_a_shard_map_has_its_own_stages():
    function, y = packed(EXACT, (8, 4), lambda x: centred(x) * x.max(1, keepdims=True))
    mesh = jax.make_mesh((2,), ("d",), (AxisType.Auto,), devices=jax.devices("cpu")[:2])
    spec = PartitionSpec("d")
    sharded = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec)
    both = np.concatenate([y, -y])
    check(sharded, both, remain=0)
    assert "optimization_barrier" in primitives(jaxpack.optimize(sharded), both)


@pytest.mark.parametrize(
    ("shape", "tiles", "is_apart"),
    [
        (EXACT, (8, 4), True),
        (EXACT, (8, 16), False),
        (RAGGED, (8, 4), False),
        ((3, 64, 64), (8, 4), False),
    ],
)
def test_an_unpacked_derivative_keeps_short_runs_out_of_its_loops(shape, tiles, is_apart):
    doubled = jax.custom_jvp(lambda x: 2 * x)
    doubled.defjvps(lambda tangent, *_: centred(tangent))
    function, y = packed(shape, tiles, lambda x: doubled(x) + 1)
    check(function, y, remain=0)
    names = primitives(gradient(jaxpack.optimize(function), [y]), y)
    assert "unpack" in names
    assert ("optimization_barrier" in names) == is_apart


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int8])
@pytest.mark.parametrize("reduce", [jnp.max, jnp.min])
@pytest.mark.parametrize(("tiles", "count"), [((8, 4), 2), ((2, 1), 2), ((3, 2), 3)])
def test_extrema_of_any_width_are_exact_in_stages(tiles, count, reduce, dtype):
    tiling, x = jaxpack.Tiling((1, 2), tiles), RNG.integers(-99, 99, (3, 61, 512)).astype(dtype)
    optimized = jaxpack.optimize(lambda y: reduce(tiling.unpack(y, x.shape), 2))
    y = tiling.pack(x, padding_value=127 if reduce is jnp.max else -128)
    assert_same_bits(optimized(y), reduce(x, 2))
    assert primitives(optimized, y).count(f"reduce_{reduce.__name__}") == (
        count if _compat.reduces_leading_axis_quickly() else 1 + (tiles[1] > 1)
    )


@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max])
def test_a_reduced_axis_above_a_short_tile_is_cut_into_tiles(reduce, monkeypatch):
    monkeypatch.setattr(_compat, "reduces_leading_axis_quickly", lambda: True)
    function, y = packed((3, 61, 128), (2, 1), lambda x: x * reduce(x, 2, keepdims=True))
    check(function, y, fires="propagate_through_reduction", remain=0)
    assert "3x31x8x16x2x1xf32" in stablehlo(jaxpack.optimize(function), y)


@pytest.mark.parametrize(
    ("shape", "dtype", "is_cut"),
    [
        ((64, 128, 4), np.float32, True),
        ((64, 128, 16), np.float32, False),
        ((64, 128, 16), np.uint8, True),
        ((64, 127, 4), np.float32, False),
        ((512, 16, 4), np.float32, False),
    ],
)
def test_only_a_long_axis_with_a_divisor_is_cut(shape, dtype, is_cut, monkeypatch):
    monkeypatch.setattr(_compat, "reduces_leading_axis_quickly", lambda: True)
    assert stages.has_stages("reduce_max", jax.core.ShapedArray(shape, dtype), (1,)) == is_cut


@pytest.mark.parametrize("tiles", [(8, 4), (2, 1)])
def test_ties_of_a_narrow_max_share_its_gradient(tiles):
    tiling, x = jaxpack.Tiling((1, 2), tiles), RNG.integers(0, 50, EXACT).astype(jnp.bfloat16)
    loss = lambda y: tiling.unpack(y, EXACT).max(2).astype(np.float32).sum()
    y = tiling.pack(x)
    assert_same_bits(jax.grad(jaxpack.optimize(loss))(y), jax.grad(loss)(y))
