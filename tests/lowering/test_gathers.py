import jax
import pytest

from jaxpack.lowering import plan, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.gathers import moves_columns
from jaxpack.lowering.hints import Hint, prefetched_sides
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    DTYPES,
    PLAIN,
    assert_right_by,
    interior,
)
from tests.oracle import Spec


def panel(rows, columns, width):
    return Spec((rows, columns), (1, 0), (width, 1), (1, 0))


@pytest.mark.parametrize("cpu", [PLAIN, AMD_AVX2])
@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize("run", [6, 10, 12, 14])
def test_a_panel_of_short_runs_is_gathered_along_the_lines_that_it_reads(run, packs, cpu):
    nest = interior(panel(1184, 224 * run, run), 1, packs, cpu)
    assert (nest.block.kind, nest.block.length, len(nest.block.rows)) == (Kind.GATHER, run, 32)
    assert nest.loops[0].read == run


@pytest.mark.parametrize(("columns", "rows"), [(4096, 8), (2048, 16), (1024, 32)])
def test_a_gather_reads_no_more_lines_of_one_set_than_it_holds(columns, rows):
    block = interior(panel(1024, columns, 14), 1).block
    assert (block.kind, len(block.rows)) == (Kind.GATHER, rows)


def test_crowded_rows_are_shared_evenly():
    block = interior(Spec((140, 4096), (0, 1), (14, 14)), 1).block
    assert (block.kind, len(block.rows)) == (Kind.GATHER, 7)


def test_the_loop_that_shares_a_gathers_lines_is_innermost():
    nest = interior(Spec((516, 516, 3), (0, 1, 2), (4, 4, 3)), 1, packs=False)
    assert (nest.block.kind, nest.loops[0][:2]) == (Kind.GATHER, (4, 12))


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize("run", [3, 5, 6, 7])
def test_runs_under_eight_bytes_are_transposed_in_whole_passes(run, packs):
    nest = interior(panel(1000, 250 * run, run), 1, packs)
    assert (nest.block.kind, nest.block.length, len(nest.block.rows)) == (Kind.GATHER, run, 32)
    assert moves_columns(nest.block, nest.loops[0])


@pytest.mark.parametrize(("rows", "in_passes"), [(16, True), (8, True), (7, False)])
def test_a_tile_of_enough_rows_leaves_its_columns_to_the_passes(rows, in_passes):
    nest = interior(Spec((40 * rows, 600), (0, 1), (rows, 3)), 2)
    assert nest.block.kind is Kind.GATHER
    assert moves_columns(nest.block, nest.loops[0]) == in_passes


@pytest.mark.parametrize("run", [6, 14])
def test_a_gather_returns_to_its_half_written_rows_soon(run):
    nest = interior(panel(1024, 240 * run, run), 1, packs=False)
    assert nest.loops[0].size == 128
    assert nest.loops[1].write == nest.block_bytes


@pytest.mark.parametrize(("run", "hint"), [(6, Hint(0)), (14, Hint.READS)])
def test_zen_3_has_no_time_to_prefetch_tiny_runs_that_are_cached(run, hint):
    block = interior(panel(1184, 224 * run, run), 1, cpu=AMD_AVX2).block
    assert prefetched_sides(block, 2 << 20, AMD_AVX2, is_relayed=False) == hint


@needs_native
@pytest.mark.parametrize("run", [3, 5, 6, 7])
def test_passes_stay_inside_sweeps_that_tasks_cut_short(run, monkeypatch):
    nests = plan.nests
    monkeypatch.setattr(tuning, "TASK", 37)
    jax.clear_caches()
    spec = Spec((27, 43, run), (), (), (1, 0, 2))
    assert moves_columns((nest := interior(spec, 1)).block, nest.loops[0])
    assert_right_by(lambda *args: nests(*args[:3], PLAIN, False), spec, DTYPES[0], monkeypatch)
