import pytest

from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.shuffles import is_held
from tests.lowering.kernel_cases import AMD_AVX2, PLAIN, interior
from tests.oracle import Spec


@pytest.mark.parametrize("cpu", [PLAIN, AMD_AVX2])
@pytest.mark.parametrize(("packs", "loop"), [(True, (256, 48, 64)), (False, (128, 128, 96))])
def test_pixels_gain_or_lose_a_channel_in_one_sweep_of_held_shuffles(packs, loop, cpu):
    nest = interior(Spec((64, 64, 3), (2,), (4,)), 1, packs, cpu)
    assert nest.block.kind is Kind.SHUFFLE
    assert is_held(nest.block)
    assert [each[:3] for each in nest.loops] == [loop]


@pytest.mark.parametrize(
    ("spec", "packs"),
    [
        pytest.param(Spec((4096, 5), (1,), (8,)), False, id="uneven_period"),
        pytest.param(Spec((4096, 3), (1,), (16,)), False, id="too_many_windows"),
        pytest.param(Spec((1000, 1179, 4), (1,), (3,), (1, 0, 2)), True, id="far_reads"),
        pytest.param(Spec((100, 3), (1,), (4,)), True, id="short_sweep"),
    ],
)
def test_other_shuffles_keep_a_long_block(spec, packs):
    block = interior(spec, 1, packs).block
    assert block.kind is Kind.SHUFFLE
    assert not is_held(block)
