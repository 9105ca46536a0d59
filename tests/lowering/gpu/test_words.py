"""CUDA's portable form. It is plain StableHLO, so any backend can check its values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from jaxpack import _compat
from jaxpack.lowering.gpu import words
from tests.checks import assert_same_bits, ops, stablehlo
from tests.lowering.gpu.test_program import noise
from tests.lowering.kernel_cases import layout_of
from tests.oracle import Spec

TILES = Spec((4001, 1200), (0, 1), (32, 32))


@pytest.mark.parametrize(
    ("spec", "width"),
    [
        (Spec((70, 100), (0, 1), (16, 8)), 1),
        (Spec((70, 102), (0, 1), (16, 8)), 1),
        (Spec((70, 102), (1, 0), (14, 1), (1, 0)), 2),
        (Spec((2, 30, 30, 4), (1, 2, 3), (7, 7, 4)), 1),
    ],
)
def test_words_match_the_oracle(spec, width):
    x = noise(spec.shape, width)
    y = spec.pack_at_once(x, x.flat[0])
    move = functools.partial(words.move, layout=layout_of(spec))
    assert_same_bits(jax.jit(functools.partial(move, packs=True))(x, x.flat[0]), y)
    assert_same_bits(jax.jit(functools.partial(move, packs=False))(y), x)


@pytest.mark.skipif(not _compat.views_gpu_words(), reason="needs newer JAX")
@pytest.mark.parametrize(
    ("spec", "dtype", "moved"),
    [
        (TILES, "int8", "ui32"),
        (TILES, "bfloat16", "ui32"),
        (TILES, "float32", "f32"),
        (TILES, "bool", "i1"),
        (Spec((4001, 1202), (0, 1), (32, 32)), "int8", "ui16"),
        (Spec((4001, 1201), (0, 1), (32, 32)), "int8", "i8"),
        (Spec((64, 64), (0, 1), (32, 32)), "int8", "i8"),
    ],
)
def test_large_arrays_move_in_the_widest_words_that_their_rows_allow(spec, dtype, moved):
    pack = functools.partial(
        jaxpack.Tiling(*spec.layout).pack, padding_value=1, strategy="portable"
    )
    text = stablehlo(pack, jax.ShapeDtypeStruct(spec.shape, jnp.dtype(dtype)), platform="cuda")
    (transpose,) = (line for line in text.splitlines() if "stablehlo.transpose" in line)
    assert transpose.endswith(f"x{moved}>")


def test_exports_and_ops_that_can_fuse_stay_as_written_by_hand():
    pack = functools.partial(jaxpack.Tiling(*TILES.layout).pack, padding_value=1)
    x = jax.ShapeDtypeStruct(TILES.shape, np.int8)
    plain = ["pad", "reshape", "transpose"]
    assert ops(jax.export.export(jax.jit(pack), platforms=["cuda"])(x).mlir_module()) == plain
    assert ops(stablehlo(lambda x: pack(-x), x, platform="cuda")) == ["negate", *plain]
