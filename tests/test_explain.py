from xml.etree import ElementTree

import jax

import jaxpack
from jaxpack._explain.svg import draw
from tests.layouts import HAS_NATIVE


def test_text_gives_the_steps_and_where_elements_land():
    assert str(jaxpack.Tiling((0, 1), (2, 2)).explain((2, 3))).splitlines()[:9] == [
        "Tiling((0, 1), (2, 2))",
        "source        2x3 float32",
        "packed shape  1x2x2x2",
        "steps         pad to 2x4",
        "              reshape to 1x2x2x2",
        "              transpose by [0, 2, 1, 3] to 1x2x2x2",
        "passes        1",
        "padding       25.0%, 2 of 8 elements",
        "pad-like      no",
    ]
    assert str(jaxpack.Tiling((0, 1), (2, 2)).explain((2, 3))).endswith("  0 1 3 4\n  2 _ 5 _")


def test_strategy_is_the_one_that_lowering_chooses():
    explanation = jaxpack.Tiling((0, 1), (16, 1)).explain((1000, 1001))
    assert explanation.strategy == ("native" if HAS_NATIVE else "portable")
    with jaxpack.default_strategy("transpose"):
        assert jaxpack.Tiling(0, 2).explain(4).strategy == "transpose"


def test_huge_shapes_are_abridged():
    explanation = jaxpack.from_xla("{1,0:T(8,128)(2,1)}").explain((10**7 + 1, 10**7))
    assert len(str(explanation)) < 4000
    assert len(explanation._repr_svg_()) < 30_000


def test_empty_scalar_and_symbolic_shapes():
    assert jaxpack.Tiling(0, 2).explain((0, 3)).padding_share == 0
    assert jaxpack.Tiling((), ()).explain(()).packed_shape == ()
    assert jaxpack.Tiling(0, 2).explain(jax.export.symbolic_shape("n, 3")).padding_share is None


def test_picture_is_svg_with_a_box_for_each_cell():
    root = ElementTree.fromstring(jaxpack.from_pattern("(a b) -> b a", b=2).explain(3)._repr_svg_())
    assert len(root.findall("{*}rect")) == 1 + 3 + 4
    assert "'(a b) -> b a'" in "".join(root.itertext())


def test_markup_in_text_stays_text():
    root = ElementTree.fromstring(draw(["<script>&"], []))
    assert [element.text for element in root.findall("{*}text")] == ["<script>&"]
