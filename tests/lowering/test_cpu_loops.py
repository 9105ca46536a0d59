import functools
import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import jaxpack
from jaxpack import _compat
from jaxpack.lowering import native, portable, tuning
from jaxpack.lowering.forms import Form, Site
from jaxpack.lowering.loop_shapes import Loops, Nesting
from jaxpack.lowering.portable import portable_form
from tests.checks import assert_same_bits, ops, stablehlo
from tests.lowering.kernel_cases import AMD, AVX2, INTEL, layout_of
from tests.oracle import Spec, iota

pytestmark = pytest.mark.skipif(
    not _compat.has_unfused_jit() or jax.default_backend() != "cpu",
    reason="these loops are for the CPU, on newer JAX",
)

PANELS = Spec((512, 1024), (0, 1), (16, 1))
PANELS_OF_6 = Spec((510, 1024), (0, 1), (6, 1))
PATCHES = Spec((4, 224, 224, 3), (1, 2, 3), (14, 14, 3))
PLANAR_PATCHES = Spec((2, 224, 224, 3), (1, 2), (14, 14))
PIXEL_PAIRS = Spec((2, 224, 224, 3), (1, 2, 3), (2, 2, 3))
PAIRS = Spec((512, 768), (1, 0), (16, 2), (1, 0))
QUADS = Spec((512, 768), (1, 0), (16, 4), (1, 0))
TRANSPOSED_TILES = Spec((512, 768), (1, 0), (4, 32), (1, 0))
PAGES = Spec((256, 8, 128), (0, 2), (16, 128))
LATENTS = Spec((8, 16, 64, 64), (2, 3), (2, 2))
RAGGED_PAIRS = Spec((501, 1000), (1, 0), (16, 2), (1, 0))
RAGGED_TILES = Spec((1000, 600), (0, 1), (32, 32))
ODD_ROWS = Spec((1000, 601), (0, 1), (32, 32))
RAGGED_PAIRS_OF_14 = Spec((512, 1000), (1, 0), (14, 2))
LONG_TILES = Spec((256, 1000), (0, 1), (8, 128))
TALL_TILES = Spec((1000, 252), (0, 1), (128, 7))
RAGGED_PANELS = Spec((501, 512), (0,), (8,))
TALL_PANELS = Spec((2048, 1024), (1, 0), (32, 1), (1, 0))
WINDOWS = Spec((1, 41, 41, 192), (1, 2, 3), (8, 8, 192))
FEW_TILES = Spec((4000, 56), (0, 1), (8, 32))
CHANNEL_LATENTS = Spec((4, 16, 60, 90), (1, 2, 3), (16, 2, 2))
WEIGHTS = Spec((256, 128, 3, 3), (0, 1), (16, 4))
RAGGED_QUADS = Spec((500, 541), (0, 1), (64, 4))
PAIRS_IN_SIXES = Spec((256, 640), (0, 1), (6, 6))

PLAIN, TILES, ROWS = Form.TRANSPOSE, Form.ISOLATED, Form.ISOLATED_ROWS
JOINED, UNROLLED, MERGED = Form.ISOLATED_JOINED, Form.ISOLATED_UNROLLED, Form.MERGED_TRANSPOSE


def operations(spec, value):
    tiling = jaxpack.Tiling(*spec.layout)
    return (
        functools.partial(tiling.pack, padding_value=value, strategy="portable"),
        functools.partial(tiling.unpack, shape=spec.shape, strategy="portable"),
    )


def random_bits(shape, dtype):
    data = np.random.default_rng(0).integers(0, 256, (*shape, dtype.itemsize), np.uint8)
    data.reshape(-1, dtype.itemsize)[1] = 0xFD  # A NaN with a payload, in most float types.
    return (data % 2 if dtype == np.bool_ else data).view(dtype)[..., 0]


def compiled_text(op, shape, dtype):
    return jax.jit(op).lower(jax.ShapeDtypeStruct(shape, dtype)).compile().as_text()


