"""Results that are streamed in part."""

import pytest

from jaxpack.lowering import plan
from jaxpack.lowering.blocks import Kind
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    DTYPES,
    OLDER,
    PERMUTING,
    STREAMING,
    assert_right_by,
    layout_of,
)
from tests.oracle import Spec

# Of 4-byte elements, each takes 12 to 14 MB.
HALVED = [
    Spec((768, 4096), (0, 1), (16, 16)),
    Spec((771, 4096), (0, 1), (4, 1)),
    Spec((2304, 1536), (1, 0), (8, 1), (1, 0)),
    Spec((3, 64, 128, 128), (1,), (16,)),
]


def streamed_share(spec, packs, cpu=STREAMING):
    found = plan.nests(layout_of(spec), 4, packs, cpu)
    return sum(n.moved for n in found if n.block.is_streamed) / sum(n.moved for n in found)


@pytest.mark.parametrize("packs", [True, False])
def test_zen_5_streams_half_of_a_result_that_nearly_fills_its_cache(packs):
    rows = (704, 768, 1024)
    shares = [streamed_share(Spec((each, 4096), (0, 1), (16, 16)), packs) for each in rows]
    assert shares == [0, 0.5, 1]


@pytest.mark.parametrize("cpu", [PERMUTING, OLDER, AMD_AVX2])
def test_other_cpus_stream_none_of_it(cpu):
    assert streamed_share(HALVED[0], True, cpu) == 0


def test_half_a_result_does_not_repay_a_relay():
    found = plan.nests(layout_of(Spec((768, 4221), (0, 1), (3, 21))), 4, False, STREAMING)
    assert {nest.block.kind for nest in found} == {Kind.RUN}


def test_half_a_result_does_not_repay_a_slow_permute():
    found = plan.nests(
        layout_of(Spec((64, 256, 256, 3), (1, 2, 3), (4, 4, 3))), 1, False, STREAMING
    )
    assert not any(nest.block.is_streamed for nest in found)


def test_the_streamed_half_keeps_its_stretches_of_lines():
    nest = plan.nests(layout_of(HALVED[2]), 4, True, STREAMING)[0]
    assert nest.block.is_streamed
    assert (nest.loops[0].size, nest.loops[0].write) == (4, 64)


@needs_native
@pytest.mark.parametrize("spec", HALVED)
def test_the_halves_equal_the_index_loop(spec, monkeypatch):
    assert all(0.4 < streamed_share(spec, packs) <= 0.5 for packs in (True, False))
    planned = {packs: plan.nests(layout_of(spec), 4, packs, STREAMING) for packs in (True, False)}
    assert_right_by(lambda _, __, packs, ___: planned[packs], spec, DTYPES[2], monkeypatch)
