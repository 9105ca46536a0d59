"""What `optimize` tells its user."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import Any

from jax.extend import source_info_util

from jaxpack._layout import Layout, Shape, format_shape
from jaxpack.rewrites.graph import layout_changes


@dataclasses.dataclass(frozen=True)
class Rewrite:
    """One rewrite, as `control` and the report see it.

    Attributes:
      name: Which rewrite, such as `"cancel_unpack_of_pack"`.
      op: The primitive that it replaces.
      shape: The shape of that op's result.
      dtype: Its dtype.
    """

    name: str
    op: str
    shape: Shape
    dtype: Any
    _source_info: Any = dataclasses.field(repr=False, compare=False)

    @property
    def location(self) -> str:
        """The file and line that made the op."""
        return source_info_util.summarize(self._source_info)

    def __str__(self) -> str:
        return f"{self.name}: {self.op} {format_shape(self.shape)} {self.dtype}"


@dataclasses.dataclass(frozen=True)
class LayoutChange:
    """One pack or unpack.

    Attributes:
      op: `"pack"` or `"unpack"`.
      shape: The unpacked shape.
      packed_shape: The packed shape.
      bytes_moved: The bytes that it reads and writes.
      reason: Why it stayed. Empty in `Report.before`.
    """

    op: str
    shape: Shape
    packed_shape: Shape
    bytes_moved: Any
    reason: str = ""

    def __str__(self) -> str:
        shapes = map(
            format_shape, (self.shape, self.packed_shape)[:: 1 if self.op == "pack" else -1]
        )
        return f"{self.op} {' -> '.join(shapes)}" + (f": {self.reason}" if self.reason else "")


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What `optimize` did to one trace. A change in a loop's body counts once.

    Attributes:
      rewrites: The rewrites made, in order.
      before: The layout changes of the original function.
      after: Those that remain, each with its reason.
    """

    rewrites: tuple[Rewrite, ...]
    before: tuple[LayoutChange, ...]
    after: tuple[LayoutChange, ...]

    @property
    def bytes_before(self) -> Any:
        return sum(change.bytes_moved for change in self.before)

    @property
    def bytes_after(self) -> Any:
        return sum(change.bytes_moved for change in self.after)

    def __repr__(self) -> str:
        lines = [
            f"layout changes: {len(self.before)} before, {len(self.after)} after",
            f"bytes moved: {self.bytes_before} before, {self.bytes_after} after",
        ]
        for title, entries in (("rewrites", self.rewrites), ("remaining", self.after)):
            counts = collections.Counter(map(str, entries))
            lines.append(f"{title}:" if counts else f"{title}: none")
            lines += [f"  {count} x {text}" for text, count in counts.items()]
        return "\n".join(lines)


def changes_in(jaxpr: Any, reason: str = "") -> tuple[LayoutChange, ...]:
    return tuple(
        layout_change(eqn.primitive.name, eqn.params["layout"], eqn.outvars[0].aval.dtype, reason)
        for eqn in layout_changes(jaxpr)
    )


def layout_change(op: str, layout: Layout, dtype: Any, reason: str = "") -> LayoutChange:
    elements = 0 if layout.is_reshape else math.prod(layout.shape) + math.prod(layout.packed_shape)
    return LayoutChange(op, layout.shape, layout.packed_shape, elements * dtype.itemsize, reason)
