"""MLIR's pack and unpack ops, in their custom and their generic form."""

from __future__ import annotations

import re

from jaxpack._arguments import errors_from
from jaxpack._tiling import Tiling
from jaxpack.notations.scanner import Pasted, Scanner

_OP = r"\b(?:linalg|tensor)\.(pack|unpack)\b"
_TYPE = r"(?:tensor|memref)\s*<((?:\s*(?:[0-9]{1,15}|\?)\s*x)*)\s*(\w+)"
_FIELDS = ("inner_dims_pos", "inner_tiles", "outer_dims_perm")
_WORDS = (*_FIELDS, "static_inner_tiles")


def from_mlir(text: str) -> Tiling:
    """Builds a tiling from a `linalg.pack`, `tensor.pack` or unpack op.

    Args:
      text: The op, on one line or several. Its padding value is not read.

    Returns:
      The op's `Tiling`. A pack and the unpack that undoes it give the same one.

    Examples:
      >>> jaxpack.from_mlir('''%0 = linalg.pack %x inner_dims_pos = [1, 0]
      ...     inner_tiles = [32, 8] into %y : tensor<128x64xf32> -> tensor<16x2x32x8xf32>''')
      Tiling((1, 0), (32, 8))
    """
    with errors_from("from_mlir"):
        return parse_mlir(text).tiling


def parse_mlir(text: str) -> Pasted:
    scanner = Scanner("text", text)
    # Blanked and not cut, so that errors keep their columns.
    scanner.text = re.sub("//.*", lambda comment: " " * len(comment[0]), scanner.text)
    op = _find_op(scanner)
    types = list(re.compile(_TYPE).finditer(scanner.text, op.end()))
    fields = _fields(scanner, op.end())
    for name in _FIELDS[:2]:
        if name not in fields:
            scanner.fail(f"the op has no {name} = [...]", op.start())
    try:
        tiling = Tiling(*(fields.get(name) for name in _FIELDS))
    except ValueError as error:
        scanner.fail(str(error).removeprefix("Tiling: ").removesuffix("."), op.start())
    if len(types) < 2:
        return Pasted(tiling, None, None)
    sizes, element_type = types[0 if op[1] == "pack" else -1].groups()
    shape = None if "?" in sizes else tuple(map(int, re.findall("[0-9]+", sizes)))
    return Pasted(tiling, shape, element_type)


def _find_op(scanner: Scanner) -> re.Match[str]:
    ops = list(re.finditer(_OP, scanner.text, re.IGNORECASE))
    if not ops:
        scanner.fail("expected a linalg.pack, tensor.pack or unpack op", 0)
    if len(ops) > 1:
        scanner.fail("this is a second op. Pass one at a time", ops[1].start())
    if not ops[0][0].islower():
        scanner.fail(f"letter case matters: write {ops[0][0].lower()!r}", ops[0].start())
    return ops[0]


def _fields(scanner: Scanner, start: int) -> dict[str, list[int]]:
    """The lists that the op assigns. A misspelt one must not pass for an absent one."""
    fields: dict[str, list[int]] = {}
    candidates = r"(?i)(?<![%\w])(?:(?:static_)?(?:inner|outer)_\w+|\w+(?=\s*=\s*\[))"
    for word in re.compile(candidates).finditer(scanner.text, start):
        name, at = word[0].removeprefix("static_"), word.start()
        if word[0] not in _WORDS:
            if word[0].lower() in _WORDS:
                scanner.fail(f"letter case matters: write {word[0].lower()!r}", at)
            if "{" in scanner.text[start:at] and fields:
                continue  # An attribute dictionary may hold anything.
            scanner.fail(f"expected one of {', '.join(_FIELDS)}, found {word[0]!r}", at)
        if name in fields:
            scanner.fail(f"{name} is given twice", at)
        scanner.position = word.end()
        fields[name] = _integers(scanner, name)
    return fields


def _integers(scanner: Scanner, name: str) -> list[int]:
    def entry() -> int:
        if name == "inner_tiles" and scanner.take(r"%[\w.$-]+|-9223372036854775808"):
            scanner.fail("this tile is a run-time value. Write its size in its place")
        return scanner.number(f"an entry of {name}", least=int(name == "inner_tiles"))

    scanner.expect("=", "'='")
    if scanner.take(r"array\s*<\s*i64\s*:?"):
        return scanner.items(entry, ">", "'>'")
    scanner.expect(r"\[", "'['")
    return scanner.items(entry, r"\]", "']'")
