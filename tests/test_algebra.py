import hypothesis
import numpy as np
from hypothesis import strategies as st

from jaxpack._algebra import compose, inverse, reshaping, same_bytes
from tests import layouts
from tests.lowering.kernel_cases import layout_of
from tests.oracle import Spec, iota


def applied(layout, x):
    y = np.zeros(layout.packed_shape, x.dtype)
    for index in np.ndindex(x.shape):
        y[layout.packed_index(index)] = x[index]
    return y


@hypothesis.settings(max_examples=300)
@hypothesis.given(layouts.specs(sizes=range(1, 9), tiles=(1, 2, 3, 4, 6), most_rank=2), st.data())
def test_a_composition_equals_its_two_steps(first, data):
    rank = len(first.packed_shape)
    pos = tuple(data.draw(st.permutations(range(rank)))[:2])
    tiles = tuple(data.draw(st.integers(1, 4)) for _ in pos)
    second = Spec(first.packed_shape, pos, tiles, tuple(data.draw(st.permutations(range(rank)))))
    both, x = compose(layout_of(first), layout_of(second)), iota(first.shape)
    if both is None:
        assert layout_of(second).pads
    else:
        np.testing.assert_array_equal(applied(both, x), second.pack(first.pack(x)))


@hypothesis.given(layouts.specs(sizes=(1, 2, 4, 6), tiles=(1, 2)))
def test_only_layouts_without_padding_have_an_inverse(spec):
    back, x = inverse(layout_of(spec)), iota(spec.shape)
    assert (back is None) == (x.size != np.prod(spec.packed_shape))
    if back:
        np.testing.assert_array_equal(applied(back, spec.pack(x)), x)


def test_reshapes_are_layouts_when_their_sizes_nest():
    np.testing.assert_array_equal(
        applied(reshaping((6, 4), (3, 1, 8)), iota((6, 4))), iota((3, 1, 8))
    )
    assert reshaping((6, 4), (4, 6)) is None


def test_unit_tiles_do_not_change_the_bytes():
    panel = layout_of(Spec((9, 5), (0,), (4,)))
    assert same_bytes(panel, layout_of(Spec((9, 5), (0, 1), (4, 1))))
    assert not same_bytes(panel, layout_of(Spec((9, 5), (0,), (3,))))
