import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from jaxpack import _compat

EXACT, RAGGED = (1024, 1024), (1000, 1001)
CUTS_AXES = _compat.reduces_leading_axis_quickly()


def total(pack, x):
    return x.sum(-1)


def norm(pack, x):
    x = x - x.mean(-1, keepdims=True)
    return pack(x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True)))


def softmax(pack, x):
    x = jnp.exp(x - x.max(-1, keepdims=True))
    return pack(x / x.sum(-1, keepdims=True))


def runs_packed(model, shape, tiles, dtype):
    tiling = jaxpack.Tiling((0, 1), tiles)
    pack = lambda x: tiling.pack(x, padding_value=0)
    optimized = jaxpack.optimize(lambda y: model(pack, tiling.unpack(y, shape)))
    report = optimized.report(np.zeros(tiling.packed_shape(shape), dtype))
    return shape not in [change.shape for change in report.after]


@pytest.mark.parametrize(
    ("model", "shape", "tiles", "dtype", "on_cpu"),
    [
        (total, EXACT, (16, 16), np.float32, True),
        (total, RAGGED, (16, 1), np.float32, True),
        (total, RAGGED, (16, 16), np.float32, False),
        (total, (100, 101), (16, 16), np.float32, True),
        (total, EXACT, (2, 1), np.float32, CUTS_AXES),
        (total, (1000, 1009), (2, 1), np.float32, False),  # A prime row cannot be cut.
        (total, (2048, 1024), (16, 16), np.uint8, False),
        (norm, EXACT, (8, 1), np.float32, True),
        (norm, EXACT, (4, 1), np.float32, False),
        (norm, EXACT, (16, 2), np.float32, True),
        (norm, EXACT, (16, 2), jnp.bfloat16, False),
        (norm, (16384, 64), (16, 2), np.float32, False),
        (softmax, EXACT, (16, 16), np.float32, True),
        (softmax, EXACT, (8, 8), np.float32, False),
    ],
)
def test_a_cpu_unpacks_where_a_packed_reduction_is_slow(
    model, shape, tiles, dtype, on_cpu, monkeypatch
):
    for backend, expected in (("cpu", on_cpu), ("gpu", True)):
        monkeypatch.setattr(jax, "default_backend", lambda name=backend: name)
        assert runs_packed(model, shape, tiles, dtype) == expected
