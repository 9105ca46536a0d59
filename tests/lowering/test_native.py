import contextlib
import ctypes
import mmap
import pathlib
import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from jaxpack.lowering import native, plan
from jaxpack.lowering.cpu import ZEN_4
from tests.checks import assert_same_bits, native_calls, python
from tests.layouts import needs_native
from tests.lowering.kernel_cases import PLAIN, cases, layout_of, operands, without_zips
from tests.oracle import Spec

pytestmark = needs_native


@pytest.mark.parametrize("planning", [contextlib.nullcontext, without_zips])
def test_every_simd_level_equals_the_index_loop(planning):
    jax.clear_caches()
    with jax.enable_x64(True), planning():
        for spec, dtype in cases(0, 60):
            x, value, y = operands(spec, dtype)
            tiling = jaxpack.Tiling(*spec.layout)
            for level in native.simd_levels():
                with native.forced_simd_level(level):
                    assert native.simd_level() == level
                    assert_same_bits(tiling.pack(x, padding_value=value, strategy="native"), y)
                    assert_same_bits(tiling.unpack(y, spec.shape, strategy="native"), x)


def test_an_array_that_outgrows_the_caches_equals_the_index_loop(monkeypatch):
    streaming = native.cpu()._replace(amd_family=ZEN_4)
    monkeypatch.setattr(native, "cpu", lambda: streaming)
    spec = Spec((2001, 3400), (0, 1), (20, 1))
    x, value, y = operands(spec, np.dtype("u4"))
    assert any(nest.legs for nest in plan.nests(layout_of(spec), 4, True, streaming))
    assert_same_bits(jaxpack.pack(x, *spec.layout, padding_value=value, strategy="native"), y)
    assert_same_bits(jaxpack.unpack(y, *spec.layout, shape=x.shape, strategy="native"), x)


def test_permutes_are_planned_only_for_instruction_sets_that_have_them():
    for level in native.simd_levels():
        with native.forced_simd_level(level):
            assert native.cpu().narrowest_permute == {"avx512": 2, "avx512vbmi": 1}.get(level, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_the_amd_family_is_the_one_that_linux_reports():
    info = pathlib.Path("/proc/cpuinfo").read_text()
    family = re.search(r"AuthenticAMD\s+cpu family\s*: (\d+)", info)
    assert native.cpu().amd_family == (int(family[1]) if family else 0)


def test_high_rank():
    spec = Spec((3,) * 7 + (1,) * 20, tuple(range(7)), (2,) * 7, tuple(range(26, -1, -1)))
    x, value, y = operands(spec, np.dtype("u2"))
    assert_same_bits(jaxpack.pack(x, *spec.layout, padding_value=value, strategy="native"), y)


@pytest.mark.parametrize(
    ("operand", "result", "message"),
    [
        (np.zeros(63, np.int32), np.zeros(64, np.int32), "reads past the operand"),
        (np.zeros(64, np.int32), np.zeros(65, np.int32), "does not cover the result"),
        (np.zeros(64, np.int32), np.zeros(32, np.int32), "result|writes too much"),
        (np.zeros(256, jnp.int4), np.zeros(256, jnp.int4), "whole bytes"),
    ],
)
def test_a_plan_for_other_buffers_is_refused(operand, result, message):
    plans = plan.call_attributes(layout_of(Spec((8, 8), (0,), (4,))), 4, True, PLAIN)
    native_calls(lambda x: jaxpack.pack(x, 0, 1, strategy="native"), np.ones(1))  # Registers it.
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=message):
        jax.ffi.ffi_call(native.TARGET, result)(operand, **plans).block_until_ready()


FRESH_OR_REUSED = """
import jax, numpy as np, jaxpack
from jaxpack.lowering import native, plan
from jaxpack._steps import TileStep, fit
x = jax.numpy.ones(2**26, np.uint8)
jaxpack.pack(x[:8], 0, 2, strategy="native")  # Registers it.
layout = fit(TileStep.parse(0, 2, None), x.shape)
plans = plan.call_attributes(layout, 1, True, native.cpu())
copy = plans["plan"]
def is_refused(plan, fresh_plan, **aliases):
    call = jax.ffi.ffi_call(native.TARGET, x, **aliases)
    try:
        call(x, **plans | {"plan": plan, "fresh_plan": fresh_plan}).block_until_ready()
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        return "unknown format" in str(error)
    return False
bad, reused = np.zeros(4, np.int64), {"input_output_aliases": {0: 0}}
print(is_refused(copy, bad), is_refused(bad, copy), is_refused(copy, bad[:0]))
print(is_refused(bad, copy, **reused))
"""


def reports_untouched_pages():
    """Some sandboxes call every page resident."""
    page, state = mmap.mmap(-1, 1), ctypes.c_ubyte(1)
    ctypes.CDLL(None).mincore(ctypes.byref(ctypes.c_char.from_buffer(page)), 1, ctypes.byref(state))
    return not state.value & 1


@pytest.mark.skipif(
    sys.platform != "linux" or not reports_untouched_pages(), reason="the system does not tell"
)
def test_only_a_result_in_untouched_pages_gets_the_fresh_plan():
    assert python(FRESH_OR_REUSED) == "True False False\nTrue\n"


MANY_PACKS = """
import concurrent.futures, os, sys
if sys.argv[1] == "one" and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, numpy as np, jaxpack
x = np.arange(512 * 512, dtype=np.int32).reshape(512, 512)
packs = jax.jit(lambda xs: [jaxpack.pack(x, 0, 16, strategy="native") for x in xs])
xs = [jax.numpy.asarray(x + i) for i in range(24)]
expected = x.reshape(32, 16, 512).transpose(0, 2, 1)
def is_right(_):
    return all(np.array_equal(y, expected + i) for i, y in enumerate(packs(xs)))
with concurrent.futures.ThreadPoolExecutor(6) as pool:
    print(sum(pool.map(is_right, range(18))))
"""


@pytest.mark.parametrize("cores", ["one", "all"])
def test_many_packs_at_once_finish_with_the_same_results(cores):
    assert python(MANY_PACKS, cores) == "18\n"


def test_more_than_two_to_the_31_elements(request):
    if not request.config.getoption("--huge"):
        pytest.skip("needs --huge")
    rows, columns = 2**16 + 3, 2**15 + 5
    x = np.add.outer(np.arange(rows).astype(np.uint8) * 7, np.arange(columns).astype(np.uint8))
    y = jaxpack.pack(x, (0, 1), (16, 4), padding_value=9, strategy="native")
    for row in (0, rows // 32, len(y) - 1):
        part = x[16 * row :][:16]
        assert_same_bits(
            np.asarray(y)[row], Spec(part.shape, (0, 1), (16, 4)).pack_at_once(part, 9)[0]
        )
    back = np.asarray(jaxpack.unpack(y, (0, 1), (16, 4), shape=x.shape, strategy="native"))
    assert all(np.array_equal(back[row:][:4096], x[row:][:4096]) for row in range(0, rows, 4096))
