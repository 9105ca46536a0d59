"""`Tiling`: a layout that does not depend on a shape."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxpack import _calls, _indexing
from jaxpack._arguments import as_shape, errors_from
from jaxpack._explain.explanation import Explanation, explain
from jaxpack._layout import Shape
from jaxpack._steps import Step, TileStep, passes

_MAX_STEPS = 64


@dataclasses.dataclass(frozen=True)
class Origin:
    """The public call that made a tiling. Pickles hold this and nothing private."""

    maker: Callable[..., Tiling]
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        words = [*map(repr, self.args), *(f"{name}={value!r}" for name, value in self.kwargs)]
        return f"{self.maker.__name__}({', '.join(words)})"


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Tiling:
    """A way to tile arrays, with its inverse.

    A tiling is frozen, hashable and picklable, so it can be a static argument of
    `jax.jit`. Its `repr` evaluates back to it in the `jaxpack` namespace.

    Args:
      inner_dims_pos: The axes to tile, in the order of the tile dimensions.
      inner_tiles: The tile size for each of those axes. None is the whole axis.
      outer_dims_perm: The order of the outer dimensions, as for `numpy.transpose`.

    Examples:
      >>> tiling = jaxpack.Tiling((0, 1), (8, 128))
      >>> y = tiling.pack(jnp.ones((20, 200)), padding_value=0)
      >>> y.shape, tiling.unpack(y, (20, 200)).shape
      ((3, 2, 8, 128), (20, 200))
    """

    _steps: tuple[Step, ...] = dataclasses.field(compare=False)
    _origins: tuple[Origin, ...] = dataclasses.field(compare=False)
    _identity: tuple[Step, ...]

    def __init__(self, inner_dims_pos: Any, inner_tiles: Any, outer_dims_perm: Any = None) -> None:
        with errors_from("Tiling"):
            step = TileStep.parse(inner_dims_pos, inner_tiles, outer_dims_perm)
        args = (step.pos, step.tiles, step.perm) if step.perm else (step.pos, step.tiles)
        _set_steps(self, (step,), (Origin(Tiling, args),))

    def pack(
        self, x: ArrayLike, *, padding_value: Any = None, strategy: str | None = None
    ) -> jax.Array:
        """Tiles `x`. The arguments are those of `jaxpack.pack`."""
        return _calls.pack(self._steps, x, padding_value, strategy)

    def unpack(self, y: ArrayLike, shape: Any, *, strategy: str | None = None) -> jax.Array:
        """Restores the array of `shape` that was packed into `y`."""
        return _calls.unpack(self._steps, y, shape, strategy)

    def packed_shape(self, shape: Any) -> Shape:
        """The shape that an array of `shape` has once packed, padding included.

        Examples:
          >>> jaxpack.Tiling((1, 0), (32, 8)).packed_shape((129, 47))
          (17, 2, 32, 8)
        """
        with errors_from("packed_shape"):
            return passes(self._steps, as_shape(shape))[-1].packed_shape

    def then(self, other: Tiling) -> Tiling:
        """Tiles the packed array again, with the axes of `other` counted on that array.

        Both levels run as one pass over memory, unless `other` pads inside a tile.

        Examples:
          >>> two_level = jaxpack.Tiling((0, 1), (8, 128)).then(jaxpack.Tiling(2, 2))
          >>> two_level.packed_shape((16, 256))
          (2, 2, 4, 128, 2)
        """
        if not isinstance(other, Tiling):
            raise TypeError(
                f"then: other must be a Tiling, got {type(other).__name__}. Build one with "
                "Tiling, from_pattern, from_onednn, from_xla or from_mlir."
            )
        steps = self._steps + other._steps
        if len(steps) > _MAX_STEPS:
            raise ValueError(
                f"then: the chain has {len(steps)} levels, past the limit of {_MAX_STEPS}. "
                "Apply the tilings one after the other."
            )
        return make_tiling(steps, *self._origins, *other._origins)

    def mask(self, shape: Any) -> jax.Array:
        """A boolean array of the packed shape: True on elements, False on padding.

        Examples:
          >>> jaxpack.Tiling(0, 2).mask((3,)).tolist()
          [[True, True], [True, False]]
        """
        with errors_from("mask"):
            return _indexing.mask(passes(self._steps, as_shape(shape)))

    def packed_index(self, shape: Any, index: Any) -> tuple[Any, ...]:
        """Where `x[index]` lies in the packed array.

        Args:
          shape: The shape of the unpacked array `x`.
          index: For each of its axes an integer or an integer array, concrete or
            traced, or `slice(None)` for an axis that is kept whole.

        Returns:
          An index for the packed array.

        Examples:
          >>> jaxpack.Tiling((0, 1), (8, 4)).packed_index((20, 8), (11, 6))
          (1, 1, 3, 2)
        """
        with errors_from("packed_index"):
            return _indexing.packed_index(passes(self._steps, as_shape(shape)), index)

    def packed_spec(self, spec: PartitionSpec) -> PartitionSpec:
        """The packed array's partition spec: each outer dimension is sharded as its axis was.

        Args:
          spec: The spec of the unpacked array, with an entry for each of its axes.

        Examples:
          >>> jaxpack.Tiling((0, 1), (8, 8), (1, 0)).packed_spec(jax.P("x", None))
          P(None, 'x', None, None)
        """
        with errors_from("packed_spec"):
            return _indexing.packed_spec(self._steps, spec)

    def explain(self, shape: Any, *, dtype: Any = "float32") -> Explanation:
        """Describes what packing an array of `shape` does.

        Returns:
          An object that prints as text and shows as a picture in a notebook.

        Examples:
          >>> jaxpack.Tiling(0, 4).explain((6,)).padding_share
          0.25
        """
        with errors_from("explain"):
            return explain(repr(self), passes(self._steps, as_shape(shape)), jnp.dtype(dtype))

    def __repr__(self) -> str:
        first, *rest = self._origins
        return str(first) + "".join(f".then({origin})" for origin in rest)

    def __reduce__(self) -> tuple[Any, ...]:
        *earlier, last = (
            functools.partial(origin.maker, *origin.args, **dict(origin.kwargs))
            for origin in self._origins
        )
        if not earlier:
            return last, ()
        return Tiling.then, (functools.reduce(Tiling.then, (make() for make in earlier)), last())


def make_tiling(steps: Sequence[Step], *origins: Origin) -> Tiling:
    tiling = object.__new__(Tiling)
    _set_steps(tiling, tuple(steps), origins)
    return tiling


def _set_steps(tiling: Tiling, steps: tuple[Step, ...], origins: tuple[Origin, ...]) -> None:
    identity = tuple(s.without_identity_perm() if isinstance(s, TileStep) else s for s in steps)
    vars(tiling).update(_steps=steps, _origins=origins, _identity=identity)
