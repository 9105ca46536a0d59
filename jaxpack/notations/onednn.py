"""oneDNN's format tags."""

from __future__ import annotations

import re
import reprlib
import string

from jaxpack._arguments import errors_from
from jaxpack._steps import TileStep
from jaxpack._tiling import Origin, Tiling, make_tiling
from jaxpack.notations.scanner import Scanner

# The logical order of each set of letters, which oneDNN also spells a, b, c...
_LOGICAL_ORDERS = {
    frozenset(order): order
    for order in (
        *(string.ascii_lowercase[:rank] for rank in range(1, 13)),
        *("x", "nc", "ncw", "nchw", "ncdhw"),
        *("oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw"),
        *("tn", "tnc", "ldnc", "ldigo", "ldio", "ldgo"),
    )
}

# Tags that oneDNN 3.13 defines differently from how they are spelled.
_MISNOMERS = {
    "OhwI24o": "Ohwi24o",
    "OhwI32o": "Ohwi32o",
    "gOhwI24o": "gOhwi24o",
    "gOhwI32o": "gOhwi32o",
    "gIOhw2i8o16i2o": "gOIhw2i8o16i2o",
    "gIOdhw2i8o16i2o": "gOIdhw2i8o16i2o",
}

_PREFIX = r"((dnnl\s*::\s*)?(memory\s*::\s*)?format_tag\s*::|dnnl_)"


def from_onednn(tag: str, *, source: str) -> Tiling:
    """Builds a tiling from a oneDNN format tag.

    Args:
      tag: Such as `"nChw16c"` or `"aBcd16b"`. The letters give the outer order, a
        capital marks a blocked dimension, and each `<size><letter>` is a tile.
      source: The axis order of the array to be packed, such as `"nhwc"` or `"hwio"`.

    Returns:
      A `Tiling` whose packed array has the bytes of oneDNN's memory format.

    Examples:
      >>> jaxpack.from_onednn("OIhw4i16o4i", source="hwio").packed_shape((3, 3, 20, 64))
      (4, 2, 3, 3, 4, 16, 4)
    """
    with errors_from("from_onednn"):
        scanner = Scanner("tag", tag)
        scanner.take(_PREFIX)
        written = "".join(scanner.text[scanner.position :].split())
        if written in _MISNOMERS:
            scanner = Scanner("tag", _MISNOMERS[written])
        outer, tiles = _parse(scanner)
        source = re.sub(r"[\s,]", "", Scanner("source", source).text).lower()
        axis = _source_axes(outer, source)
    pos = tuple(axis[letter] for letter, _ in tiles)
    step = TileStep(
        pos,
        tuple(size for _, size in tiles),
        tuple(axis[letter] for letter in outer),
        nested=len(set(pos)) < len(pos),
    )
    return make_tiling([step], Origin(from_onednn, (written,), (("source", source),)))


def _parse(scanner: Scanner) -> tuple[str, list[tuple[str, int]]]:
    """The outer letters in lower case, and each tile's letter and size."""
    places: dict[str, int] = {}
    while letter := scanner.take("[A-Za-z]") if places else scanner.expect("[A-Za-z]", "a letter"):
        if letter.swapcase() in places or letter in places:
            scanner.fail(f"dimension {letter!r} appears twice. Tiles start with a size, as in 16c")
        places[letter] = scanner.start
    outer = "".join(places).lower()
    if frozenset(outer) not in _LOGICAL_ORDERS:
        scanner.fail(
            f"{outer!r} is not a set of oneDNN dimensions. Use abc..., or letters such as "
            "nchw, oihw, goihw or ldigo",
            min(places.values()),
        )
    tiles: list[tuple[str, int]] = []
    while not scanner.at_end():
        size = scanner.number("a tile size", least=1)
        letter = scanner.expect("[A-Za-z]", "the letter of the tiled dimension")
        if letter.lower() not in outer:
            scanner.fail(f"{letter!r} is not one of the tag's dimensions, {outer}")
        if letter.isupper():
            scanner.fail(f"letter case matters: a tile's letter is lower case, {letter.lower()!r}")
        if letter in places:
            scanner.fail(
                f"letter case matters: a tiled dimension is a capital, {letter.upper()!r}",
                places[letter],
            )
        tiles.append((letter, size))
        scanner.check_count(len(outer) + len(tiles))
    for letter, at in places.items():
        if letter.isupper() and letter.lower() not in dict(tiles):
            scanner.fail(
                f"letter case matters: the capital {letter!r} marks a tiled dimension, but it "
                f"has no tile. Write {letter.lower()!r}, or add one such as 16{letter.lower()}",
                at,
            )
    return outer, tiles


def _source_axes(outer: str, source: str) -> dict[str, int]:
    """For each of the tag's letters, the axis of the source array."""
    logical = _LOGICAL_ORDERS[frozenset(outer)]
    source_logical = _LOGICAL_ORDERS.get(frozenset(source), "")
    is_translatable = logical == source_logical or "a" in (logical[0], source_logical[:1])
    if not (len(source) == len(source_logical) == len(logical) and is_translatable):
        raise ValueError(
            f"source {reprlib.repr(source)} must name each of the tag's dimensions once. "
            f"Give the letters of {logical!r} in the order of the array's axes."
        )
    return {
        ours: source.index(theirs) for ours, theirs in zip(logical, source_logical, strict=True)
    }
