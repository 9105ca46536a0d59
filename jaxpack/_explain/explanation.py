"""What `Tiling.explain` returns."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend.backend import backends, get_backend

from jaxpack._explain import diagram, svg
from jaxpack._layout import Layout, Shape, format_shape
from jaxpack.lowering import native
from jaxpack.lowering.choice import choose, resolve_strategy
from jaxpack.lowering.forms import Form, Site

_STRATEGY_OF = {Form.NATIVE: "native", Form.PALLAS: "auto"}  # No other name asks for Pallas.


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What a tiling does to one shape. `str()` gives text; a notebook shows a picture.

    Attributes:
      packed_shape: The shape of the packed array.
      padding_share: The share of it that is padding, or None if that is symbolic.
      is_pad_like: Whether no element changes its order.
      strategy: What a pack that stands alone would use on the default device.
    """

    packed_shape: Shape
    padding_share: float | None
    is_pad_like: bool
    strategy: str
    _lines: list[str]
    _grids: list[diagram.Grid]

    def __repr__(self) -> str:
        lines = list(self._lines)
        for grid in self._grids:
            width = max(len(cell.label) for row in grid.rows for cell in row)
            lines += ["", grid.title]
            lines += ["  " + " ".join(cell.label.rjust(width) for cell in row) for row in grid.rows]
        return "\n".join(lines)

    def _repr_svg_(self) -> str:
        return svg.draw(self._lines, self._grids)


def _default_platform() -> str:
    """As lowering names it. `jax.default_backend` calls CUDA and ROCm alike "gpu"."""
    return next(name for name, backend in backends().items() if backend is get_backend())


def explain(title: str, layouts: Sequence[Layout], dtype: Any) -> Explanation:
    shape, packed_shape = layouts[0].shape, layouts[-1].packed_shape
    asked = resolve_strategy(None)
    site = Site((_default_platform(),), cpu=native.cpu())
    form, reason = choose(asked, layouts[-1], dtype, True, site)
    strategy = asked if asked != "auto" else _STRATEGY_OF.get(form, "portable")
    is_pad_like = all(layout.is_pad_like for layout in layouts)
    total = math.prod(packed_shape)
    spare = total - math.prod(shape)
    share = None
    padding = f"{spare} elements"
    if spare == 0 or (isinstance(spare, int) and isinstance(total, int)):
        share = spare / total if spare != 0 else 0.0
        padding = f"{share:.1%}, {spare} of {total} elements"
    steps = [step for layout in layouts for step in _steps(layout)] or ["none"]
    rows = [
        ("source", f"{format_shape(shape)} {dtype}"),
        ("packed shape", format_shape(packed_shape)),
        *(("" if i else "steps", step) for i, step in enumerate(steps)),
        ("passes", str(max(1, sum(not layout.is_reshape for layout in layouts)))),
        ("padding", padding),
        ("pad-like", "yes, no element changes its order" if is_pad_like else "no"),
        ("strategy", f"{strategy}, because {reason}"),
    ]
    lines = [title, *(f"{name:14}{text}" for name, text in rows)]
    return Explanation(packed_shape, share, is_pad_like, strategy, lines, diagram.grids(layouts))


def _steps(layout: Layout) -> Iterator[str]:
    reordered = tuple(factor.size for factor in layout.factors)
    if layout.pads:
        yield f"pad to {format_shape(layout.padded_shape)}"
    if layout.split_shape != layout.padded_shape:
        yield f"reshape to {format_shape(layout.split_shape)}"
    if list(layout.permutation) != sorted(layout.permutation):
        yield f"transpose by {list(layout.permutation)} to {format_shape(reordered)}"
    if reordered != layout.packed_shape:
        yield f"reshape to {format_shape(layout.packed_shape)}"