def fusion_shapes(spec, packs):
    op = operations(spec, 0)[not packs]
    text = compiled_text(op, spec.shape if packs else spec.packed_shape, np.uint16)
    return set(re.findall(r"= u16\[([\d,]+)\]\S* fusion\(", text))


@pytest.mark.parametrize(
    ("spec", "dtype", "cpu", "forms"),
    [
        (PANELS, "float32", AVX2, (TILES, TILES)),
        (PANELS, "float8_e5m2", AVX2, (ROWS, ROWS)),
        (PANELS_OF_6, "float32", AVX2, (ROWS, ROWS)),
        (PANELS_OF_6, "float32", INTEL, (ROWS, TILES)),
        (PANELS_OF_6, "float32", AMD, (ROWS, TILES)),
        (PLANAR_PATCHES, "bfloat16", INTEL, (TILES, ROWS)),
        (PLANAR_PATCHES, "bfloat16", AMD, (ROWS, ROWS)),
        (PLANAR_PATCHES, "float32", AMD, (ROWS, ROWS)),
        (PATCHES, "bool", AVX2, (TILES, TILES)),
        (PATCHES, "complex64", AVX2, (TILES, TILES)),
        (PATCHES, "int8", AVX2, (ROWS, ROWS)),
        (PIXEL_PAIRS, "uint8", AVX2, (ROWS, ROWS)),
        (PIXEL_PAIRS, "uint8", INTEL, (TILES, TILES)),
        (PIXEL_PAIRS, "uint8", AMD, (ROWS, ROWS)),
        (PAIRS, "bfloat16", AVX2, (ROWS, ROWS)),
        (QUADS, "int8", AVX2, (ROWS, PLAIN)),
        (PAIRS, "float32", AVX2, (ROWS, ROWS)),
        (Spec((512, 768), (1, 0), (32, 2), (1, 0)), "float32", AVX2, (ROWS, JOINED)),
        (PAIRS, "float32", INTEL, (ROWS, PLAIN)),
        (Spec((512, 768), (1, 0), (32, 2), (1, 0)), "bfloat16", AVX2, (ROWS, JOINED)),
        (Spec((512, 768), (1, 0), (8, 2), (1, 0)), "bfloat16", AVX2, (PLAIN, PLAIN)),
        (Spec((512, 768), (1, 0), (64, 4), (1, 0)), "float8_e5m2", AVX2, (ROWS, PLAIN)),
        (Spec((512, 768), (0, 1), (4, 2)), "float16", AVX2, (JOINED, JOINED)),
        (Spec((2, 3, 224, 224), (1, 2, 3), (3, 4, 4)), "int8", AVX2, (PLAIN, JOINED)),
        (Spec((2, 3, 224, 224), (1, 2, 3), (3, 8, 8)), "int8", AVX2, (ROWS, ROWS)),
        (Spec((2, 3, 224, 224), (1, 2, 3), (3, 8, 8)), "bfloat16", AVX2, (JOINED, ROWS)),
        (Spec((2, 3, 224, 224), (1, 2, 3), (3, 8, 8)), "bfloat16", INTEL, (PLAIN, ROWS)),
        (Spec((2, 3, 224, 224), (1, 2, 3), (3, 14, 14)), "int8", AVX2, (JOINED, ROWS)),
        (Spec((256, 128, 3, 3), (0, 1), (4, 4)), "float32", AVX2, (ROWS, JOINED)),
        (TRANSPOSED_TILES, "bfloat16", INTEL, (PLAIN, PLAIN)),
        (PAGES, "bfloat16", AVX2, (ROWS, ROWS)),
        (PAGES, "float8_e5m2", AVX2, (ROWS, ROWS)),
        (LATENTS, "bfloat16", AVX2, (JOINED, ROWS)),
        (LATENTS, "bfloat16", INTEL, (PLAIN, ROWS)),
        (LATENTS, "bfloat16", AMD, (JOINED, ROWS)),
        (Spec((8, 16, 64, 45), (2, 3), (2, 2)), "float32", AMD, (JOINED, PLAIN)),
        (CHANNEL_LATENTS, "int8", AVX2, (JOINED, JOINED)),
        (CHANNEL_LATENTS, "int8", AMD, (PLAIN, ROWS)),
        (Spec((4, 16, 64, 64), (1, 2, 3), (16, 2, 2)), "int8", AMD, (PLAIN, PLAIN)),
        (Spec((512, 640), (0, 1), (4, 4)), "int8", AMD, (PLAIN, PLAIN)),
        (Spec((512, 640), (0, 1), (4, 4)), "float8_e5m2", AMD, (PLAIN, Form.WORDS)),
        (Spec((2, 3, 256, 256), (1, 2, 3), (3, 4, 4)), "float16", AMD, (PLAIN, Form.WORDS)),
        (Spec((384, 1024), (1, 0), (8, 1), (1, 0)), "float32", AMD, (PLAIN, ROWS)),
        (Spec((384, 1000), (1, 0), (8, 1), (1, 0)), "float32", AMD, (ROWS, ROWS)),
        (Spec((4, 16, 64, 64), (1, 2, 3), (16, 2, 2)), "int8", AVX2, (PLAIN, JOINED)),  # Crowded.
        (WEIGHTS, "int8", AVX2, (JOINED, JOINED)),
        (WEIGHTS, "int8", INTEL, (TILES, TILES)),
        (Spec((256, 128, 3, 3), (0, 1), (16, 16)), "int8", AVX2, (TILES, ROWS)),
        (PLANAR_PATCHES, "bfloat16", AVX2, (ROWS, JOINED)),
        (RAGGED_QUADS, "int8", AVX2, (JOINED, PLAIN)),
        (RAGGED_QUADS, "int8", INTEL, (PLAIN, Form.WORDS)),
        (Spec((500, 540), (0, 1), (8, 4)), "int8", AVX2, (ROWS, PLAIN)),
        (Spec((500, 1024), (0, 1), (32, 4)), "float32", AVX2, (PLAIN, PLAIN)),  # Crowded.
        (PAIRS_IN_SIXES, "float32", AVX2, (ROWS, UNROLLED)),
        (PAIRS_IN_SIXES, "float32", INTEL, (ROWS, PLAIN)),
        (PAIRS_IN_SIXES, "float32", AMD, (ROWS, ROWS)),
        (Spec((500, 512), (0, 1), (16, 1)), "bfloat16", AVX2, (ROWS, PLAIN)),
        (LONG_TILES, "float32", AVX2, (ROWS, JOINED)),
        (Spec((4096, 256), (1,), (16,), (1, 0)), "int8", AVX2, (ROWS, ROWS)),
        (RAGGED_PAIRS, "bfloat16", AVX2, (ROWS, PLAIN)),
        (RAGGED_PAIRS, "bfloat16", INTEL, (ROWS, ROWS)),
        (RAGGED_TILES, "bfloat16", AVX2, (ROWS, JOINED)),
        (RAGGED_TILES, "float8_e5m2", AVX2, (ROWS, PLAIN)),
        (RAGGED_TILES, "float32", AVX2, (ROWS, JOINED)),
        (Spec((1000, 592), (0, 1), (32, 32)), "bfloat16", AVX2, (ROWS, ROWS)),  # Whole vectors.
        (Spec((1000, 608), (0, 1), (32, 48)), "int8", AVX2, (ROWS, ROWS)),  # No tile has them.
        (Spec((8000, 40), (0, 1), (8, 32)), "int8", AVX2, (PLAIN, ROWS)),  # Short rows.
        (WINDOWS, "bfloat16", AVX2, (Form.MERGED_TRANSPOSE, ROWS)),
        (WINDOWS, "float8_e5m2", AVX2, (Form.MERGED_TRANSPOSE, ROWS)),
        (Spec((4, 41, 41, 48), (1, 2, 3), (8, 8, 48)), "bfloat16", AVX2, (ROWS, ROWS)),
        (ODD_ROWS, "bfloat16", AVX2, (ROWS, PLAIN)),
        (ODD_ROWS, "float8_e5m2", INTEL, (ROWS, Form.WORDS)),
        (RAGGED_PAIRS_OF_14, "bfloat16", AVX2, (ROWS, PLAIN)),
        (LONG_TILES, "bfloat16", AVX2, (ROWS, JOINED)),
        (LONG_TILES, "bfloat16", INTEL, (PLAIN, ROWS)),
        (LONG_TILES, "float8_e5m2", INTEL, (ROWS, ROWS)),
        (Spec((256, 1000), (0, 1), (8, 64)), "bfloat16", INTEL, (PLAIN, ROWS)),
        (RAGGED_PANELS, "bfloat16", INTEL, (ROWS, PLAIN)),
        (RAGGED_PANELS, "uint8", INTEL, (PLAIN, PLAIN)),
        (RAGGED_PANELS, "uint8", AVX2, (UNROLLED, PLAIN)),
        (RAGGED_PANELS, "uint8", AMD, (UNROLLED, PLAIN)),
        (Spec((500, 101, 4), (1, 2), (16, 2)), "uint8", INTEL, (ROWS, PLAIN)),
        (TALL_PANELS, "float32", AVX2, (ROWS, ROWS)),
        (TALL_PANELS, "float32", INTEL, (PLAIN, ROWS)),
        (TALL_PANELS, "float32", AMD, (ROWS, ROWS)),
        (Spec((4, 93, 93, 32), (1, 2, 3), (12, 12, 32)), "float16", AMD, (ROWS, ROWS)),
        (Spec((4, 93, 93, 32), (1, 2, 3), (12, 12, 32)), "float16", INTEL, (MERGED, ROWS)),
        (WINDOWS, "float16", AMD, (MERGED, ROWS)),
        (Spec((625, 752), (1, 0), (32, 2), (1, 0)), "float32", AMD, (ROWS, ROWS)),
        (Spec((625, 752), (1, 0), (32, 2), (1, 0)), "float32", INTEL, (ROWS, PLAIN)),
        (Spec((1351, 256), (0, 1), (4, 2)), "int8", AMD, (JOINED, ROWS)),
        (Spec((1351, 256), (0, 1), (16, 2)), "bfloat16", AMD, (UNROLLED, UNROLLED)),
        (Spec((1351, 256), (0, 1), (16, 2)), "int8", AMD, (ROWS, UNROLLED)),
        (Spec((4, 16, 64, 45), (1, 2, 3), (16, 2, 2)), "float32", AMD, (JOINED, PLAIN)),
        (RAGGED_QUADS, "int8", AMD, (ROWS, Form.WORDS)),
        (RAGGED_QUADS, "float16", AMD, (PLAIN, Form.WORDS)),
        (WINDOWS, "float8_e5m2", AMD, (MERGED, ROWS)),
        (Spec((1351, 256), (0, 1), (16, 2)), "bfloat16", INTEL, (ROWS, Form.WORDS)),
        (Spec((8, 16, 64, 45), (2, 3), (2, 2)), "float16", AMD, (JOINED, PLAIN)),
        (Spec((8, 16, 64, 45), (2, 3), (2, 2)), "float8_e5m2", AMD, (JOINED, Form.WORDS)),
        (Spec((2048, 1024), (1, 0), (8, 1), (1, 0)), "float32", AVX2, (PLAIN, ROWS)),
        (Spec((2048, 1025), (1, 0), (6, 1), (1, 0)), "float32", AVX2, (ROWS, PLAIN)),
        (Spec((2048, 1025), (1, 0), (6, 1), (1, 0)), "float32", INTEL, (PLAIN, PLAIN)),
        (Spec((512, 512), (0, 1), (8, 8)), "float8_e5m2", AVX2, (ROWS, ROWS)),
        (Spec((256, 640), (0, 1), (8, 24)), "bfloat16", AVX2, (ROWS, ROWS)),  # It divides.
        (Spec((256, 640), (0, 1), (8, 12)), "bfloat16", AVX2, (ROWS, UNROLLED)),
        (Spec((20, 4096), (0, 1), (16, 1)), "float32", AVX2, (ROWS, PLAIN)),  # One whole tile.
        (Spec((1024, 1024), (1, 0), (32, 1), (1, 0)), "float32", AVX2, (ROWS, ROWS)),
        (TALL_TILES, "float32", AVX2, (PLAIN, PLAIN)),
        (Spec((4000, 35), (0, 1), (8, 16)), "bfloat16", INTEL, (PLAIN, Form.WORDS)),
        (Spec((4000, 35), (0, 1), (8, 16)), "float32", INTEL, (PLAIN, PLAIN)),
        (FEW_TILES, "float32", AVX2, (PLAIN, ROWS)),
        (Spec((2, 3, 256, 256), (1, 2, 3), (3, 14, 14)), "int8", AVX2, (ROWS, PLAIN)),
        (Spec((2, 3, 384, 384), (1, 2, 3), (3, 14, 14)), "int8", AVX2, (ROWS, UNROLLED)),
    ],
)
def test_each_loop_is_emitted_and_keeps_every_bit_without_a_copy(
    spec, dtype, cpu, forms, monkeypatch
):
    monkeypatch.setattr(native, "cpu", lambda: cpu)
    jax.clear_caches()
    x = random_bits(spec.shape, jnp.dtype(dtype))
    y = spec.pack_at_once(x, x.flat[1])
    site = Site(("cpu",), cpu=cpu)
    for op, form, operand, result in zip(
        operations(spec, x.flat[1]), forms, (x, y), (y, x), strict=True
    ):
        assert portable_form(layout_of(spec), x.dtype, operand is x, site) is form
        lowered = jax.jit(op).lower(operand)
        assert ("xla_late" in lowered.as_text()) == (form in (TILES, ROWS, JOINED, UNROLLED))
        assert ("shift_left" in lowered.as_text()) == (form is Form.WORDS)
        compiled = lowered.compile()
        assert_same_bits(compiled(operand), result)
        assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes / 8


