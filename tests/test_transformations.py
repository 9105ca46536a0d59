"""Every transformation, under every strategy, against the index loop."""

import concurrent.futures
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized
from jax import lax
from jax.experimental import checkify, jet
from jax.experimental import pallas as pl
from jax.test_util import check_grads

import jaxpack
from tests import layouts
from tests.checks import assert_same_bits, primitives, python, stablehlo
from tests.oracle import iota

PADDING = np.float32(-3)


class Subject:
    """pack and unpack under one strategy, with operands and the oracle's answers."""

    def __init__(self, strategy):
        self.spec = spec = layouts.ragged_spec(strategy)
        self.tiling, self.strategy = jaxpack.Tiling(*spec.layout), strategy
        self.x, self.y = iota(spec.shape), iota(spec.packed_shape)
        self.packed, self.unpacked = spec.pack(self.x, PADDING), spec.unpack(self.y)

    def pack(self, x, value=PADDING):
        return self.tiling.pack(x, padding_value=value, strategy=self.strategy)

    def unpack(self, y):
        return self.tiling.unpack(y, self.spec.shape, strategy=self.strategy)

    def check(self, transform):
        """`transform(f)` must compute what `f` does."""
        assert_same_bits(transform(self.pack)(jnp.asarray(self.x)), self.packed)
        assert_same_bits(transform(self.unpack)(jnp.asarray(self.y)), self.unpacked)


def under(setting):
    def transform(f):
        def run(x):
            with setting():
                return jax.jit(f)(x)

        return run

    return transform


def in_while_loop(f):
    def run(x):
        return lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, f(x * c[0])), (0, f(x * 0)))[
            1
        ]

    return run


def in_pallas(f, **options):
    def run(x):
        def kernel(source, result):
            result[...] = f(source[...])

        return pl.pallas_call(kernel, jax.eval_shape(f, x), **options)(x)

    return run


SAME_VALUES = {
    "eager": lambda f: f,
    "jit": jax.jit,
    "nested_jit": lambda f: jax.jit(lambda x: jax.jit(f)(x + 0)),
    "remat": lambda f: jax.jit(jax.checkpoint(f)),
    "scan": lambda f: lambda x: lax.scan(lambda _, x: (None, f(x)), None, jnp.stack([-x, x]))[1][1],
    "while_loop": in_while_loop,
    "cond": lambda f: jax.jit(lambda x: lax.cond(x.sum() > 0, f, lambda x: f(-x), x)),
    "checkify": lambda f: lambda x: jax.jit(checkify.checkify(f, checkify.all_checks))(x)[1],
    "donation": lambda f: jax.jit(f, donate_argnums=0),
    "ahead_of_time": lambda f: lambda x: jax.jit(f).lower(x).compile()(x),
    "disable_jit": under(jax.disable_jit),
    "x64": under(lambda: jax.enable_x64(True)),
    "strict_promotion": under(lambda: jax.numpy_dtype_promotion("strict")),
    "debug_nans": under(lambda: jax.debug_nans(True)),
    "pallas_interpret": functools.partial(in_pallas, interpret=True),
    "optimize": jaxpack.optimize,
}


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize("strategy", layouts.STRATEGIES)
@pytest.mark.parametrize("name", SAME_VALUES)
def test_transformation_keeps_the_values(name, strategy):
    Subject(strategy).check(SAME_VALUES[name])


