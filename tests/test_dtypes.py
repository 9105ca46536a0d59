import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from tests import layouts
from tests.checks import assert_same_bits
from tests.oracle import iota

DTYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *(name for name in dir(jnp) if name.startswith("float8_")),
]
SUB_BYTE = ["int2", "uint2", "int4", "uint4", "float4_e2m1fn"]

every_strategy = pytest.mark.parametrize("strategy", layouts.STRATEGIES)


def check(spec, x, value, strategy):
    tiling, y = jaxpack.Tiling(*spec.layout), spec.pack(x, value)
    with jax.enable_x64(True):
        assert_same_bits(tiling.pack(x, padding_value=value, strategy=strategy), y)
        assert_same_bits(tiling.unpack(y, spec.shape, strategy=strategy), x)


@every_strategy
@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("shape", [(5, 7), (6, 6)], ids=["ragged", "exact"])
def test_every_bit_survives_nan_payloads_included(shape, name, strategy):
    spec, dtype = dataclasses.replace(layouts.ragged_spec(strategy), shape=shape), jnp.dtype(name)
    data = np.random.default_rng(0).integers(0, 256, (*spec.shape, dtype.itemsize), np.uint8)
    data[0], data[1], data[1, :, 0] = 0xFF, 0x7F, 0xFD
    x = (data % 2 if name == "bool" else data).view(dtype)[..., 0]
    check(spec, x, x[1, 0], strategy)


@every_strategy
@pytest.mark.parametrize("name", SUB_BYTE)
def test_sub_byte_types_work_wherever_the_kernel_is_not_demanded(name, strategy):
    spec = layouts.ragged_spec(strategy)
    x = (iota(spec.shape) % 3 == 0).astype(jnp.dtype(name))
    if strategy == "native":
        with pytest.raises(ValueError, match=f"{name} elements are smaller than a byte"):
            check(spec, x, 1, strategy)
    else:
        check(spec, x, 1, strategy)


@every_strategy
@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_prng_keys(impl, strategy):
    spec = layouts.ragged_spec(strategy)
    tiling, filler = jaxpack.Tiling(*spec.layout), jax.random.key(7, impl=impl)
    keys = jax.random.split(jax.random.key(0, impl=impl), spec.shape)
    packed = jax.jit(lambda k, v: tiling.pack(k, padding_value=v, strategy=strategy))(keys, filler)
    assert packed.dtype == keys.dtype
    words = zip(
        np.moveaxis(jax.random.key_data(keys), -1, 0), jax.random.key_data(filler), strict=True
    )
    assert_same_bits(jax.random.key_data(packed), np.stack([spec.pack(*w) for w in words], -1))
    assert (tiling.unpack(packed, spec.shape, strategy=strategy) == keys).all()


def test_keys_are_not_padded_with_numbers():
    with pytest.raises(TypeError, match="Pad PRNG keys with a key"):
        jaxpack.pack(jax.random.split(jax.random.key(0), 3), 0, 2, padding_value=0)


@every_strategy
def test_weak_type_comes_from_the_array_alone(strategy):
    def pack(x, value):
        return jaxpack.pack(x, 0, 2, padding_value=value, strategy=strategy)

    weak, strong = jnp.broadcast_to(1.0, 3), jnp.ones(3)
    for f in (pack, jax.jit(pack)):
        assert f(weak, np.float32(0)).weak_type
        assert not f(strong, 0.0).weak_type
    assert jax.vmap(pack, (None, 0))(weak, strong).weak_type
    assert jaxpack.unpack(pack(weak, 0), 0, 2, shape=3, strategy=strategy).weak_type
