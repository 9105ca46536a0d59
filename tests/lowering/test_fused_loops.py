import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import native
from tests.checks import assert_same_bits, native_calls
from tests.layouts import needs_native
from tests.lowering.kernel_cases import AMD, AVX2, INTEL
from tests.oracle import Spec

pytestmark = needs_native

SHAPE, EXACT = (1000, 1001), (1024, 1024)
IMAGES, PATCHES = (8, 224, 224, 3), ((1, 2, 3), (14, 14, 3))
PANELS = jaxpack.Tiling((0, 1), (16, 1))


def pack(x, tiling=PANELS):
    return tiling.pack(x, padding_value=0)


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "calls"),
    [
        pytest.param(SHAPE, np.float32, ((0, 1), (16, 16)), (1, 0, 1), id="whole lanes"),
        pytest.param(SHAPE, np.float32, ((0, 1), (14, 14)), (1, 1, 1), id="odd tile"),
        pytest.param(SHAPE, np.float32, ((0, 1), (8, 2)), (1, 0, 1), id="pairs of words"),
        pytest.param(SHAPE, np.float32, ((1, 0), (2, 8)), (1, 1, 1), id="strided pairs"),
        pytest.param(SHAPE, np.float16, ((0, 1), (8, 2)), (1, 1, 1), id="narrow pairs"),
        pytest.param((2000, 1001), np.int8, ((0, 1), (16, 16)), (1, 0, 1), id="run of bytes"),
        pytest.param((2000, 1001), np.int8, ((0, 1), (16, 48)), (1, 1, 1), id="uneven run"),
        pytest.param((2000, 1001), np.int8, ((1, 0), (16, 4)), (1, 1, 1), id="strided bytes"),
        pytest.param(SHAPE, np.float32, ((0, 1), (8, 128)), (0, 0, 1), id="long tile"),
        pytest.param(SHAPE, np.float32, ((0, 1), (16, 1)), (0, 0, 1), id="panels"),
        pytest.param(SHAPE, np.float32, ((0, 1), (4, 1)), (0, 0, 0), id="few rows"),
        pytest.param((999, 8, 128), np.float32, ((0, 2), (16, 128)), (0, 0, 0), id="whole rows"),
        pytest.param((16000, 60), np.float32, ((0, 1), (14, 14)), (0, 0, 0), id="unrolled row"),
        pytest.param(IMAGES, np.uint8, PATCHES, (1, 1, 1), id="pixels of bytes"),
        pytest.param(IMAGES, jnp.bfloat16, PATCHES, (0, 0, 1), id="narrow pixels"),
        pytest.param(IMAGES, jnp.float8_e5m2, PATCHES, (0, 0, 0), id="slow pixels"),
        pytest.param(IMAGES, np.float32, PATCHES, (0, 0, 0), id="wide pixels"),
        pytest.param((400, 401), np.float32, ((0, 1), (14, 14)), (0, 0, 0), id="small and wide"),
        pytest.param((400, 401), np.float32, ((0, 1), (16, 1)), (0, 0, 0), id="small panels"),
        pytest.param((400, 401), np.int8, ((1, 0), (16, 4)), (0, 0, 0), id="small power of two"),
        pytest.param((400, 401), np.int8, ((0, 1), (14, 14)), (1, 1, 1), id="small and narrow"),
    ],
)
def test_an_unpack_that_fuses_badly_gets_the_kernel(shape, dtype, layout, calls, monkeypatch):
    tiling = jaxpack.Tiling(*layout)
    y = jax.ShapeDtypeStruct(tiling.packed_shape(shape), dtype)
    for cpu, expected in zip((INTEL, AVX2, AMD), calls, strict=True):
        monkeypatch.setattr(native, "cpu", lambda cpu=cpu: cpu)
        assert native_calls(lambda y: tiling.unpack(y, shape) + 1, y) == expected