@pytest.mark.parametrize(
    ("spec", "packs", "loops"),
    [
        (PAGES, True, "16,8,16,128"),
        (Spec((512, 512), (0, 1), (8, 16)), True, "64,32,8,8,2"),
        (Spec((4, 224, 224, 3), (1, 2, 3), (16, 16, 3)), True, "56,14,16,16,3"),
        (PATCHES, True, "64,16,14,21,2"),
        (Spec((8, 224, 224), (1, 2), (14, 14)), True, "128,16,14,14"),
        (RAGGED_TILES, True, "32,19,32,16,2"),
        (Spec((1000, 592), (0, 1), (32, 32)), False, "125,8,37,8,2"),
    ],
)
def test_xla_loops_over_the_shape_that_was_asked_for(spec, packs, loops):
    assert fusion_shapes(spec, packs) == {loops}


@pytest.mark.parametrize(
    ("spec", "packs", "loops"),
    [(WEIGHTS, True, "16,32,9,64"), (PAIRS_IN_SIXES, False, "128,2,80,4,2")],
)
def test_xla_keeps_joined_and_unrolled_loops(spec, packs, loops, monkeypatch):
    monkeypatch.setattr(native, "cpu", lambda: AVX2)
    jax.clear_caches()
    assert fusion_shapes(spec, packs) == {loops}


