import pytest

from jaxpack.lowering import plan
from jaxpack.lowering.blocks import Kind
from tests.lowering.kernel_cases import cases, layout_of
from tests.oracle import Spec


def kinds(spec, width, packs):
    return {nest.block.kind for nest in plan.nests(layout_of(spec), width, packs)}


@pytest.mark.parametrize(
    ("spec", "width", "pack", "unpack"),
    [
        (Spec((1024, 1024), (0, 1), (16, 1)), 4, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((768, 3072), (1, 0), (16, 4), (1, 0)), 1, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((8, 128, 128), (1, 2), (2, 2)), 4, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((3, 64, 64), (0,), (3,)), 1, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((3, 64, 64), (0,), (8,)), 4, Kind.INTERLEAVE, Kind.DEINTERLEAVE),
        (Spec((4096, 3), (1,), (4,)), 1, Kind.SHUFFLE, Kind.SHUFFLE),
        (Spec((224, 224, 3), (0, 1, 2), (4, 4, 3)), 1, Kind.GATHER, Kind.GATHER),
        (Spec((512, 512, 3, 3), (0, 1), (16, 4)), 1, Kind.RELAY, Kind.RELAY),
        (Spec((64, 1024), (0, 1), (8, 128)), 4, Kind.RUN, Kind.RUN),
    ],
)
def test_real_layouts_get_their_fast_block_with_the_padding_fused_in(spec, width, pack, unpack):
    assert kinds(spec, width, True) == {pack}
    assert kinds(spec, width, False) == {unpack}


def test_rows_of_3x3_weights_fill_whole_lanes():
    (nest,) = plan.nests(layout_of(Spec((64, 64, 3, 3), (1, 0), (8, 8))), 2, True)
    assert (len(nest.block.rows), nest.block.length % 16) == (8, 0)


def test_the_kernel_tests_reach_every_variant():
    blocks = [
        nest.block
        for spec, dtype in cases(0, 60)
        for packs in (True, False)
        for nest in plan.nests(layout_of(spec), dtype.itemsize, packs)
    ]
    assert {block.kind for block in blocks} == set(Kind)
    gathers = {(b.length - 1).bit_length() for b in blocks if b.kind is Kind.GATHER}
    assert gathers == {0, 1, 2, 3, 4}
    for kind in (Kind.INTERLEAVE, Kind.DEINTERLEAVE):
        networks = [block for block in blocks if block.kind is kind]
        assert any(block.staged for block in networks)
        assert {(b.width, min(len(b.rows), 16 // b.width)) for b in networks} == {
            (width, ways) for width in (1, 2, 4, 8) for ways in range(2, 16 // width + 1)
        }
