"""einops' rearrange patterns."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from jaxpack._arguments import as_size, errors_from
from jaxpack._layout import Axes, Factor, Size
from jaxpack._tiling import Origin, Tiling, make_tiling
from jaxpack.notations.scanner import Scanner

_ELLIPSIS = "..."
_ARROW = "->|\u2192"


class _Name(NamedTuple):
    text: str
    at: int


class _Group(NamedTuple):
    """One dimension: a bare name, or names in parentheses."""

    names: tuple[_Name, ...]
    is_bare: bool


def from_pattern(pattern: str, **sizes: Any) -> Tiling:
    """Builds a tiling from a pattern in the syntax of `einops.rearrange`.

    Unlike einops, the tiling pads sizes that do not divide, and has an inverse.

    Args:
      pattern: Such as `"... (h p) (w q) c -> ... (h w) (p q c)"`.
      **sizes: Sizes of named axes. One name in each group on the left may go without.

    Returns:
      A `Tiling` from the left side to the right side.

    Examples:
      >>> patches = jaxpack.from_pattern("... (h p) (w q) c -> ... (h w) (p q c)", p=16, q=16)
      >>> patches.packed_shape((8, 224, 220, 3))
      (8, 196, 768)
    """
    with errors_from("from_pattern"):
        scanner = Scanner("pattern", pattern)
        sizes = {name: as_size(name, size, least=1) for name, size in sizes.items()}
        left = _side(scanner, _ARROW, "'->'")
        right = _side(scanner, r"\Z", "the end")
        step = _step(scanner, left, right, sizes)
    text = " ".join(scanner.text.split())
    return make_tiling([step], Origin(from_pattern, (text,), tuple(sizes.items())))


@dataclasses.dataclass(frozen=True)
class _PatternStep:
    """Packed axes in which the ellipsis, if any, counts as source dimension `ellipsis`."""

    groups: Axes
    left_count: int
    ellipsis: int | None
    bare_ellipsis: bool

    @property
    def min_rank(self) -> int:
        return self.left_count - (self.ellipsis is not None)

    def axes(self, rank: int) -> Axes:
        extra = rank - self.min_rank
        if extra < 0 or (extra and self.ellipsis is None):
            count = f"{'' if self.ellipsis is None else 'at least '}{self.min_rank}"
            raise ValueError(
                f"the pattern's left side has {count} axes, but the unpacked array has rank "
                f"{rank}. Name each axis, and write '...' for any number of them."
            )

        def expanded(factor: Factor) -> list[Factor]:
            if self.ellipsis is None or factor.dim < self.ellipsis:
                return [factor]
            if factor.dim > self.ellipsis:
                return [factor._replace(dim=factor.dim + extra - 1)]
            return [Factor(factor.dim + i, 0, None) for i in range(extra)]

        axes: list[tuple[Factor, ...]] = []
        for group in self.groups:
            factors = tuple(each for factor in group for each in expanded(factor))
            spreads = self.bare_ellipsis and any(f.dim == self.ellipsis for f in group)
            axes += [(factor,) for factor in factors] if spreads else [factors]
        return tuple(axes)


def _side(scanner: Scanner, closer: str, shown: str) -> list[_Group]:
    groups: list[_Group] = []
    count = 0
    while scanner.take(closer) is None:
        if scanner.take(r"\("):
            names: list[_Name] = []
            while not scanner.take(r"\)"):
                if scanner.take(r"\("):
                    scanner.fail("parentheses nest only one deep")
                names += _name(scanner, "')'")
            groups.append(_Group(tuple(names), False))
        else:
            groups.append(_Group(tuple(_name(scanner, f"'(' or {shown}")), True))
        count += max(1, len(groups[-1].names))
        scanner.check_count(count)
    return groups


def _name(scanner: Scanner, otherwise: str) -> list[_Name]:
    """The next name; none for the axis of size one, `1`."""
    text = scanner.expect(r"\w+|\.\.\.|\u2026", f"an axis name, {otherwise}")
    if text == "1":
        return []
    if text in (_ELLIPSIS, "\u2026"):
        return [_Name(_ELLIPSIS, scanner.start)]
    if not text.isidentifier():
        scanner.fail(f"{text!r} is no axis name. Use a name, and pass its size by keyword")
    return [_Name(text, scanner.start)]


def _step(
    scanner: Scanner, left: list[_Group], right: list[_Group], sizes: dict[str, Size]
) -> _PatternStep:
    left_names, right_names = (_names_once(scanner, side) for side in (left, right))
    for names, others, side in (
        (right_names, left_names, "left"),
        (left_names, right_names, "right"),
    ):
        for text, at in names.items():
            if text not in others:
                scanner.fail(f"{text!r} is missing on the {side} side{_case(text, others)}", at)
    for text in sizes:
        if text not in left_names or text == _ELLIPSIS:
            scanner.fail(
                f"a size is given for {text!r}, which is not here{_case(text, left_names)}", 0
            )

    factors = {}
    for dim, group in enumerate(left):
        unsized = [name for name in group.names if name.text not in sizes]
        if not group.is_bare and any(name.text == _ELLIPSIS for name in unsized):
            scanner.fail("'...' cannot be in parentheses on the left", left_names[_ELLIPSIS])
        if len(unsized) > 1:
            first, second = (name.text for name in unsized[:2])
            scanner.fail(
                f"the sizes of {first!r} and {second!r} cannot both be inferred. Pass one, "
                f"such as {second}=16",
                unsized[1].at,
            )
        for level, name in enumerate(group.names):
            factors[name.text] = Factor(dim, level, sizes.get(name.text))
    return _PatternStep(
        tuple(tuple(factors[name.text] for name in group.names) for group in right),
        len(left),
        factors[_ELLIPSIS].dim if _ELLIPSIS in factors else None,
        any(g.is_bare and name.text == _ELLIPSIS for g in right for name in g.names),
    )


def _names_once(scanner: Scanner, side: list[_Group]) -> dict[str, int]:
    names: dict[str, int] = {}
    for name in (name for group in side for name in group.names):
        if name.text in names:
            scanner.fail(f"{name.text!r} appears twice on one side", name.at)
        names[name.text] = name.at
    return names


def _case(text: str, names: dict[str, int]) -> str:
    twin = next((name for name in names if name.lower() == text.lower()), None)
    return f". Letter case matters, and there is a {twin!r}" if twin else ""
