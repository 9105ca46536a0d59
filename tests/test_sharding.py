import concurrent.futures
import functools
import socket

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import jaxpack
from tests.checks import assert_same_bits, python
from tests.meshes import (
    AUTO,
    EXPLICIT,
    assert_sharded,
    collectives,
    compiled,
    mesh_of,
    needs_kernel,
    put,
)
from tests.oracle import Spec, iota

TILING = jaxpack.Tiling((0, 1), (8, 8))


@pytest.mark.parametrize("strategy", ["auto", "portable", "transpose"])
@pytest.mark.parametrize("axis_type", [AUTO, EXPLICIT])
@pytest.mark.parametrize(
    ("spec", "source", "packed"),
    [
        (Spec((64, 16), (0, 1), (8, 8)), ("x",), ("x",)),
        (Spec((64, 13), (0, 1), (8, 8), (1, 0)), ("x",), (None, "x")),
        (Spec((3, 8, 13), (2,), (4,)), (None, "x"), (None, "x")),
        (Spec((3, 8, 12), (0,), (2,)), (None, "x"), (None, "x")),
    ],
)
def test_whole_tiles_need_no_collective(spec, source, packed, axis_type, strategy):
    mesh, tiling = mesh_of(axis_type), jaxpack.Tiling(*spec.layout)
    pack = functools.partial(tiling.pack, padding_value=-1, strategy=strategy)
    unpack = functools.partial(tiling.unpack, shape=spec.shape, strategy=strategy)
    x = put(iota(spec.shape), mesh, *source)
    y = pack(x)
    assert_same_bits(y, spec.pack(x, -1))
    assert_sharded(y, mesh, *packed)
    assert_sharded(y, mesh, *tiling.packed_spec(P(*source)))
    assert_same_bits(unpack(y), x)
    assert_sharded(unpack(y), mesh, *source)
    with jax.set_mesh(mesh):
        for f, operand, result in ((pack, x, y), (unpack, y, x)):
            assert not collectives(f, operand)
            assert not collectives(lambda a, ct, f=f: jax.vjp(f, a)[1](ct), operand, result)


def test_explicit_types_follow_the_outer_dimensions():
    x = put(iota((64, 16)), mesh_of(EXPLICIT), "x")
    assert str(jax.typeof(TILING.pack(x))) == "float32[8@x,2,8,8]"


@pytest.mark.parametrize("strategy", ["auto", pytest.param("native", marks=needs_kernel)])
def test_padding_value_is_differentiated_and_batched_on_an_explicit_mesh(strategy):
    mesh, spec = mesh_of(EXPLICIT), Spec((64, 13), (0, 1), (8, 8))
    with jax.set_mesh(mesh):
        x = put(iota(spec.shape), mesh, "x")
        pack = lambda x, v: TILING.pack(x, padding_value=v, strategy=strategy)
        assert jax.jit(jax.grad(lambda v: pack(x, v).sum()))(0.0) == 64 * 3
        assert_same_bits(jax.vmap(pack, (None, 0))(x, jnp.arange(2.0))[1], spec.pack(x, 1))
        batch = put(np.stack([x] * 4), mesh, "x")
        values = put(np.arange(4, dtype=np.float32), mesh, "x")
        assert_same_bits(np.asarray(jax.vmap(pack)(batch, values))[3], spec.pack(x, 3))


def test_straddling_tiles_are_an_error_on_an_explicit_mesh():
    mesh = mesh_of(EXPLICIT)
    message = (
        r"axis 0 of size 16 is sharded over 'x' into shards of size 4, which tile 8 straddles\. Use"
    )
    with pytest.raises(ValueError, match=message):
        TILING.pack(put(iota((16, 16)), mesh, "x"))
    with pytest.raises(ValueError, match="shards of size 15, which tile 8 straddles"):
        TILING.unpack(put(iota((8, 2, 8, 8)), mesh, "x"), (60, 16))
    with pytest.raises(ValueError, match="axis 2 of the packed array is a tile dimension"):
        TILING.unpack(put(iota((8, 2, 8, 8)), mesh, None, None, "x"), (64, 16))
    with pytest.raises(ValueError, match="merges it behind another axis"):
        jaxpack.from_pattern("a b -> (a b)").pack(put(iota((2, 8)), mesh, None, "x"))


@pytest.mark.parametrize("rows", [16, 60])
def test_straddling_tiles_are_right_on_an_automatic_mesh(rows):
    x = put(iota((rows, 16)), mesh_of(AUTO), "x")
    y = TILING.pack(x, padding_value=0)
    assert_same_bits(y, Spec(x.shape, (0, 1), (8, 8)).pack(x))
    assert_same_bits(TILING.unpack(y, x.shape), x)


