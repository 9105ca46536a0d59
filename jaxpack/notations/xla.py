"""XLA's layouts, as HLO dumps print them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from jaxpack._arguments import errors_from
from jaxpack._layout import Axes, Factor
from jaxpack._steps import Step, TileStep
from jaxpack._tiling import Origin, Tiling, make_tiling
from jaxpack.notations.scanner import Pasted, Scanner

_Tile = list[int | None]  # None is `*`.


def from_xla(text: str) -> Tiling:
    """Builds a tiling from an XLA layout.

    Args:
      text: Such as `"bf16[512,256]{1,0:T(8,128)(2,1)}"`, or the braces alone. Only
        the rank of the shape matters. `S(n)` and `E(n)` are read and ignored.

    Returns:
      A `Tiling` whose packed array has its elements in the order of XLA's buffer.

    Examples:
      >>> jaxpack.from_xla("{1,0:T(8,128)(2,1)}").packed_shape((512, 256))
      (64, 2, 4, 128, 2, 1)
    """
    with errors_from("from_xla"):
        return parse_xla(text).tiling


def parse_xla(text: str) -> Pasted:
    scanner = Scanner("text", text)
    element_type = scanner.take(r"[A-Za-z]\w*(?=\s*\[)")
    if element_type and not element_type.islower():
        scanner.fail(f"letter case matters: write {element_type.lower()!r}")
    shape = _shape(scanner) if element_type else None
    tiles: list[_Tile]
    if shape is not None and scanner.at_end():
        order, tiles = list(range(len(shape))), []
    else:
        order, tiles = _layout(scanner, shape)
    scanner.expect(r"\Z", "the end")
    origin = Origin(from_xla, ("".join(scanner.text.split()),))
    tiling = make_tiling(list(_steps(order, tiles)), origin)
    known = shape is not None and None not in shape
    return Pasted(tiling, tuple(shape) if known else None, element_type)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class _MergeStep:
    """Merges source dimensions. An empty group is a new dimension of size 1."""

    groups: tuple[tuple[int, ...], ...]

    @property
    def min_rank(self) -> int:
        return sum(map(len, self.groups))

    def axes(self, rank: int) -> Axes:
        if rank != self.min_rank:
            raise ValueError(
                f"the layout orders {self.min_rank} axes, but the unpacked array has rank "
                f"{rank}. List each of its axes in the braces."
            )
        return tuple(tuple(Factor(dim, 0, None) for dim in group) for group in self.groups)


def _steps(order: list[int], tiles: list[_Tile]) -> Iterator[Step]:
    if not tiles:
        yield TileStep((), (), tuple(order))
    for tile in tiles:
        sizes = tuple(size for size in tile if size is not None)
        if len(sizes) < len(tile) or len(tile) > len(order):
            groups = _merged_groups(order, tile)
            yield _MergeStep(groups)
            order = list(range(len(groups)))
        yield TileStep(tuple(order[-len(sizes) :]), sizes, tuple(order))
        order = list(range(len(order) + len(sizes)))


def _merged_groups(order: list[int], tile: _Tile) -> tuple[tuple[int, ...], ...]:
    """`order`, lengthened to the tile, with each `*` joined to the next dimension."""
    dims = [()] * (len(tile) - len(order)) + [(dim,) for dim in order]
    groups: list[tuple[int, ...]] = list(dims[: -len(tile)])
    carried: tuple[int, ...] = ()
    for dim, size in zip(dims[-len(tile) :], tile, strict=True):
        carried += dim
        if size is not None:
            groups.append(carried)
            carried = ()
    return tuple(groups)


def _shape(scanner: Scanner) -> list[int | None]:
    def size() -> int | None:
        scanner.take("<=")
        return None if scanner.take(r"\?") else scanner.number("a dimension size")

    scanner.expect(r"\[", "'['")
    shape = scanner.items(size, r"\]", "']'")
    scanner.take(r"\]")
    return shape


def _layout(scanner: Scanner, shape: list[int | None] | None) -> tuple[list[int], list[_Tile]]:
    """The dimensions from major to minor, and the tiles."""
    scanner.expect(r"\{", "'{'" if shape is not None else "'{' or a shape such as f32[8,128]")
    brace = scanner.start
    minor_to_major = scanner.items(lambda: scanner.number("a dimension"), "[:}]", "':' or '}'")
    rank = len(minor_to_major if shape is None else shape)
    if sorted(minor_to_major) != list(range(rank)):
        scanner.fail(f"the braces must list each of {rank} dimensions once, from 0", brace)
    tiles: list[_Tile] = []
    scanner.take(":")
    while not scanner.take(r"\}"):
        letter = scanner.expect("[A-Za-z]+", "T(...), S(...), E(...) or '}'")
        if letter in ("t", "s", "e"):
            scanner.fail(f"letter case matters: write {letter.upper()!r}")
        if letter not in ("T", "S", "E") or (letter == "T" and tiles):
            scanner.fail(f"{letter}(...) is not supported here. Keep one T, and S and E")
        scanner.expect(r"\(", "'('")
        if letter == "T":
            tiles = _tiles(scanner, rank)
        else:
            scanner.number("a number")
            scanner.expect(r"\)", "')'")
    return minor_to_major[::-1], tiles


def _tiles(scanner: Scanner, rank: int) -> list[_Tile]:
    def size() -> int | None:
        return None if scanner.take(r"\*") else scanner.number("a tile size", least=1)

    tiles: list[_Tile] = []
    while not tiles or scanner.take(r"\("):
        tile = scanner.items(size, r"\)", "')'")
        if not tile or tile[-1] is None:
            scanner.fail("a tile must end in a size")
        rank = max(rank, len(tile)) + len(tile)
        scanner.check_count(rank)
        scanner.take(r"\)")
        tiles.append(tile)
    return tiles