def test_the_reverses_that_keep_xla_from_its_tiles_reach_the_loop():
    assert compiled_text(operations(PAGES, 0)[0], PAGES.shape, np.uint16).count(" reverse(") == 2


def test_only_edges_that_the_inner_loops_would_test_are_packed_apart():
    for spec, edges in ((RAGGED_TILES, 1), (RAGGED_PAIRS, 2)):
        text = compiled_text(operations(spec, 0)[0], spec.shape, np.uint16)
        assert text.count(" concatenate(") == edges


@pytest.mark.parametrize(
    ("spec", "dtype"), [(PAGES, "float8_e5m2"), (PAIRS, "bfloat16"), (RAGGED_TILES, "bfloat16")]
)
def test_loops_do_no_arithmetic_for_which_jax_would_change_threads(spec, dtype):
    for op, shape in zip(operations(spec, 0), (spec.shape, spec.packed_shape), strict=True):
        compiled = jax.jit(op).lower(jax.ShapeDtypeStruct(shape, dtype)).compile()
        assert compiled.cost_analysis().get("flops", 0) < 1000


@pytest.mark.parametrize("form", [ROWS, JOINED, UNROLLED])
def test_random_layouts_are_right_in_rows(form, monkeypatch):
    monkeypatch.setattr(portable, "_shaped_loop", functools.partial(where_possible, form))
    monkeypatch.setattr(tuning, "SMALLEST_SHAPED_LOOP", 0)
    jax.clear_caches()
    rng, edges = random.Random(0), 0
    for _ in range(60):
        first = random_spec(rng, [rng.choice([3, 8, 17, 24, 41]) for _ in range(rng.randint(2, 3))])
        second = random_spec(rng, first.packed_shape, most_tiles=1)
        tiling = jaxpack.Tiling(*first.layout).then(jaxpack.Tiling(*second.layout))
        x = iota(first.shape, np.int32)
        y = second.pack_at_once(first.pack_at_once(x, -7), -7)
        pack = jax.jit(lambda x, v, t=tiling: t.pack(x, padding_value=v, strategy="portable"))
        lowered = pack.lower(x, np.int32(-7))
        edges += "concatenate" in lowered.as_text()
        assert_same_bits(lowered.compile()(x, np.int32(-7)), y)
        assert_same_bits(tiling.unpack(y, x.shape, strategy="portable"), x)
    jax.clear_caches()
    assert edges >= 10