@pytest.mark.parametrize("axis_types", [(EXPLICIT,), (EXPLICIT, AUTO)])
def test_unreduced_arrays_take_zero_padding_only(axis_types):
    mesh, spec = mesh_of(*axis_types), Spec((5, 5), (0, 1), (8, 8))
    a, b = put(iota((5, 8)), mesh, None, "x"), put(iota((8, 5)), mesh, "x")

    def run(a, b, value):
        product = jnp.dot(a, b, out_sharding=P(None, None, unreduced={"x"}))
        return jax.sharding.reshard(TILING.pack(product, padding_value=value), P())

    with jax.set_mesh(mesh):
        if AUTO in axis_types and jax.__version_info__ < (0, 12, 1):
            with pytest.raises(ValueError, match="unreduced on a mesh with automatic axes"):
                jax.jit(functools.partial(run, value=0))(a, b)
            return
        y = jax.jit(functools.partial(run, value=0))(a, b)
        assert_same_bits(y, spec.pack(iota((5, 8)) @ iota((8, 5))))
        with pytest.raises(ValueError, match="would be summed too"):
            jax.jit(functools.partial(run, value=1))(a, b)


@pytest.mark.parametrize(
    "axis_types", [(AUTO,), (EXPLICIT,), (AUTO, AUTO), (EXPLICIT, EXPLICIT), (EXPLICIT, AUTO)]
)
def test_shard_map_full_and_partial(axis_types):
    mesh, spec = mesh_of(*axis_types), Spec((64, 13), (0, 1), (8, 8))
    x = put(iota(spec.shape), mesh, "x")

    @jax.jit
    def run(x, value):
        body = lambda x, v: TILING.pack(x, padding_value=v)
        return jax.shard_map(
            body, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"), axis_names={"x"}
        )(x, value)

    with jax.set_mesh(mesh):
        assert_same_bits(run(x, 2.0), spec.pack(x, 2))
        assert not collectives(run, x, 2.0)
        x_bar, value_bar = jax.grad(lambda x, v: (run(x, v) ** 2).sum(), (0, 1))(x, 2.0)
    assert_same_bits(x_bar, 2 * x)
    assert value_bar == 4 * 64 * 3


def test_padding_value_may_vary_where_the_array_does_not():
    def body(x):
        return jaxpack.pack(x, 0, 2, padding_value=jax.lax.axis_index("x"))

    y = jax.jit(jax.shard_map(body, mesh=mesh_of(AUTO), in_specs=P(), out_specs=P("x")))(
        np.int32([9])
    )
    assert y.tolist() == [[9, 0], [9, 1], [9, 2], [9, 3]]


@needs_kernel
class TestNativeKernel:
    spec = Spec((2048, 509), (0, 1), (8, 8))
    pack = staticmethod(functools.partial(TILING.pack, padding_value=-1))

    def check(self, function, mesh, *source):
        x = put(iota(self.spec.shape), mesh, *source)
        assert "jaxpack_copy" in compiled(function, x)
        assert not collectives(function, x)
        assert_same_bits(jax.jit(function)(x), self.spec.pack_at_once(np.asarray(x), -1))

    def test_runs_on_each_shard_under_shard_map(self):
        mesh = mesh_of(AUTO)
        self.check(
            jax.shard_map(self.pack, mesh=mesh, in_specs=P("x"), out_specs=P("x")), mesh, "x"
        )

    def test_runs_on_each_shard_of_an_explicit_mesh(self):
        self.check(self.pack, mesh_of(EXPLICIT), "x")
        self.check(self.pack, mesh_of(EXPLICIT, EXPLICIT), ("y", "x"))

    def test_runs_under_partial_shard_map_of_an_explicit_mesh(self):
        mesh = mesh_of(EXPLICIT, EXPLICIT)
        mapped = jax.shard_map(
            self.pack, mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"}
        )
        self.check(mapped, mesh, "x")

    def test_never_gathers_on_an_automatic_mesh(self):
        x = put(iota(self.spec.shape), mesh_of(AUTO), "x")
        assert "jaxpack_copy" not in compiled(self.pack, x)
        with pytest.raises(ValueError, match="it would gather a sharded array"):
            self.pack(x, strategy="native")


TWO_PROCESSES = """
import sys, jax, numpy as np, jaxpack
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
from jax.experimental.multihost_utils import process_allgather
mesh = jax.make_mesh((4,), ("x",))
whole = np.arange(1, 41, dtype=np.float32).reshape(8, 5)
x = jax.make_array_from_callback(whole.shape, jax.NamedSharding(mesh, jax.P("x")), whole.__getitem__)
tiling = jaxpack.Tiling((0, 1), (2, 3))
with jax.set_mesh(mesh):
    y = tiling.pack(x, padding_value=0)
    gradient = jax.jit(jax.grad(lambda x: (tiling.pack(x, padding_value=0) ** 2).sum()))(x)
    results = y, gradient, tiling.unpack(y, x.shape)
print(y.is_fully_addressable, [process_allgather(each, tiled=True).tolist() for each in results])
"""


def test_two_processes_share_a_global_array():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        outputs = list(pool.map(functools.partial(python, TWO_PROCESSES, address), range(2)))
    x = iota((8, 5))
    expected = [each.tolist() for each in (Spec(x.shape, (0, 1), (2, 3)).pack(x), 2 * x, x)]
    assert [output.splitlines()[-1] for output in outputs] == [f"False {expected}"] * 2
