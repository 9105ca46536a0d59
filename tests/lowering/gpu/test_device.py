"""The Pallas kernel on a real GPU."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compute_on import compute_on
from jax.experimental.layout import Format, Layout

import jaxpack
from jaxpack import _compat
from jaxpack.lowering import choice
from jaxpack.lowering.gpu.choice import is_hopper
from tests.checks import assert_same_bits, pallas_calls
from tests.lowering.gpu.test_program import SPECS, noise
from tests.oracle import Spec

pytestmark = pytest.mark.skipif(
    not (is_hopper() and _compat.has_mosaic_gpu()), reason="needs a Hopper GPU"
)

VNNI = Spec((4001, 4100), (1, 0), (16, 4), (1, 0))
TILING = jaxpack.Tiling(*VNNI.layout)
pack = functools.partial(TILING.pack, padding_value=7)
unpack = functools.partial(TILING.unpack, shape=VNNI.shape)


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(choice, "why_not_pallas", lambda *_: None)
    yield
    jax.clear_caches()


def by_kernel(function, *args):
    assert pallas_calls(function, *args)
    return jax.jit(function)(*args)


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_every_bit_matches_the_oracle(spec, dtype, always):
    tiling, dtype = jaxpack.Tiling(*spec.layout), jnp.dtype(dtype)
    x = noise(spec.shape, dtype.itemsize).view(dtype)
    y = spec.pack_at_once(x, x.flat[0])
    with jax.enable_x64(True):
        assert_same_bits(by_kernel(lambda x, v: tiling.pack(x, padding_value=v), x, x.flat[0]), y)
        assert_same_bits(by_kernel(lambda y: tiling.unpack(y, spec.shape), y), x)


def _in_scan(f):
    return lambda x: jax.lax.map(f, jnp.stack([x + 1, x]))[1]


def _in_shard_map(f):
    return jax.shard_map(f, mesh=jax.make_mesh((1,), ("x",)), in_specs=jax.P(), out_specs=jax.P())


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        jax.checkpoint,
        lambda f: lambda x: jax.vmap(f)(x.reshape(1, *x.shape)).squeeze(0),
        _in_scan,
        _in_shard_map,
    ],
)
def test_it_runs_under_transformations(transform, always):
    x = noise(VNNI.shape, 1)
    y = VNNI.pack_at_once(x, 7)
    assert_same_bits(by_kernel(transform(pack), x), y)
    assert_same_bits(by_kernel(transform(unpack), y), x)


def test_eager_calls_and_gradients():
    x = (noise(VNNI.shape, 1) % 100).astype(jnp.bfloat16)
    y = VNNI.pack_at_once(x, 7)
    assert_same_bits(pack(x), y)
    assert_same_bits(by_kernel(lambda y: jax.vjp(pack, x)[1](y)[0], y), x)


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn", "bfloat16"])
def test_portable_words_keep_every_bit_and_need_no_temporary(dtype):
    spec = Spec((4001, 1200), (0, 1), (32, 32))
    tiling, x = (
        jaxpack.Tiling(*spec.layout),
        noise(spec.shape, jnp.dtype(dtype).itemsize).view(dtype),
    )
    y = spec.pack_at_once(x, x.flat[0])
    for function, args, expected in (
        (lambda x, v: tiling.pack(x, padding_value=v, strategy="portable"), (x, x.flat[0]), y),
        (lambda y: tiling.unpack(y, spec.shape, strategy="portable"), (y,), x),
    ):
        compiled = jax.jit(function).lower(*args).compile()
        assert re.search(r"= u32\[[\d,]+\]\S* fusion\(", compiled.as_text())
        assert compiled.memory_analysis().temp_size_in_bytes < 1024
        assert_same_bits(compiled(*args), expected)


def test_a_donated_operand_and_one_in_another_layout():
    x = noise((2048, 2048), 2)
    transpose = functools.partial(
        jaxpack.pack, inner_dims_pos=(), inner_tiles=(), outer_dims_perm=(1, 0)
    )
    assert pallas_calls(transpose, x)
    assert_same_bits(jax.jit(transpose, donate_argnums=0)(jnp.array(x)), x.T)
    columns = Format(Layout(major_to_minor=(1, 0)), jnp.array(x).sharding)
    assert_same_bits(jax.jit(transpose)(jax.device_put(x, columns)), x.T)


def test_explain_names_it():
    assert "Pallas kernel" in str(TILING.explain(VNNI.shape))


def test_it_needs_no_temporary():
    compiled = jax.jit(pack).lower(noise(VNNI.shape, 2)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes == 0


def test_work_offloaded_to_the_host_does_not_get_it():
    x = noise(VNNI.shape, 1)
    on_host = compute_on(
        pack, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device
    )
    assert not pallas_calls(on_host, x)
    assert_same_bits(jax.jit(on_host)(x), VNNI.pack_at_once(x, 7))


def test_offsets_past_32_bits(request):
    if not request.config.getoption("--huge"):
        pytest.skip("needs --huge")
    x = jnp.arange(70_001, dtype=np.uint32).astype(np.uint8)[:, None] * 3 + noise((65_536,), 1)
    y = by_kernel(pack, x)
    for rows in (slice(0, 8), slice(69_992, 70_001)):
        part = np.asarray(x[rows])
        expected = Spec(part.shape, *VNNI.layout).pack_at_once(part, 7)
        assert_same_bits(y[:, rows.start // 4 : -(-rows.stop // 4)], expected)
    assert jnp.array_equal(by_kernel(lambda y: TILING.unpack(y, x.shape), y), x)
