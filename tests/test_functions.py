import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

import jaxpack
from jaxpack import pack, unpack
from tests import layouts
from tests.checks import assert_same_bits, digest
from tests.oracle import Spec, iota


class ValuesTest(parameterized.TestCase):
    @parameterized.parameters(layouts.GENERAL_STRATEGIES)
    @hypothesis.given(spec=layouts.specs())
    def test_equals_the_index_loop(self, strategy, spec):
        self.check(spec, strategy)

    @hypothesis.given(spec=layouts.specs(sizes=range(1, 6), most_rank=3))
    def test_update_slice_equals_the_index_loop_exactly_when_order_is_kept(self, spec):
        if jaxpack.Tiling(*spec.layout).explain(spec.shape).is_pad_like:
            assert spec.keeps_order
            self.check(spec, "update_slice")
        else:
            with pytest.raises(ValueError, match="needs a pad-like op"):
                self.check(spec, "update_slice")

    def check(self, spec, strategy):
        x, y = iota(spec.shape, np.int32), iota(spec.packed_shape, np.int32)
        assert_same_bits(
            pack(x, *spec.layout, padding_value=-7, strategy=strategy), spec.pack(x, -7)
        )
        assert_same_bits(
            unpack(y, *spec.layout, shape=spec.shape, strategy=strategy), spec.unpack(y)
        )

    @parameterized.parameters(layouts.STRATEGIES)
    def test_reproduces_iree(self, strategy):
        checked = 0
        for row in layouts.reference_rows("iree"):
            tiling = jaxpack.Tiling(
                row["inner_dims_pos"], row["inner_tiles"], row["outer_dims_perm"]
            )
            packs = row["op"] == "pack"
            shape = row["source_shape" if packs else "result_shape"]
            if strategy == "update_slice" and not tiling.explain(shape).is_pad_like:
                continue
            x = iota(row["source_shape"], np.int32)
            if packs:
                result = tiling.pack(x, padding_value=row["padding_value"], strategy=strategy)
            else:
                result = tiling.unpack(x, shape, strategy=strategy)
            assert (list(result.shape), digest(result)) == (row["result_shape"], row["sha256"]), row
            checked += 1
        assert checked >= 10

    @parameterized.parameters(layouts.STRATEGIES)
    def test_shapes_that_broke_other_implementations(self, strategy):
        with jaxpack.default_strategy(strategy):
            y = pack(iota((1, 1, 4)), (2, 0), (4, 1), (1, 2, 0))
            assert_same_bits(y, iota((1, 1, 1, 4, 1)))
            y = pack(iota((2, 2, 1)), (1, 2), (2, 2), padding_value=0)
            assert y.shape == (2, 1, 1, 2, 2)
            assert y.ravel().tolist() == [1, 0, 2, 0, 3, 0, 4, 0]
            assert_same_bits(unpack(iota((1, 1, 1, 8)), 0, 8, shape=(5, 1, 1)), iota((5, 1, 1)))

    @parameterized.parameters(
        ((-1, -2), (3, 2), None),
        ([1, 0], [3, 2], []),
        (np.array([1, 0]), (np.int8(3), np.int64(2)), range(2)),
        (jnp.array([1, 0]), (3, 2), (-2, -1)),
    )
    def test_arguments_may_be_spelled_many_ways(self, pos, tiles, perm):
        expected = Spec((4, 6), (1, 0), (3, 2)).pack(iota((4, 6)))
        assert_same_bits(pack(iota((4, 6)), pos, tiles, perm), expected)

    def test_none_is_the_whole_dimension(self):
        assert_same_bits(pack(iota((4, 6)), 0, None), Spec((4, 6), (0,), (4,)).pack(iota((4, 6))))

    @parameterized.parameters(([1, 2, 3, 4],), (np.arange(1, 5),), ((1, 2, 3, 4),))
    def test_any_array_like_gives_a_jax_array(self, x):
        assert isinstance(pack(x, 0, 2), jax.Array)
        assert pack(x, 0, 2).tolist() == [[1, 2], [3, 4]]

    def test_scalars_and_identities_give_jax_arrays(self):
        for result in (pack(3.0, (), ()), unpack(np.float32(3), (), (), shape=())):
            assert isinstance(result, jax.Array)
            assert result == 3

    def test_eager_calls_tell_similar_padding_values_apart(self):
        x = jnp.ones(1)
        for value in (0, -0.0, 0.0, True, np.nan, 2, 3, 4, 5, -0.0):
            assert_same_bits(pack(x, 0, 2, padding_value=value), np.float32([[1, value]]))


