import pytest

from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.short_rows import is_short
from tests.lowering.kernel_cases import AMD_AVX2, PLAIN, interior
from tests.oracle import Spec


def planar_patches(side, channels=3):
    return Spec((4, 16 * side, 16 * side, channels), (1, 2), (side, side))


@pytest.mark.parametrize("cpu", [PLAIN, AMD_AVX2])
@pytest.mark.parametrize(("packs", "kind"), [(True, Kind.DEINTERLEAVE), (False, Kind.INTERLEAVE)])
@pytest.mark.parametrize("width", [2, 4])
def test_a_patchs_channels_are_parted_one_short_row_at_a_time(width, packs, kind, cpu):
    block = interior(planar_patches(14), width, packs, cpu).block
    assert (block.kind, block.length, len(block.rows)) == (kind, 14 * width, 3)
    assert is_short(block)


def test_the_next_blocks_go_on_along_the_short_rows_that_are_read():
    assert interior(planar_patches(14), 2, packs=False).loops[0].read == 28


@pytest.mark.parametrize(("side", "channels"), [(8, 3), (32, 3), (14, 5)])
def test_rows_of_one_lane_or_a_whole_line_and_five_rows_are_not_short(side, channels):
    assert not is_short(interior(planar_patches(side, channels), 2).block)
