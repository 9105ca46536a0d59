"""Reading a notation token by token, with errors that point at the place."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from jaxpack._arguments import MAX_ELEMENTS, MAX_RANK
from jaxpack._tiling import Tiling

MAX_LENGTH = 4096

_T = TypeVar("_T")
_SPACE = re.compile(r"[\s\ufeff\u200b]*")
_QUOTES = "'\"`\u2018\u2019\u201c\u201d"
_SHOWN = 60  # Characters quoted on each side of an error.


class Pasted(NamedTuple):
    """A tiling, with the source's shape and element type if the text gives them."""

    tiling: Tiling
    shape: tuple[int, ...] | None
    element_type: str | None


class Scanner:
    """A position in a user's text. Space between tokens is skipped."""

    def __init__(self, name: str, text: Any) -> None:
        if not isinstance(text, str):
            raise TypeError(f"{name} must be a string, got {reprlib.repr(text)}.")
        if len(text) > MAX_LENGTH:
            raise ValueError(
                f"{name} has {len(text)} characters, past the limit of {MAX_LENGTH}. "
                "Pass the one layout alone."
            )
        text = text.strip()
        while len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
            text = text[1:-1].strip()
        self.text = text
        self.start = 0  # Of the last token that was looked for.
        self.position = 0

    def take(self, pattern: str) -> str | None:
        """The next token if it matches the regular expression."""
        self.start = self.position = _SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
        found = re.compile(pattern).match(self.text, self.position)
        if not found:
            return None
        self.position = found.end()
        return found[0]

    def expect(self, pattern: str, what: str) -> str:
        token = self.take(pattern)
        if token is None:
            found = self.text[self.start : self.start + 1]
            self.fail(f"expected {what}, found {repr(found) if found else 'the end'}")
        return token

    def at_end(self) -> bool:
        return self.take(r"\Z") is not None

    def number(self, what: str, least: int = 0) -> int:
        digits = self.expect("[0-9]+", what)
        if len(digits) > 20 or int(digits) > MAX_ELEMENTS:
            self.fail(f"{what} is past the limit of 2**48")
        if int(digits) < least:
            self.fail(f"{what} must be at least {least}")
        return int(digits)

    def items(self, item: Callable[[], _T], closer: str, shown: str) -> list[_T]:
        """Items between commas, up to `closer`, which is left for the caller."""
        items: list[_T] = []
        while self.take(f"(?={closer})") is None:
            if items:
                self.expect(",", f"',' or {shown}")
            items.append(item())
            self.check_count(len(items))
        return items

    def check_count(self, dimensions: int) -> None:
        if dimensions > MAX_RANK:
            self.fail(f"this goes past the limit of {MAX_RANK} dimensions")

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        at = self.start if at is None else at
        line_start = self.text.rfind("\n", 0, at) + 1
        before = self.text[max(line_start, at - _SHOWN) : at]
        after = self.text[at : at + _SHOWN].partition("\n")[0]
        line = "".join(char if char.isprintable() else " " for char in before + after)
        place = f"column {at - line_start + 1}"
        if "\n" in self.text:
            place = f"line {len(self.text[: at + 1].splitlines()) or 1}, {place}"
        raise ValueError(f"{problem}, at {place}:\n    {line}\n    {' ' * len(before)}^")