@pytest.mark.parametrize(
    ("shape", "dtype", "tile", "user", "calls"),
    [
        (EXACT, np.float32, 16, lambda x, other: x + other, 0),
        (EXACT, np.float32, 16, lambda x, other: jnp.tanh(x).astype(jnp.bfloat16), 0),
        (EXACT, np.float32, 16, lambda x, other: x + other[0], 1),
        (EXACT, np.float32, 16, lambda x, other: (x + other) * 2, 1),
        (SHAPE, np.float32, 16, lambda x, other: x + other, 1),
        ((1008, 1008), np.float32, 14, lambda x, other: x + other, 1),
        ((2048, 1024), jnp.float8_e5m2, 16, lambda x, other: x + other, 1),
    ],
)
def test_it_stays_fused_where_xla_keeps_its_tiles(shape, dtype, tile, user, calls, monkeypatch):
    monkeypatch.setattr(native, "cpu", lambda: INTEL)
    tiling = jaxpack.Tiling((0, 1), (tile, tile))
    y, other = (jax.ShapeDtypeStruct(each, dtype) for each in (tiling.packed_shape(shape), shape))
    assert native_calls(lambda y, other: user(tiling.unpack(y, shape), other), y, other) == calls


@pytest.mark.parametrize(
    ("shape", "dtype", "calls"),
    [(EXACT, np.float16, 0), (SHAPE, np.float16, 1), (EXACT, jnp.bfloat16, 1)],
)
def test_so_does_a_pack_with_the_cast_that_xla_puts_before_a_matmul(shape, dtype, calls):
    x, weights = jax.ShapeDtypeStruct(shape, dtype), jax.ShapeDtypeStruct((16, 8), dtype)
    assert native_calls(lambda x, w: pack(x).reshape(-1, 16) @ w, x, weights) == calls


@pytest.mark.parametrize(
    ("shape", "tiles", "calls"),
    [((2000, 1001), (8, 2), 0), ((2001, 1000), (8, 2), 1), ((2000, 1001), (8, 3), 1)],
)
def test_ragged_pairs_stay_fused_with_users_that_broadcast_nothing(shape, tiles, calls):
    tiling = jaxpack.Tiling((0, 1), tiles)
    y = jax.ShapeDtypeStruct(tiling.packed_shape(shape), np.int8)
    assert native_calls(lambda y: ~tiling.unpack(y, shape), y) == calls


@pytest.mark.parametrize(
    "user",
    [
        pytest.param(lambda x: x.sum(-1), id="sum"),
        pytest.param(lambda x: x @ np.ones((x.shape[-1], 8), x.dtype), id="matmul"),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "tiles", "calls"),
    [
        (np.float16, (16, 16), (1, 0)),
        (np.float16, (4, 1), (1, 0)),
        (np.float16, (16, 1), (1, 1)),
        (jnp.bfloat16, (16, 16), (1, 1)),
    ],
)
def test_without_avx512_a_ragged_unpack_fuses_with_the_widening_of_float16(
    dtype, tiles, calls, user, monkeypatch
):
    tiling, shape = jaxpack.Tiling((0, 1), tiles), (1001, 1001)
    y = jax.ShapeDtypeStruct(tiling.packed_shape(shape), dtype)
    for cpu, expected in zip((INTEL, AVX2), calls, strict=True):
        monkeypatch.setattr(native, "cpu", lambda cpu=cpu: cpu)
        assert native_calls(lambda y: user(tiling.unpack(y, shape)), y) == expected
        assert native_calls(lambda y: tiling.unpack(y, shape).max(-1), y) == 1


