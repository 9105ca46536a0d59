import einops
import pytest

from jaxpack import from_pattern
from tests.checks import assert_same_bits, primitives
from tests.oracle import Spec, iota


@pytest.mark.parametrize(
    ("pattern", "sizes", "shape"),
    [
        ("... (h p) (w q) c -> ... (h w) (p q c)", {"p": 2, "q": 3}, (2, 3, 4, 6, 2)),
        ("... (h p) (w q) c -> ... (h w) (p q c)", {"p": 2, "q": 3}, (4, 6, 2)),
        ("a ... b -> b (... a)", {}, (2, 3, 4, 5)),
        ("a ... -> (...) a", {}, (2,)),
        ("(a b c) -> c a b", {"a": 2, "c": 3}, (12,)),
        ("(a b) c -> (b c a)", {"a": 2, "b": 3, "c": 2}, (6, 2)),
        ("1 a () b -> b 1 (a 1) ()", {}, (1, 2, 1, 3)),
        ("höhe w_2 -> w_2 höhe", {}, (2, 3)),
        (" -> 1", {}, ()),
    ],
)
def test_equals_einops_in_one_equation(pattern, sizes, shape):
    tiling, x = from_pattern(pattern, **sizes), iota(shape)
    expected = einops.rearrange(x, pattern, **sizes)
    assert_same_bits(tiling.pack(x), expected)
    assert_same_bits(tiling.unpack(expected, shape), x)
    assert primitives(tiling.pack, x) == ["pack"]


def test_pads_what_does_not_divide():
    x = iota((5, 7))
    y = from_pattern("(h p) (w q) -> h w p q", p=2, q=3).pack(x, padding_value=-1)
    assert_same_bits(y, Spec(x.shape, (0, 1), (2, 3)).pack(x, -1))
    assert from_pattern("(p h) -> h p", p=2).pack([1, 2, 3], padding_value=0).tolist() == [
        [1, 3],
        [2, 0],
    ]
    with pytest.raises(ValueError, match="size 7, which tile 2 does not divide"):
        from_pattern("(p h) -> h p", p=2).pack(iota(7))


def test_spaces_line_breaks_and_quotes_change_nothing():
    assert from_pattern('  "( a\tb )\n  c->c(b a)" ', b=2) == from_pattern(
        "(a b) c -> c (b a)", b=2
    )


@pytest.mark.parametrize(
    ("pattern", "sizes", "message", "column"),
    [
        ("a b", {}, "expected an axis name, '\\(' or '->', found the end", 4),
        ("a, b -> b a", {}, "found ','", 2),
        ("a ((b c)) -> a b c", {}, "nest only one deep", 4),
        ("a (b -> a b", {}, "'\\)', found '-'", 6),
        ("a a -> a", {}, "'a' appears twice", 3),
        ("a b -> a", {}, "'b' is missing on the right", 3),
        ("h w -> w H", {}, "Letter case matters", 10),
        ("(a 16) -> a 16", {}, "'16' is no axis name", 4),
        ("(a b) -> a b", {}, "cannot both be inferred", 4),
        ("(... a) -> ... a", {"a": 2}, "cannot be in parentheses", 2),
        ("(a p) -> a p", {"P": 2}, "Letter case matters", 1),
        ("a -> a -> a", {}, "the end, found '-'", 8),
    ],
)
def test_errors_point_at_the_place(pattern, sizes, message, column):
    with pytest.raises(ValueError, match=f"^from_pattern: .*{message}") as error:
        from_pattern(pattern, **sizes)
    assert str(error.value).splitlines()[1:] == [f"    {pattern}", "^".rjust(4 + column)]


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match="left side has 2 axes, but the unpacked array has rank 3"):
        from_pattern("a b -> b a").pack(iota((2, 2, 2)))
    with pytest.raises(ValueError, match="axis 1 has size 2, but the tiling states 3"):
        from_pattern("a c -> c a", c=3).pack(iota((2, 2)), padding_value=0)
    with pytest.raises(ValueError, match="p has size 0"):
        from_pattern("(a p) -> a p", p=0)
