import pytest

from jaxpack.lowering.blocks import Kind
from tests.lowering.kernel_cases import AMD_AVX2, PLAIN, interior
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