@pytest.mark.parametrize(
    ("shape", "layout", "calls"),
    [
        ((1277, 12, 128), ((0, 2), (16, 128)), 0),
        ((2963, 12, 64), ((0, 2), (16, 64)), 0),
        ((2963, 12, 32), ((0, 2), (16, 32)), 1),
        ((629, 1879), (1, 8), 0),  # It only trims.
        ((8, 32, 90, 45), ((2, 3), (2, 2)), 0),
        ((8, 32, 90, 145), ((2, 3), (2, 2)), 1),
    ],
)
def test_with_avx512_the_widening_of_float16_takes_in_whole_rows_and_short_pairs(
    shape, layout, calls, monkeypatch
):
    monkeypatch.setattr(native, "cpu", lambda: AMD)
    tiling = jaxpack.Tiling(*layout)
    y = jax.ShapeDtypeStruct(tiling.packed_shape(shape), np.float16)
    weights = np.ones((shape[-1], 8), np.float16)
    assert native_calls(lambda y: tiling.unpack(y, shape) @ weights, y) == calls
    assert native_calls(lambda y: tiling.unpack(y, shape).sum(-1), y) == calls


def test_pixels_stay_fused_with_users_that_broadcast_nothing():
    tiling = jaxpack.Tiling(*PATCHES)
    y = jax.ShapeDtypeStruct(tiling.packed_shape(IMAGES), np.uint8)
    assert native_calls(lambda y: ~tiling.unpack(y, IMAGES), y) == 0


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "calls"),
    [
        (SHAPE, jnp.bfloat16, ((0, 1), (16, 1)), 1),
        (SHAPE, jnp.float16, ((0, 1), (16, 16)), 1),
        ((2000, 1001), jnp.float8_e5m2, ((0, 1), (8, 8)), 1),
        pytest.param(SHAPE, np.float32, ((0, 1), (16, 1)), 0, id="wide"),
        pytest.param(SHAPE, np.int16, ((0, 1), (16, 1)), 0, id="integers"),
        pytest.param(EXACT, jnp.bfloat16, ((0, 1), (16, 1)), 0, id="exact"),
        pytest.param((400, 401), jnp.bfloat16, ((0, 1), (16, 16)), 0, id="small"),
        pytest.param(SHAPE, jnp.bfloat16, ((0, 1), (32, 32)), 0, id="long runs"),
        pytest.param((1001, 1024), jnp.bfloat16, ((1, 0), (16, 2)), 0, id="few rows"),
        pytest.param((16001, 60), jnp.bfloat16, ((0, 1), (16, 1)), 0, id="unrolled row"),
    ],
)
def test_a_ragged_pack_of_narrow_floats_leaves_their_arithmetic_apart(shape, dtype, layout, calls):
    x, tiling = jax.ShapeDtypeStruct(shape, dtype), jaxpack.Tiling(*layout)
    assert native_calls(lambda x: pack(x * 2, tiling), x) == calls


@pytest.mark.parametrize(
    ("model", "calls"),
    [
        pytest.param(lambda x: pack(jax.nn.gelu(x * jnp.sort(x[0]) + 1)), 1, id="a scale"),
        pytest.param(lambda x: pack(jax.nn.relu(x)).reshape(-1, 16) @ x[:16], 1, id="matmul"),
        pytest.param(lambda x: pack(-x), 0, id="no broadcast"),
        pytest.param(lambda x: pack(x * 2) + 1, 0, id="a fusible user"),
        pytest.param(lambda x: pack(x * 2).sum(0), 0, id="a reduction"),
        pytest.param(lambda x: pack(jnp.flip(x) * 2), 0, id="a move"),
        pytest.param(lambda x: pack(jnp.full(SHAPE, 2, x.dtype)), 0, id="a broadcast"),
        pytest.param(lambda x: pack(PANELS.unpack(pack(x), SHAPE) * 2), 0, id="its inverse"),
    ],
)
def test_it_does_so_only_if_nothing_else_could_fuse(model, calls):
    assert native_calls(model, jax.ShapeDtypeStruct(SHAPE, jnp.bfloat16)) == calls


def test_the_two_passes_give_the_values_of_one():
    x = np.random.default_rng(0).normal(size=SHAPE).astype(jnp.bfloat16)
    expected = Spec(SHAPE, (0, 1), (16, 1)).pack_at_once(x + x, 0)
    assert native_calls(lambda x: pack(x * 2), x) == 1
    assert_same_bits(jax.jit(lambda x: pack(x * 2))(x), expected)
