import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax.extend.mlir import refine_polymorphic_shapes

import jaxpack
from tests.checks import assert_same_bits, ops, python
from tests.oracle import Spec, iota

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")
SIZES = [(1, 1), (5, 7), (8, 6), (13, 2)]


def exported(function, *shapes, constraints=()):
    scope = export.SymbolicScope(constraints)
    specs = [
        jax.ShapeDtypeStruct(export.symbolic_shape(s, scope=scope), np.float32) for s in shapes
    ]
    return export.export(jax.jit(function), platforms=PLATFORMS)(*specs)


def forward_and_back(layout, strategy=None):
    def run(x):
        y = jaxpack.pack(x, *layout, padding_value=-1, strategy=strategy)
        return y, jaxpack.unpack(y, *layout, shape=x.shape, strategy=strategy)

    return run


@pytest.mark.parametrize(
    ("layout", "strategy"),
    [(((1, 0), (3, 4), (1, 0)), s) for s in ("auto", "portable", "transpose")]
    + [(((1,), (3,)), s) for s in ("auto", "update_slice")]
    + [(((0,), (4,)), "auto")],
)
def test_any_dimension_may_be_symbolic(layout, strategy):
    function = exported(forward_and_back(layout, strategy), "m, n")
    for shape in SIZES:
        y, x = function.call(iota(shape))
        assert_same_bits(y, Spec(shape, *layout).pack(iota(shape), -1))
        assert_same_bits(x, iota(shape))


def test_pad_like_ops_take_the_shortcut():
    emitted = ops(exported(forward_and_back(((1,), (3,))), "m, n").mlir_module())
    assert "dynamic_update_slice" in emitted
    assert "transpose" not in emitted


def test_a_tile_may_be_symbolic():
    function = exported(lambda x, t: forward_and_back(((0, 1), (t.shape[0], None)))(x), "m, n", "t")
    for shape, tile in zip(SIZES, (1, 2, 4, 20), strict=True):
        y, x = function.call(iota(shape), iota(tile))
        assert_same_bits(y, Spec(shape, (0, 1), (tile, shape[1])).pack(iota(shape), -1))
        assert_same_bits(x, iota(shape))


def test_gradients_masks_and_indices():
    tiling = jaxpack.Tiling((1, 0), (3, 4))

    def run(x):
        gradients = jax.grad(lambda x, v: (tiling.pack(x, padding_value=v) ** 2).sum(), (0, 1))(
            x, 2.0
        )
        return *gradients, tiling.mask(x.shape), jnp.stack(tiling.packed_index(x.shape, (-1, -1)))

    function = exported(run, "m, n")
    for shape in SIZES:
        spec, x = Spec(shape, (1, 0), (3, 4)), iota(shape)
        x_bar, value_bar, mask, last = function.call(x)
        assert_same_bits(x_bar, 2 * x)
        assert value_bar == 4 * (mask.size - x.size)
        assert_same_bits(mask, spec.pack(x > 0, False))
        assert tuple(last.tolist()) == spec.place((shape[0] - 1, shape[1] - 1))


def test_two_levels_and_patterns():
    tiling = jaxpack.from_onednn("AB2b2a2b", source="ab").then(
        jaxpack.from_pattern("a b ... -> (b a) ...")
    )
    function = exported(lambda x: tiling.pack(x, padding_value=0), "m, n")
    for shape in SIZES:
        assert_same_bits(function.call(iota(shape)), tiling.pack(iota(shape), padding_value=0))


@pytest.mark.parametrize(("shape", "constraints"), [("4*k, 2", ()), ("m, 2", ["mod(m, 4) == 0"])])
def test_proved_divisibility_needs_no_padding_value(shape, constraints):
    def run(x):
        y = jaxpack.pack(x, 0, 4)
        return y, jaxpack.unpack(y, 0, 4, shape=x.shape)

    y, x = exported(run, shape, constraints=constraints).call(iota((8, 2)))
    assert_same_bits(y, Spec((8, 2), (0,), (4,)).pack(iota((8, 2))))
    assert_same_bits(x, iota((8, 2)))


def test_unproved_divisibility_needs_one():
    with pytest.raises(ValueError, match="axis 0 has size m, which tile 4 may not divide"):
        exported(lambda x: jaxpack.pack(x, 0, 4), "m, 2")


def test_native_is_refused():
    with pytest.raises(ValueError, match="an exported function must run without jaxpack"):
        exported(lambda x: jaxpack.pack(x, 0, 4, strategy="native"), "8, 2")


@pytest.mark.parametrize("platforms", [("cpu",), PLATFORMS])
def test_large_static_exports_hold_no_custom_call(platforms):
    x = jax.ShapeDtypeStruct((1000, 1001), np.float32)
    function = export.export(jax.jit(forward_and_back(((0, 1), (16, 1)))), platforms=platforms)(x)
    assert "custom_call" not in ops(function.mlir_module())


WITHOUT_JAXPACK = """
import sys
sys.modules["jaxpack"] = None
import jax, numpy as np
function = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read()))
for shape in eval(sys.argv[2]):
    x = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    print(function.call(x).tolist(), jax.grad(lambda x: function.call(x).sum())(x).tolist())
"""


def test_serialised_function_runs_without_jaxpack(tmp_path):
    function = exported(lambda x: jaxpack.pack(x, (1, 0), (3, 4), padding_value=-1), "m, n")
    assert "jaxpack_copy" not in function.mlir_module()
    (tmp_path / "pack").write_bytes(function.serialize(vjp_order=1))
    expected = [
        f"{Spec(s, (1, 0), (3, 4)).pack(iota(s), -1).tolist()} {np.ones(s).tolist()}" for s in SIZES
    ]
    assert python(WITHOUT_JAXPACK, tmp_path / "pack", SIZES).splitlines() == expected


@pytest.mark.parametrize("layout", [((1, 0), (3, 4), (1, 0)), ((1,), (3,))])
@pytest.mark.parametrize("shape", ["5, 7", "m, n"])
def test_iree_compiles_the_export_to_the_same_results(layout, shape):
    compiler, runtime = (pytest.importorskip(f"iree.{name}") for name in ("compiler", "runtime"))
    x = iota((5, 7))
    function = exported(forward_and_back(layout), shape)
    # One platform and one size, as JAX itself settles them before it compiles.
    module = export.export(jax.jit(function.call), platforms=["cpu"])(x).mlir_module().encode()
    code = refine_polymorphic_shapes(module, validate_static_shapes=True)
    binary = compiler.compile_str(
        code,
        input_type="stablehlo",
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=generic"],
    )
    y, back = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(x)
    assert_same_bits(y.to_host(), Spec(x.shape, *layout).pack(x, -1))
    assert_same_bits(back.to_host(), x)
