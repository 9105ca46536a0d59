import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import jaxpack
from jaxpack import _compat
from jaxpack.lowering.forms import Form, Site, portable_form
from tests.checks import assert_same_bits, ops, stablehlo
from tests.lowering.kernel_cases import layout_of
from tests.oracle import Spec

pytestmark = pytest.mark.skipif(
    not _compat.has_unfused_jit() or jax.default_backend() != "cpu",
    reason="these loops are for the CPU, on newer JAX",
)

PANELS = Spec((512, 1024), (0, 1), (16, 1))
PATCHES = Spec((4, 224, 224, 3), (1, 2, 3), (14, 14, 3))
PAIRS = Spec((512, 768), (1, 0), (16, 2), (1, 0))
QUADS = Spec((512, 768), (1, 0), (16, 4), (1, 0))
PAGES = Spec((256, 8, 128), (0, 2), (16, 128))
RAGGED_PAIRS = Spec((1021, 511), (0, 1), (8, 2))
RAGGED_TILES = Spec((1000, 600), (0, 1), (32, 32))


def operations(spec, value):
    tiling = jaxpack.Tiling(*spec.layout)
    return (
        functools.partial(tiling.pack, padding_value=value, strategy="portable"),
        functools.partial(tiling.unpack, shape=spec.shape, strategy="portable"),
    )


@pytest.mark.parametrize(
    ("spec", "dtype", "forms"),
    [
        (PANELS, "float32", (Form.ISOLATED, Form.ISOLATED)),
        (PANELS, "float8_e5m2", (Form.ISOLATED, Form.ISOLATED)),
        (PATCHES, "bool", (Form.ISOLATED, Form.ISOLATED)),
        (PATCHES, "complex64", (Form.MERGED_TRANSPOSE, Form.ISOLATED)),
        (PATCHES, "int8", (Form.ISOLATED_WORDS, Form.ISOLATED_WORDS)),
        (PATCHES, "float32", (Form.ISOLATED_WORDS, Form.ISOLATED_WORDS)),
        (PAIRS, "bfloat16", (Form.TRANSPOSE, Form.TRANSPOSE)),
        (QUADS, "int8", (Form.ISOLATED_WORDS, Form.TRANSPOSE)),
        (PAGES, "bfloat16", (Form.ISOLATED_ROWS, Form.ISOLATED_ROWS)),
        (PAGES, "float8_e4m3fn", (Form.ISOLATED_ROWS, Form.ISOLATED_ROWS)),
        (PAGES, "complex64", (Form.ISOLATED, Form.ISOLATED)),
        (RAGGED_TILES, "bfloat16", (Form.TRANSPOSE, Form.WORDS)),
        (RAGGED_PAIRS, "bfloat16", (Form.WORDS, Form.WORDS)),
        (RAGGED_TILES, "float8_e4m3fn", (Form.TRANSPOSE, Form.WORDS)),
    ],
)
def test_each_loop_is_emitted_and_keeps_every_bit_without_a_copy(spec, dtype, forms):
    dtype = jnp.dtype(dtype)
    data = np.random.default_rng(0).integers(0, 256, (*spec.shape, dtype.itemsize), np.uint8)
    x = (data % 2 if dtype == np.bool_ else data).view(dtype)[..., 0]
    y = spec.pack_at_once(x, x.flat[1])
    for op, form, operand, result in zip(
        operations(spec, x.flat[1]), forms, (x, y), (y, x), strict=True
    ):
        assert portable_form(layout_of(spec), dtype, operand is x, Site(("cpu",))) is form
        lowered = jax.jit(op).lower(operand)
        is_isolated = form in (Form.ISOLATED, Form.ISOLATED_ROWS, Form.ISOLATED_WORDS)
        assert ("xla_late" in lowered.as_text()) == is_isolated
        shifts = form in (Form.WORDS, Form.ISOLATED_ROWS, Form.ISOLATED_WORDS)
        assert ("shift_left" in lowered.as_text()) == shifts
        compiled = lowered.compile()
        assert_same_bits(compiled(operand), result)
        assert not is_isolated or compiled.memory_analysis().temp_size_in_bytes == 0


def test_16_bit_floats_are_cast_to_integers_only_for_export():
    pack, _ = operations(RAGGED_TILES, 0)
    x = jax.ShapeDtypeStruct(RAGGED_TILES.shape, jnp.bfloat16)
    assert "bitcast_convert" not in jax.jit(pack).lower(x).as_text()
    assert "bitcast_convert" in jax.export.export(jax.jit(pack))(x).mlir_module()


def test_an_isolated_loop_runs_in_branches_shards_and_exports():
    pack, _ = operations(PATCHES, 0)
    xs = np.random.default_rng(0).integers(0, 256, (4, *PATCHES.shape), np.uint8)
    expected = np.stack([PATCHES.pack_at_once(x, 0) for x in xs])
    mesh = jax.make_mesh((4,), ("batch",), axis_types=(jax.sharding.AxisType.Auto,))
    mapped = jax.shard_map(jax.vmap(pack), mesh=mesh, in_specs=P("batch"), out_specs=P("batch"))
    stored = jax.export.export(jax.jit(jax.vmap(pack)))(xs).serialize()
    for function in (
        lambda xs: jax.lax.cond(xs.any(), jax.vmap(pack), lambda _: 0 * expected, xs),
        mapped,
        jax.export.deserialize(stored).call,
    ):
        assert "xla_late" in stablehlo(function, xs)
        assert_same_bits(jax.jit(function)(xs), expected)


def test_accelerators_and_fusible_neighbours_get_the_plain_transpose():
    pack, _ = operations(PANELS, 0)
    x = jax.ShapeDtypeStruct(PANELS.shape, np.float32)
    assert ops(stablehlo(pack, x, platform="cuda")) == ["reshape", "transpose"]
    assert ops(stablehlo(lambda x: pack(-x), x)) == ["negate", "reshape", "transpose"]
