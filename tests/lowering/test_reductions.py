import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from tests.checks import native_calls
from tests.layouts import needs_native

RAGGED, TILES = (1000, 1001), ((0, 1), (16, 16))


def after_unpack(reduce, shape, layout, dtype, strategy=None):
    tiling = jaxpack.Tiling(*layout)
    y = jax.ShapeDtypeStruct(tiling.packed_shape(shape), dtype)
    return lambda y: reduce(tiling.unpack(y, shape, strategy=strategy)), y


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32])
@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max, jnp.min])
def test_xla_stores_a_ragged_unpack_for_a_reduction(reduce, dtype):
    function, y = after_unpack(lambda x: reduce(x, 0), RAGGED, TILES, dtype, "transpose")
    with jax.default_device(jax.devices("cpu")[0]):
        memory = jax.jit(function).lower(y).compile().memory_analysis()
    assert memory.temp_size_in_bytes >= np.prod(RAGGED) * y.dtype.itemsize


@needs_native
@pytest.mark.parametrize(
    ("reduce", "shape", "layout", "dtype", "calls"),
    [
        (jnp.sum, RAGGED, TILES, np.float32, 1),
        (jnp.sum, RAGGED, TILES, jnp.bfloat16, 1),
        (jax.nn.softmax, RAGGED, TILES, np.float32, 1),
        (jnp.argmax, RAGGED, TILES, np.float32, 0),
        (jnp.sum, RAGGED, TILES, np.int32, 0),
        (jnp.sum, (1024, 1024), TILES, np.float32, 0),
        (jnp.sum, (400, 401), TILES, np.float32, 0),
        (jnp.sum, RAGGED, (0, 16, (1, 0)), np.float32, 0),
        (jnp.sum, (999, 8, 128), ((0, 2), (16, 128)), np.float32, 0),
    ],
)
def test_so_a_large_one_gets_the_kernel(reduce, shape, layout, dtype, calls):
    assert native_calls(*after_unpack(reduce, shape, layout, dtype)) == calls