@parameterized.parameters(layouts.STRATEGIES)
class RulesTest(parameterized.TestCase):
    def test_eval_shape(self, strategy):
        s = Subject(strategy)
        assert jax.eval_shape(s.pack, s.x).shape == s.y.shape
        assert jax.eval_shape(s.unpack, s.y).shape == s.x.shape

    def test_nested_vmap_over_any_axes(self, strategy):
        s = Subject(strategy)
        scales = iota((2, 3))
        for f, operand, result in (
            (lambda x: s.pack(x, 0), s.x, s.spec.pack(s.x)),
            (s.unpack, s.y, s.unpacked),
        ):
            for outer, inner, out in ((0, 0, 0), (1, 2, 1), (-1, 1, -1)):
                batch = np.moveaxis(
                    np.moveaxis(np.multiply.outer(scales, operand), 1, inner + 1), 0, outer
                )
                actual = jax.vmap(jax.vmap(f, inner), outer, out)(batch)
                assert_same_bits(actual, np.moveaxis(np.multiply.outer(scales, result), 0, out))

    def test_vmap_over_the_padding_value(self, strategy):
        s, values = Subject(strategy), np.float32([5, 6])
        expected = np.stack([s.spec.pack(s.x, value) for value in values])
        assert_same_bits(jax.vmap(s.pack, (None, 0))(s.x, values), expected)
        assert_same_bits(jax.vmap(s.pack, (1, 0))(np.stack([s.x, s.x], 1), values), expected)

    def test_jvp(self, strategy):
        s = Subject(strategy)
        y, tangent = jax.jvp(s.pack, (s.x, PADDING), (2 * s.x, np.float32(9)))
        assert_same_bits(y, s.packed)
        assert_same_bits(tangent, s.spec.pack(2 * s.x, 9))
        assert_same_bits(jax.jvp(s.pack, (s.x,), (s.x,))[1], s.spec.pack(s.x, 0))
        assert_same_bits(jax.jvp(s.unpack, (s.y,), (-s.y,))[1], -s.unpacked)

    def test_vjp_and_linear_transpose(self, strategy):
        s = Subject(strategy)
        for transpose in (lambda *args: jax.vjp(*args)[1], jax.linear_transpose):
            x_bar, value_bar = transpose(s.pack, s.x, PADDING)(s.y)
            assert_same_bits(x_bar, s.unpacked)
            assert value_bar == s.y.sum() - s.unpacked.sum()
            assert_same_bits(transpose(s.unpack, s.y)(s.x)[0], s.spec.pack(s.x, 0))

    def test_second_order_gradients(self, strategy):
        s = Subject(strategy)
        with jax.enable_x64(True):
            f = jax.jit(lambda x, v: s.unpack(jnp.sin(s.pack(x, v) + s.pack(x, v).mean())))
            check_grads(f, (s.x.astype(np.float64) / 9, np.float64(0.5)), order=2)

    def test_hessian(self, strategy):
        s = Subject(strategy)
        hessian = jax.jit(jax.hessian(lambda x: jnp.sum(s.pack(x) ** 2 * s.y) / 2))(s.x)
        np.testing.assert_array_equal(hessian.reshape(s.x.size, -1), np.diag(s.unpacked.ravel()))

    def test_gradient_through_remat_and_scan(self, strategy):
        s = Subject(strategy)
        step = jax.checkpoint(lambda x, _: (s.unpack(s.pack(x) * s.y), None))
        gradient = jax.grad(lambda x: lax.scan(step, x, length=2)[0].sum())(s.x)
        assert_same_bits(gradient, s.unpacked**2)

    def test_custom_vjp(self, strategy):
        s = Subject(strategy)
        f = jax.custom_vjp(lambda x: s.pack(x))
        f.defvjp(lambda x: (s.pack(x), None), lambda _, ct: (2 * s.unpack(ct),))
        assert_same_bits(jax.vjp(f, s.x)[1](s.y)[0], 2 * s.unpacked)

    def test_jet(self, strategy):
        s = Subject(strategy)
        y, terms = jet.jet(s.pack, (s.x,), ([2 * s.x, 3 * s.x],))
        assert_same_bits(y, s.packed)
        assert_same_bits(np.stack(terms), np.stack([s.spec.pack(k * s.x, 0) for k in (2, 3)]))
        assert_same_bits(jet.jet(s.unpack, (s.y,), ([-s.y],))[1][0], -s.unpacked)

    def test_strict_promotion_in_derivatives_and_batches(self, strategy):
        s = Subject(strategy)
        with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
            gradient = jax.vmap(jax.grad(lambda v: s.pack(s.x.astype(jnp.bfloat16), v).sum()))
            assert gradient(jnp.ones(2)).tolist() == [s.y.size - s.x.size] * 2

    def test_debug_nans_catches_nan_padding(self, strategy):
        s = Subject(strategy)
        with jax.debug_nans(True), pytest.raises(FloatingPointError):
            s.pack(s.x, np.nan)

    def test_calls_from_several_threads(self, strategy):
        s = Subject(strategy)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda k: s.pack(jnp.asarray(s.x * k), 0), range(32)))
        for k, y in enumerate(results):
            assert_same_bits(y, s.spec.pack(s.x * k, 0))

    def test_pallas_kernels_lower_for_tpu(self, strategy):
        tiling = (
            jaxpack.Tiling(0, 8) if strategy != "update_slice" else jaxpack.Tiling((0, 1), (8, 128))
        )

        def round_trip(x):
            y = tiling.pack(x, strategy=strategy)
            return tiling.unpack(y + 1, x.shape, strategy=strategy)

        x = jnp.ones((32, 128))
        assert "tpu_custom_call" in stablehlo(in_pallas(round_trip), x, platform="tpu")
        assert "pack" in primitives(round_trip, x)  # Outside a kernel it is the primitive again.


CACHED_PROGRAM = """
import sys, jax, numpy as np, jaxpack
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
def packs(x):
    return [jaxpack.pack(x, 1, 2, padding_value=0, strategy=s) for s in sys.argv[2:]]
print([y.tolist() for y in jax.jit(packs)(np.array([[1, 2, 3]]))])
print("/jax/compilation_cache/cache_hits" in events)
"""


def test_persistent_cache_serves_a_fresh_process(tmp_path):
    values = str([[[[1, 2], [3, 0]]]] * len(layouts.STRATEGIES))
    for is_hit in ("False", "True"):
        assert python(CACHED_PROGRAM, tmp_path, *layouts.STRATEGIES).splitlines() == [
            values,
            is_hit,
        ]


@layouts.needs_native
def test_serialised_executable_runs_in_a_fresh_process(tmp_path):
    imports = "import sys, pickle, jax, numpy as np, jaxpack, jax.experimental.serialize_executable as s\n"
    x = "np.int32([[1, 2], [3, 4]])"
    lowered = f"jax.jit(lambda x: jaxpack.pack(x, 0, 2, strategy='native')).lower({x})"
    path = tmp_path / "executable"
    python(
        f"{imports}open(sys.argv[1], 'wb').write(pickle.dumps(s.serialize({lowered}.compile())))",
        path,
    )
    load = "s.deserialize_and_load(*pickle.load(open(sys.argv[1], 'rb')))"
    assert python(f"{imports}print({load}({x}).tolist())", path) == "[[[1, 3], [2, 4]]]\n"


def test_import_starts_no_backend():
    # JAX refuses this setting once a backend has started.
    code = "import jax, jaxpack; jaxpack.native_available(); jax.config.update('jax_num_cpu_devices', 3); print(jax.device_count())"
    assert python(code) == "3\n"
