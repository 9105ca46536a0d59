import copy
import pickle

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import jaxpack
from jaxpack import Tiling, from_onednn, from_pattern, from_xla
from tests import layouts
from tests.checks import assert_same_bits, layout_changes, primitives
from tests.oracle import Spec, iota

TILINGS = [
    Tiling((1, 0), (3, None), (1, 0)),
    Tiling((0, 1), (4, 4)).then(Tiling(2, 2)),
    Tiling((0, 1), (4, 4)).then(Tiling(3, 3)).then(Tiling(0, 2)),
    from_pattern("(h p) (q w) -> (h w) 1 (q p)", p=2, q=3),
    from_onednn("BA2a3b2a", source="ba"),
    from_xla("{0,1:T(*,4)(2,1)}"),
]
every_tiling = pytest.mark.parametrize("tiling", TILINGS, ids=repr)


@every_tiling
def test_is_a_value(tiling):
    for twin in (
        eval(repr(tiling), vars(jaxpack)),
        pickle.loads(pickle.dumps(tiling)),
        copy.deepcopy(tiling),
    ):
        assert (twin, hash(twin), repr(twin)) == (tiling, hash(tiling), repr(tiling))
    assert TILINGS.count(tiling) == 1
    assert jax.jit(lambda t, x: t.pack(x, padding_value=0), static_argnums=0)(
        tiling, iota((5, 7))
    ).shape == tiling.packed_shape((5, 7))
    with pytest.raises(AttributeError):
        tiling.tiles = ()


@every_tiling
def test_pickles_name_nothing_private(tiling):
    assert b"jaxpack." not in pickle.dumps(tiling)


def test_absent_empty_and_identity_permutations_are_equal():
    assert len({Tiling(0, 2), Tiling([0], [2], ()), Tiling((0,), (2,), (0, 1))}) == 1


@every_tiling
@pytest.mark.parametrize("strategy", layouts.GENERAL_STRATEGIES)
def test_index_mask_inverse_batch_and_gradient_agree_with_pack(tiling, strategy):
    x = iota((5, 7))
    pack = lambda x: tiling.pack(x, padding_value=0, strategy=strategy)
    y = np.asarray(pack(x))
    assert_same_bits(y[tiling.packed_index(x.shape, tuple(np.indices(x.shape)))], x)
    assert_same_bits(tiling.mask(x.shape), y != 0)
    assert_same_bits(tiling.unpack(y, x.shape, strategy=strategy), x)
    assert_same_bits(jax.vmap(pack, 1)(np.stack([x, 2 * x], 1)), np.stack([y, 2 * y]))
    assert_same_bits(jax.vjp(pack, x)[1](y)[0], x)


@pytest.mark.parametrize(
    ("pos", "tile", "passes"),
    [(2, 2, 1), (0, 4, 1), (3, 3, 2)],
    ids=["exact", "pads_outer", "pads_inner"],
)
def test_a_chain_is_one_pass_unless_it_pads_inside_a_tile(pos, tile, passes):
    first = Spec((9, 7), (0, 1), (4, 4))
    second = Spec(first.packed_shape, (pos,), (tile,))
    chain, x = Tiling(*first.layout).then(Tiling(*second.layout)), iota(first.shape)
    assert_same_bits(chain.pack(x, padding_value=-1), second.pack(first.pack(x, -1), -1))
    assert layout_changes(lambda x: chain.pack(x, padding_value=-1), x) == ["pack"] * passes


def test_a_ragged_second_level_is_named():
    with pytest.raises(
        ValueError, match="axis 1 of the intermediate 2x4 array has size 4, which tile 3"
    ):
        Tiling(0, 4).then(Tiling(1, 3)).pack(iota(8))


def test_then_takes_only_tilings():
    with pytest.raises(TypeError, match="other must be a Tiling, got str"):
        Tiling(0, 2).then("nChw16c")


@hypothesis.given(layouts.specs())
def test_mask_equals_the_index_loop(spec):
    expected = spec.pack(np.ones(spec.shape, bool), False)
    assert_same_bits(Tiling(*spec.layout).mask(spec.shape), expected)


def test_mask_is_built_from_iota():
    jaxpr = jax.make_jaxpr(lambda: Tiling((0, 1), (8, 8)).mask((1001, 1001)))()
    assert not jaxpr.consts
    assert "iota" in primitives(lambda: Tiling(0, 8).mask(9))


def test_packed_index_takes_traced_negative_and_whole_entries():
    tiling, x = Tiling(0, 4), iota((9, 3))
    y = tiling.pack(x, padding_value=0)
    row = jax.jit(lambda i: y[tiling.packed_index(x.shape, (i, slice(None)))])
    assert_same_bits(row(jnp.int8(6)), x[6])
    assert_same_bits(row(-1), x[-1])
    assert tiling.packed_index(x.shape, (-1, 2)) == (2, 2, 0)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ((1,), "index has 1 entries"),
        ((9, 0), "index 9 is out of range for axis 0 of size 9"),
        ((0.5, 0), "must be an integer"),
        ((slice(1, 2), 0), "must be an integer"),
        ((slice(None), 0), "axis 0, which is padded"),
    ],
)
def test_bad_indices_are_named(index, message):
    with pytest.raises((ValueError, TypeError), match=f"^packed_index: .*{message}"):
        Tiling(0, 4).packed_index((9, 3), index)


def test_packed_spec_follows_the_outer_dimensions():
    assert Tiling((0, 1), (8, 8)).packed_spec(P("x")) == P("x", None, None, None)
    assert Tiling(-1, 8, (1, 0)).packed_spec(P(("x", "y"), "z")) == P("z", ("x", "y"), None)
    patches = from_pattern("b (h p) (w q) -> b (h w) (p q)", p=2, q=2)
    assert patches.packed_spec(P("x", "y", None)) == P("x", "y", None)
    with pytest.raises(ValueError, match="interleave its shards"):
        patches.packed_spec(P(None, None, "x"))
    with pytest.raises(TypeError, match="must be a PartitionSpec"):
        patches.packed_spec(("x",))
