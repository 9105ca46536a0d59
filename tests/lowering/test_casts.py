import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import native
from jaxpack.lowering.cpu import Cpu
from tests.checks import native_calls
from tests.layouts import needs_native

PATCHES = (8, 224, 224, 3), ((1, 2, 3), (16, 16, 3))
RAGGED_PATCHES = (8, 299, 299, 3), ((1, 2, 3), (16, 16, 3))
EVEN_PATCHES = (8, 224, 224, 4), ((1, 2, 3), (16, 16, 4))
WIDE_PATCHES = (8, 224, 224, 12), ((1, 2, 3), (16, 16, 12))
RAGGED = (2000, 1001), ((0, 1), (8, 128))
PANELS, EXACT_PANELS = (((rows, 1024), (0, 16)) for rows in (1001, 1024))
SHORT_PANELS = (16001, 32), (0, 16)
QUADS = (1001, 1024), (0, 4)


def widened(x):
    return x.astype(np.float32) / 255


def calls(op, case, dtype, model):
    shape, tiling = case[0], jaxpack.Tiling(*case[1])
    changes = {
        "pack": (lambda x: tiling.pack(x, padding_value=0), shape),
        "unpack": (lambda y: tiling.unpack(y, shape), tiling.packed_shape(shape)),
    }
    change, operand = changes[op]
    return native_calls(lambda x: model(change, x), jax.ShapeDtypeStruct(operand, dtype))


@needs_native
@pytest.mark.parametrize(
    ("op", "case", "user", "expected"),
    [
        ("pack", PATCHES, lambda y: widened(y.reshape(8, 196, -1)), 1),
        ("pack", RAGGED, lambda y: widened(y.ravel()), 1),
        ("pack", PATCHES, widened, 0),
        ("pack", EVEN_PATCHES, lambda y: widened(y.reshape(8, 196, -1)), 0),
        ("pack", PATCHES, lambda y: y.reshape(8, 196, -1).astype(np.float16), 0),
        ("pack", PATCHES, lambda y: y.reshape(8, 196, -1).sum(-1), 0),
        ("unpack", PATCHES, widened, 1),
        ("unpack", RAGGED_PATCHES, widened, 1),
        ("unpack", RAGGED_PATCHES, lambda x: x.astype(np.float32), 0),
        ("unpack", PATCHES, lambda x: x.sum(1), 0),
        ("unpack", WIDE_PATCHES, widened, 0),
        ("unpack", RAGGED, widened, 0),
    ],
)
def test_a_widening_cast_is_fused_unless_its_loop_would_be_slow(
    op, case, user, expected, monkeypatch
):
    monkeypatch.setattr(native, "cpu", Cpu)  # AMD's cores fuse fewer unpacks into any user.
    assert calls(op, case, np.uint8, lambda change, x: user(change(x))) == expected


@needs_native
@pytest.mark.parametrize(
    ("layout", "user", "cpu", "expected"),
    [
        (((0, 1), (8, 8)), widened, Cpu(), 0),
        (((0, 1), (8, 24)), widened, Cpu(), 0),
        (((0, 1), (8, 8)), widened, Cpu(narrowest_permute=1), 1),
        (((0, 1), (8, 8)), lambda x: x + 1, Cpu(), 1),
        (((0, 1), (8, 8)), lambda x: (widened(x), x + 1), Cpu(), 1),
        (((0, 1), (8, 4)), widened, Cpu(), 1),
        (((1, 0), (8, 1), (1, 0)), widened, Cpu(), 1),  # Each run lies in another page.
    ],
)
def test_without_avx512_a_widening_cast_takes_in_runs_that_become_whole_vectors(
    layout, user, cpu, expected, monkeypatch
):
    monkeypatch.setattr(native, "cpu", lambda: cpu)
    case = (2048, 1536), layout
    assert calls("unpack", case, np.int8, lambda change, y: user(change(y))) == expected


@needs_native
@pytest.mark.parametrize(
    ("op", "case", "expected"),
    [
        ("pack", PANELS, 1),
        ("pack", EXACT_PANELS, 0),
        ("pack", SHORT_PANELS, 0),
        ("pack", QUADS, 0),
        ("pack", RAGGED, 0),
        ("unpack", PANELS, 0),
    ],
)
def test_so_is_a_narrowing_cast(op, case, expected):
    assert calls(op, case, np.float32, lambda change, x: change(x.astype(np.int8))) == expected


@needs_native
def test_a_reshape_counts_also_when_it_is_merged_into_the_pack():
    def embedding(change, x):
        return jaxpack.optimize(lambda x: widened(change(x).reshape(8, 196, -1)))(x)

    assert calls("pack", PATCHES, np.uint8, embedding) == 1
