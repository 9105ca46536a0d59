"""Streaming plans that the handler may take in place of the usual ones."""

import concurrent.futures
import re
from unittest import mock

import jax
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import native, plan
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.hints import Hint
from tests.checks import assert_same_bits
from tests.layouts import needs_native
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    OLDER,
    PERMUTING,
    PLAIN,
    STREAMING,
    layout_of,
    operands,
)
from tests.oracle import Spec


def plans(rows, tiles, cpu=AMD_AVX2, packs=True):
    """For rows of 16 KB."""
    return plan.call_attributes(layout_of(Spec((rows, 4096), (0, 1), tiles)), 4, packs, cpu)


def first_block(words):
    return Kind(words[4]), Hint.STREAMS in Hint(int(words[8]))


@pytest.mark.parametrize("packs", [True, False])
def test_zen_3_has_a_rival_from_half_its_cache_until_the_plan_streams_itself(packs):
    found = {rows: plans(rows, (16, 16), packs=packs) for rows in (496, 512, 1328, 1344)}
    assert [rows for rows, each in found.items() if "rival_plan" in each] == [512, 1328]
    assert first_block(found[512]["plan"]) == (Kind.RUN, False)
    assert first_block(found[512]["rival_plan"])[0] is Kind.STREAM


@pytest.mark.parametrize("cpu", [PLAIN, PERMUTING, OLDER, STREAMING])
def test_other_cpus_have_no_rival(cpu):
    assert "rival_plan" not in plans(640, (16, 16), cpu)


def test_the_rival_of_a_zip_streams_it_without_a_relay():
    found = plans(640, (4, 1))
    assert first_block(found["plan"]) == (Kind.ZIP, False)
    assert first_block(found["rival_plan"]) == (Kind.ZIP, True)


@pytest.mark.parametrize("rows", [640, 4096])
def test_only_a_rival_relays_short_runs(rows):
    found = plan.call_attributes(layout_of(Spec((rows, 4200), (0, 1), (16, 6))), 4, True, AMD_AVX2)
    assert first_block(found["plan"])[0] is Kind.RUN
    assert first_block(found["rival_plan"])[0] is Kind.RELAY


def test_a_layout_that_cannot_stream_has_no_rival():
    layout = layout_of(Spec((1939 * 2, 1355), (1, 0), (7, 7), (1, 0)))
    assert "rival_plan" not in plan.call_attributes(layout, 2, True, AMD_AVX2)


def call_by(attributes, result):
    jaxpack.pack(np.zeros(8), 0, 2, strategy="native")  # Registers the kernel.
    return jax.jit(lambda *xs: jax.ffi.ffi_call(native.TARGET, result)(*xs, **attributes))


@needs_native
@pytest.mark.parametrize("tiles", [(16, 16), (4, 1), (16, 6)])
def test_a_rival_writes_the_same_bytes(tiles):
    spec = Spec((515, 4096), (0, 1), tiles)
    x, value, y = operands(spec, np.dtype("u4"))
    for packs, given, result in ((True, (x, value), y), (False, (y,), x)):
        found = plan.call_attributes(layout_of(spec), 4, packs, AMD_AVX2)
        alone = found | {"plan": found["rival_plan"], "rival_plan": found["plan"][:0]}
        assert_same_bits(call_by(alone, result)(*given), result)


@needs_native
def test_a_call_that_was_compiled_with_no_rival_among_its_attributes_runs():
    spec = Spec((8, 8), (0,), (4,))
    x, _, y = operands(spec, np.dtype("u4"))
    found = plan.call_attributes(layout_of(spec), 4, True, PLAIN)
    assert_same_bits(call_by(found | {"fresh_plan": found["plan"][:0]}, y)(x), y)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="unknown format"):
        call_by({}, y)(x).block_until_ready()


def racing(handicap):
    """Runs a copy whose rival transposes, and says whether the rival ran."""
    x = np.arange(64, dtype=np.int32).reshape(8, 8)
    usual, rival = (
        plan.call_attributes(layout_of(Spec(x.shape, (), (), order)), 4, True, PLAIN)
        for order in ((0, 1), (1, 0))
    )
    call = call_by(usual | {"rival_plan": rival["plan"], "handicap": np.float64(handicap)}, x)
    return lambda *_: {x.tobytes(): False, x.T.tobytes(): True}[np.asarray(call(x)).tobytes()]


@needs_native
def test_each_op_runs_the_plan_that_wins_its_own_race():
    # These handicaps settle the races, whatever the times are.
    winning, losing = racing(0), racing(1e30)
    wins, losses = np.transpose([(winning(), losing()) for _ in range(1000)])
    assert 0.75 < wins.mean() < 1
    assert 0 < losses.mean() < 0.05


@needs_native
def test_threads_share_a_race():
    winning = racing(0)
    winning()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert np.mean(list(pool.map(winning, range(1000)))) > 0.75


@needs_native
def test_a_call_with_one_plan_has_no_other_attribute_for_the_handler_to_look_up():
    lowered = jax.jit(lambda x: jaxpack.pack(x, 0, 4, strategy="native")).lower(np.zeros((8, 8)))
    assert re.findall(r"(\w*plan|handicap) =", lowered.as_text()) == ["plan"]


@needs_native
@mock.patch.object(native, "cpu", lambda: AMD_AVX2)
def test_a_call_with_a_rival_carries_it():
    x = jax.ShapeDtypeStruct((640, 4096), np.float32)
    lowered = jax.jit(lambda x: jaxpack.pack(x, (0, 1), (16, 16))).lower(x)
    assert {"rival_plan", "handicap"} < set(re.findall(r"(\w+) =", lowered.as_text()))
