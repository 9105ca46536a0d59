import numpy as np
import pytest

from jaxpack.lowering import plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.cpu import ZEN_4, Cpu
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    PLAIN,
    STREAMING,
    assert_right_by,
    interior,
    layout_of,
)
from tests.oracle import Spec

RUNS = Spec((1024, 2091), (1, 0), (32, 1), (1, 0))
ZIPS = Spec((1025, 1615), (1, 0), (8, 2), (1, 0))
PATCHES = Spec((8, 3, 336, 336), (1, 2, 3), (3, 14, 14))
CROWDED_PANELS = Spec((256, 1088), (1, 0), (4, 2), (1, 0))


def unpacked_strides(spec, packs, cpu):
    """The steps of the innermost loop, and the strides of two loops in the unpacked array."""
    loops = interior(spec, 4, packs, cpu).loops
    return loops[0].size, [loop.read if packs else loop.write for loop in loops[:2]]


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize(("spec", "steps", "rows", "piece"), [(RUNS, 8, 1, 128), (ZIPS, 4, 2, 64)])
def test_zen_3_sweeps_along_eight_rows_of_the_unpacked_array(spec, steps, rows, piece, packs):
    swept = steps, [rows * spec.shape[1] * 4, piece]
    assert unpacked_strides(spec, packs, AMD_AVX2) == swept
    assert unpacked_strides(spec, packs, PLAIN) != swept


def test_a_zip_of_eight_rows_sweeps_only_sixteen():
    spec = Spec((1280, 1500), (0, 1), (64, 2))
    assert unpacked_strides(spec, True, AMD_AVX2) == (2, [8 * 1500 * 4, 64])


def test_runs_that_write_parts_of_lines_are_swept_only_beyond_8_mb():
    def is_swept(rows, packs):
        spec = Spec((rows, 1400), (0, 1), (32, 7))
        return unpacked_strides(spec, packs, AMD_AVX2) != unpacked_strides(spec, packs, PLAIN)

    assert (is_swept(1024, True), is_swept(1024, False), is_swept(2048, False)) == (1, 0, 1)


@pytest.mark.parametrize(
    "spec",
    [
        Spec((512, 1024), (0, 1), (32, 32)),  # It is small.
        Spec((1024, 2048), (0, 1), (32, 128)),  # Its runs are long.
        Spec((1024, 2048), (0, 1), (32, 5)),  # More rows than a cache set has ways.
        Spec((16384, 128), (0, 1), (32, 32)),  # Its rows are short.
        Spec((8, 1280, 256), (0, 1, 2), (4, 4, 8)),  # Its rows need two loops.
    ],
)
def test_other_runs_keep_the_order_of_the_result(spec):
    assert interior(spec, 4, True, AMD_AVX2).loops == interior(spec, 4, True, PLAIN).loops


@pytest.mark.parametrize("packs", [True, False])
def test_zen_5_sweeps_the_permutes_of_narrow_panels_that_lie_far_apart(packs):
    def is_swept(spec):
        nests = [interior(spec, 4, packs, cpu) for cpu in (STREAMING, Cpu(1, ZEN_4))]
        assert all(nest.block.kind is Kind.PERMUTE for nest in nests)
        return nests[0].loops != nests[1].loops

    assert is_swept(Spec((1024, 1608), (1, 0), (8, 1), (1, 0)))
    assert not is_swept(Spec((1024, 1608), (0, 1), (32, 8)))
    assert not is_swept(Spec((130, 808), (1, 0), (8, 1), (1, 0)))


@pytest.mark.parametrize("packs", [True, False])
def test_a_sweep_of_planar_patches_takes_the_other_channels_before_the_next_rows(packs):
    loops = interior(PATCHES, 4, packs, AMD_AVX2).loops
    assert [loop.size for loop in loops[:3]] == [14, 24, 3]
    assert (loops[2].write if packs else loops[2].read) == 14 * 14 * 4


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize(("head", "steps"), [(256, 2), (240, 4)])
def test_a_zip_sweeps_half_as_many_rows_if_they_would_overfill_a_cache_set(head, steps, packs):
    nest = interior(Spec((2048, 4, head), (0, 2), (16, 4)), 4, packs, AMD_AVX2)
    assert (len(nest.block.rows), nest.loops[0].size) == (4, steps)
    assert (nest.loops[1].read if packs else nest.loops[1].write) == 64


@pytest.mark.parametrize(
    ("shape", "tiles", "is_in_order"),
    [
        ((1024, 2816), (4, 4), True),
        ((1024, 2816), (16, 4), True),
        ((1024, 3072), (4, 4), True),
        ((1024, 3072), (16, 4), False),  # A zip of four lines needs rows that are more spread.
        ((1024, 4096), (4, 4), False),  # The rows crowd a set too.
        ((1024, 2820), (4, 4), False),  # They start inside lines.
        ((1040, 2816), (16, 4), False),  # The panels crowd no set.
        ((1024, 256), (16, 4), False),  # It lies in the L2 cache.
    ],
)
def test_zen_3_unpacks_crowded_panels_one_after_another(shape, tiles, is_in_order):
    def reads_in_order(cpu):
        nest = interior(Spec(shape, (1, 0), tiles, (1, 0)), 1, False, cpu)
        assert nest.block.is_zip
        return len(nest.loops) == 2 and nest.loops[0].read == 64

    assert reads_in_order(AMD_AVX2) == is_in_order
    assert not reads_in_order(PLAIN)


def test_a_loop_that_no_other_comes_between_leaves_no_steps_over():
    (nest,) = plan.nests(layout_of(Spec((512, 37 * 16), (0, 1), (4, 1))), 4, True, STREAMING)
    assert nest.moved == 512 * 37 * 16 * 4


@needs_native
@pytest.mark.parametrize("spec", [RUNS, ZIPS, PATCHES, CROWDED_PANELS])
def test_sweeps_equal_the_index_loop(spec, monkeypatch):
    nests = plan.nests.__wrapped__

    def planner(layout, width, packs, cpu):
        return nests(layout, width, packs, AMD_AVX2, False)

    assert_right_by(planner, spec, np.dtype("u4"), monkeypatch)
