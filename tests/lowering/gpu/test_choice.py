"""What is lowered for CUDA. None of it needs a GPU."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compute_on import compute_on
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxpack
from jaxpack import _compat
from jaxpack._explain import explanation
from jaxpack.lowering.gpu import choice
from tests.checks import pallas_calls, stablehlo

pytestmark = pytest.mark.skipif(not _compat.has_mosaic_gpu(), reason="needs newer JAX")

SHAPE = (4096, 4101)
TILING = jaxpack.Tiling((0, 1), (16, 4))
X, Y = (jax.ShapeDtypeStruct(shape, np.int8) for shape in (SHAPE, TILING.packed_shape(SHAPE)))
pack = functools.partial(TILING.pack, padding_value=1)
unpack = functools.partial(TILING.unpack, shape=SHAPE)


@pytest.fixture(autouse=True)
def on_hopper(monkeypatch):
    monkeypatch.setattr(choice, "is_hopper", lambda: True)
    jax.clear_caches()


@pytest.mark.parametrize("dtype", ["int8", "float8_e5m2", "bfloat16", "float32", "float64"])
def test_a_large_op_that_stands_alone_gets_the_kernel(dtype):
    with jax.enable_x64(True):
        assert pallas_calls(pack, X.update(dtype=jnp.dtype(dtype))) == 1
        assert pallas_calls(unpack, Y.update(dtype=jnp.dtype(dtype))) == 1


@pytest.mark.parametrize(
    ("function", "operand"),
    [
        (pack, X.update(shape=(64, 101))),
        (pack, X.update(dtype=np.dtype(bool))),
        (pack, X.update(dtype=np.dtype(np.complex64))),
        (pack, X.update(dtype=jnp.dtype(jnp.int4))),
        (lambda x: jaxpack.pack(x, 1, 3), X),
        (lambda x: pack(x, strategy="portable"), X),
        (lambda x: pack(x + 1), X),
        (lambda x: pack(x) + 1, X),
        (lambda x: unpack(pack(x)), X),
        (lambda y: unpack(y).sum(0), Y),
        (lambda y: unpack(y) @ jnp.ones(SHAPE[1], np.int8), Y),
        (lambda x: jax.lax.optimization_barrier(pack(x)), X),
        (lambda x: jax.lax.map(pack, x), X.update(shape=(2, *SHAPE))),
    ],
)
def test_xla_keeps_what_is_small_or_fusible_or_has_no_plain_bytes(function, operand):
    assert not pallas_calls(function, operand)


@pytest.mark.parametrize(
    ("layout", "calls"),
    [
        (((0, 1), (2, 40_009)), 0),
        (((1, 0), (257, 263), (1, 0)), 0),
        (((1, 0), (61, 67), (1, 0)), 1),
    ],
)
def test_xla_keeps_prime_tiles_that_are_too_large_for_a_section(layout, calls):
    x = X.update(shape=(601, 90_001))
    assert pallas_calls(lambda x: jaxpack.pack(x, *layout, padding_value=0), x) == calls


@pytest.mark.parametrize(("dtype", "calls"), [(np.int8, 1), (np.float32, 0)])
def test_xla_keeps_plain_pads_of_words(dtype, calls):
    x = X.update(dtype=np.dtype(dtype))
    assert pallas_calls(lambda x: jaxpack.pack(x, 1, 16, padding_value=0), x) == calls


def _custom_call(x):
    return jax.ffi.ffi_call("elsewhere", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)


def test_it_serves_custom_calls_in_loops_too():
    def between(x):
        return _custom_call(pack(_custom_call(x)))

    assert pallas_calls(lambda x: _custom_call(pack(x)), X) == 1
    assert pallas_calls(lambda x: jax.lax.map(between, x), X.update(shape=(2, *SHAPE))) == 1


def test_other_gpus_and_exports_do_not_get_it(monkeypatch):
    assert "custom_call" not in stablehlo(pack, X, platform="rocm")
    assert (
        "custom_call" not in jax.export.export(jax.jit(pack), platforms=["cuda"])(X).mlir_module()
    )
    monkeypatch.setattr(choice, "is_hopper", lambda: False)
    jax.clear_caches()
    assert not pallas_calls(pack, X)


def test_work_offloaded_to_the_host_does_not_get_it():
    spaces = jax.memory.Space.Device
    assert not pallas_calls(
        compute_on(pack, compute_type="device_host", out_memory_spaces=spaces), X
    )


@pytest.mark.parametrize(("kind", "calls"), [(AxisType.Explicit, 1), (AxisType.Auto, 0)])
def test_it_runs_on_shards_only_if_the_types_say_what_they_hold(kind, calls):
    mesh = jax.make_mesh((4,), ("rows",), axis_types=(kind,), devices=jax.devices("cpu"))
    with jax.set_mesh(mesh):
        text = stablehlo(pack, X.update(sharding=NamedSharding(mesh, P("rows"))), platform="cuda")
    assert text.count("@mosaic_gpu") == calls
    assert (f"tensor<{X.size // 4}xui8>" in text) == bool(calls)


def _interpreting_kernels():
    from jax.experimental.pallas import mosaic_gpu

    return mosaic_gpu.force_gpu_interpret_mode()


@pytest.mark.parametrize(
    "setting",
    [
        contextlib.nullcontext,
        jax.ensure_compile_time_eval,
        jax.checking_leaks,
        lambda: jax.numpy_dtype_promotion("strict"),
        _interpreting_kernels,
    ],
)
def test_it_lowers_under_settings_that_are_meant_for_other_code(setting):
    traced = jax.jit(pack).trace(X)
    with setting():
        assert "@mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_explain_names_it(monkeypatch):
    monkeypatch.setattr(explanation, "_default_platform", lambda: "cuda")
    assert "Pallas kernel" in str(TILING.explain(SHAPE))


def test_the_barrier_is_one_that_llvm_may_not_copy_into_branches():
    text = stablehlo(pack, X, platform="cuda")
    assert "barrier" in text
    assert "bar.sync" not in text  # That is Mosaic's own, which can hang a warp with idle threads.
