import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import native, plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.cpu import ZEN_4, Cpu
from jaxpack.lowering.hints import Hint
from tests.checks import assert_same_bits
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    PERMUTING,
    PLAIN,
    STREAMING,
    encoded_plan,
    interior,
    layout_of,
    operands,
    small_arrays_stream,
)
from tests.oracle import Spec

VNNI = Spec((4096, 4096), (1, 0), (16, 2), (1, 0))
PANELS = Spec((4096, 4096), (0, 1), (8, 1))


@pytest.mark.parametrize(
    ("spec", "packs", "cpu", "streams"),
    [
        (VNNI, True, STREAMING, True),
        (VNNI, False, Cpu(1, ZEN_4), True),
        (VNNI, True, PERMUTING, False),
        (Spec((1024, 4096), (1, 0), (16, 2), (1, 0)), True, STREAMING, False),  # It fits the L3.
        (Spec((4098, 4096), (0, 1), (6, 1)), True, STREAMING, True),
        (Spec((4096, 4100), (0, 1), (8, 1)), False, STREAMING, False),  # Rows start inside lines.
        (PANELS, False, STREAMING, True),
        (PANELS, False, Cpu(1, ZEN_4), True),  # Eight rows in one cache set are no harm.
    ],
)
def test_a_large_permute_on_amd_streams_aligned_lines_without_a_relay(spec, packs, cpu, streams):
    block = interior(spec, 2, packs, cpu).block
    assert (block.kind is Kind.PERMUTE and block.streams) == streams
    assert (Hint.STREAMS in Hint(int(encoded_plan(layout_of(spec), 2, packs, cpu)[8]))) == streams


@pytest.mark.parametrize("packs", [True, False])
def test_runs_of_48_bytes_stream_four_at_a_time_as_three_lines(packs):
    spec = Spec((2560, 3072), (1, 0), (12, 1), (1, 0))
    block = interior(spec, 4, packs, STREAMING).block
    assert (block.kind, block.streams) == (Kind.PERMUTE, True)
    assert (len(block.rows), block.tail, block.pieces) == (4, 48, (0, 64, 128))


def test_a_permute_into_lines_needs_panels_that_start_on_one():
    assert interior(Spec((2561, 3072), (1, 0), (12, 1), (1, 0)), 4, True, STREAMING).legs


def test_a_slow_permute_into_lines_leaves_the_streaming_to_a_relay():
    nest = interior(Spec((5120, 1536), (0, 1), (14, 1)), 4, True, STREAMING)
    assert nest.legs[-1].block.kind is Kind.STREAM


def test_a_large_network_streams_as_a_zip():
    block = interior(Spec((2048, 4096), (0, 1), (16, 1)), 4, True, STREAMING).block
    assert (block.kind, block.streams) == (Kind.ZIP, True)


@needs_native
@pytest.mark.parametrize(
    ("spec", "dtype"),
    [
        (Spec((96, 256), (0,), (2,)), "u1"),
        (Spec((96, 256), (0,), (4,)), "u2"),
        (Spec((99, 256), (0,), (6,)), "u4"),
        (Spec((96, 256), (0,), (16,)), "u1"),
        (Spec((96, 192), (1, 0), (12, 1), (1, 0)), "u4"),  # Runs become whole lines.
        (Spec((4096, 3), (1,), (4,)), "u1"),  # The padding is streamed too.
    ],
)
def test_streamed_permutes_equal_the_index_loop(spec, dtype, monkeypatch):
    monkeypatch.setattr(native, "cpu", lambda: STREAMING)
    jax.clear_caches()
    x, value, y = operands(spec, np.dtype(dtype))
    tiling = jaxpack.Tiling(*spec.layout)
    with small_arrays_stream():
        block = interior(spec, x.itemsize, True, STREAMING).block
        assert (block.kind, block.streams) == (Kind.PERMUTE, True)
        for level in native.simd_levels():
            with native.forced_simd_level(level):
                assert_same_bits(tiling.pack(x, padding_value=value, strategy="native"), y)
                assert_same_bits(tiling.unpack(y, spec.shape, strategy="native"), x)
    jax.clear_caches()


@needs_native
@pytest.mark.parametrize(
    ("spec", "cpu", "kind"),
    [
        (Spec((64, 272), (0,), (2,)), PERMUTING, Kind.PERMUTE),
        (Spec((64, 16, 7, 14), (2,), (7,)), PERMUTING, Kind.PERMUTE),
        (Spec((8, 1040), (0,), (2,)), PLAIN, Kind.UNZIP),
    ],
)
def test_a_block_that_is_told_to_stream_parts_of_lines_stores_them_as_usual(spec, cpu, kind):
    x, _, y = operands(spec, np.dtype("u1"))
    jaxpack.pack(x, *spec.layout, strategy="native")  # Registers the kernel.
    plans = plan.call_attributes(layout_of(spec), 1, False, cpu)
    assert plans["plan"][4] == kind
    plans["plan"][8] |= Hint.STREAMS
    assert_same_bits(jax.ffi.ffi_call(native.TARGET, x)(y, **plans), x)