class ErrorsTest(parameterized.TestCase):
    @parameterized.parameters(
        (
            (1, 2),
            r"^pack: axis 1 has size 173, which tile 2 does not divide\. Pass padding_value= to pad it to 174\.",
        ),
        ((0, 0), "inner_tiles has size 0"),
        ((0, -2), "inner_tiles has size -2"),
        ((0, 2.5), "inner_tiles takes integers, got 2.5"),
        ((0, (2.0,)), "inner_tiles takes integers, got 2.0"),
        ((0, True), "inner_tiles takes integers, got True"),
        ((0, "2"), "inner_tiles must be an integer or a sequence"),
        ((None, 2), "inner_dims_pos takes integers, got None"),
        (({0, 1}, (2, 2)), "inner_dims_pos must be an integer or a sequence"),
        (((0, 0), (2, 2)), r"inner_dims_pos \(0, 0\) repeats axis 0"),
        (((0, -2), (2, 2)), r"inner_dims_pos \(0, -2\) repeats axis 0"),
        ((2, 2), "axis 2, which is out of range for an unpacked array of rank 2"),
        ((-3, 2), "axis -3, which is out of range"),
        (((0, 1), 2), "has length 2, but inner_tiles .* has length 1"),
        ((0, 2, (0, 0)), r"outer_dims_perm \(0, 0\) is not a permutation"),
        ((0, 2, (0, 1, 2)), "orders 3 axes, but the unpacked array has rank 2"),
        ((0, 2**62), r"past the limit of 2\*\*48"),
        (((0, 1), (2**40, 2**40)), r"past the limit of 2\*\*48"),
        ((range(10**12), 2), "more than 64 entries"),
    )
    def test_bad_layouts_are_named(self, layout, message):
        x = jnp.ones((4, 173))
        pack(x, 0, (2,))  # A cached good call must not hide a bad one that compares equal.
        for call in (lambda x: pack(x, *layout), jax.jit(lambda x: pack(x, *layout))):
            with pytest.raises((ValueError, TypeError), match=message):
                call(x)

    def test_an_empty_array_needs_a_padding_value_like_any_other(self):
        with pytest.raises(ValueError, match="axis 1 has size 5, which tile 2"):
            pack(np.ones((0, 5)), 1, 2)

    def test_packed_rank_is_limited(self):
        with pytest.raises(ValueError, match="rank 66, past the limit of 64"):
            jax.eval_shape(lambda x: pack(x, range(33), [1] * 33), np.ones([1] * 33))

    def test_traced_tiles_are_refused(self):
        for tiles in (2, (2,), jnp.array([2])):
            with pytest.raises(TypeError, match=r"inner_tiles .* must be static"):
                jax.jit(lambda tiles: pack(jnp.ones(4), 0, tiles))(tiles)

    @parameterized.parameters(
        ((8,), "packs to"),
        ((13,), "packs to"),
        ((3, 4), "packs to"),
        ((-1,), "size -1"),
        (None, "shape takes integers"),
    )
    def test_shape_must_pack_to_the_operand(self, shape, message):
        with pytest.raises((ValueError, TypeError), match=f"^unpack: .*{message}"):
            unpack(jnp.ones((3, 4)), 0, 4, shape=shape)

    def test_operand_must_be_an_array(self):
        with pytest.raises(TypeError, match="x must be an array of numbers, got 'text'"):
            pack("text", 0, 2)

    def test_unknown_strategies_are_refused_and_sloppy_ones_read(self):
        with pytest.raises(ValueError, match="unknown strategy 'fast'"):
            pack(jnp.ones(4), 0, 2, strategy="fast")
        with pytest.raises(TypeError, match="strategy must be one of"):
            jaxpack.default_strategy(["auto"])
        assert pack(jnp.ones(4), 0, 2, strategy=" Update-Slice ").shape == (2, 2)