def where_possible(form, layout, dtype, packs, cpu):
    loops = Loops.of(layout, packs).nested(Nesting.GROUPS if form is ROWS else Nesting.JOINED)
    if len(loops.axes) < 2 or loops.last.counts_tiles or (form is JOINED and not loops.can_join):
        return None
    return form if all(layout.shape[d] > layout.tile(d) for d in loops.tested_dims) else None


def random_spec(rng, shape, most_tiles=2):
    dims = range(len(shape))
    pos = tuple(rng.sample(dims, rng.randint(1, most_tiles)))
    tiles = tuple(rng.choice([2, 3, 4, 8, 12]) for _ in pos)
    return Spec(tuple(shape), pos, tiles, tuple(rng.sample(dims, len(dims))))


def test_narrow_floats_are_cast_to_integers_only_where_xla_would_widen_them():
    def casts(spec, dtype):
        pack, x = jax.jit(operations(spec, 0)[0]), jax.ShapeDtypeStruct(spec.shape, dtype)
        assert "bitcast_convert" in jax.export.export(pack)(x).mlir_module()
        return "bitcast_convert" in pack.lower(x).as_text()

    assert not casts(RAGGED_TILES, jnp.bfloat16)
    assert not casts(PAGES, jnp.float8_e5m2)
    assert casts(RAGGED_TILES, jnp.float8_e5m2)


@pytest.mark.parametrize("spec", [PATCHES, RAGGED_PAIRS])
def test_an_isolated_loop_runs_in_branches_shards_and_exports(spec):
    pack, _ = operations(spec, 9)
    xs = np.random.default_rng(0).integers(0, 256, (4, *spec.shape), np.uint8)
    expected = np.stack([spec.pack_at_once(x, 9) for x in xs])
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


@pytest.mark.parametrize(
    ("pictures", "outer"), [(1, "48"), (2, "2,3,16"), (9, "27,16"), (25, "25,3,16")]
)
def test_a_short_odd_outermost_loop_takes_in_the_next(pictures, outer):
    spec = Spec((pictures, 3, 224, 224), (1, 2, 3), (3, 14, 14))
    assert fusion_shapes(spec, packs=False) == {f"{outer},14,16,14"}
