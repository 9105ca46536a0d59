"""Taking loops out of a box, innermost first, and splitting those that are too long."""

from __future__ import annotations

import math

from jaxpack.lowering import tuning
from jaxpack.lowering.boxes import Box, Loop, Side, crowding, offsets


class Carving:
    """A box being divided into taken loops, free loops and leftover boxes."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.free = list(box.loops)
        self.taken: list[Loop] = []
        self.leftovers: list[Box] = []

    def copy(self) -> Carving:
        other = Carving(self.box)
        other.free, other.taken, other.leftovers = [*self.free], [*self.taken], [*self.leftovers]
        return other

    def next_loop(self, side: Side, span: int, gap: int = 0) -> Loop | None:
        """The free loop that continues `span` bytes in a row on `side`; see `_continues`."""
        near = (loop for loop in self.free if _continues(getattr(loop, side), span, gap))
        return min(near, key=lambda loop: getattr(loop, side), default=None)

    def run_loop(self, width: int) -> Loop | None:
        """The free loop that is contiguous on both sides."""
        loop = self.next_loop("write", width)
        if loop and (self.box.is_fill or loop.read == width or loop.size - loop.padding == 1):
            return loop
        return None

    def span(self, side: Side, width: int, gap: int = 0) -> int:
        """How many bytes in a row the taken loops cover on `side`, with gaps of up to `gap`."""
        for stride, size in sorted((getattr(loop, side), loop.size) for loop in self.taken):
            if _continues(stride, width, gap):
                width = max(width, stride * size)
        return width

    def has_free_padding(self) -> bool:
        return any(loop.padding for loop in self.free)

    def points(self) -> int:
        return math.prod(loop.size for loop in self.taken)

    def points_left_over(self) -> int:
        return sum(part.points() for part in self.leftovers)

    def share_left_over(self) -> float:
        return self.points_left_over() / self.box.points()

    def crowding_with(self, loop: Loop, steps: int, side: Side) -> int:
        """The `crowding` on `side` if up to `steps` steps of `loop` were taken too."""
        return crowding(offsets([*self.taken, loop._replace(size=min(steps, loop.size))], side))

    def take(self, loop: Loop, steps: int, side: Side) -> Loop:
        return self.take_exactly(loop, share_of(loop, steps, side))

    def take_exactly(self, loop: Loop, steps: int) -> Loop:
        loop = self.leave_over(loop, loop.size % steps)
        self.free.remove(loop)
        if loop.size > steps:
            self.free.append(Loop(loop.size // steps, steps * loop.read, steps * loop.write))
        self.taken.append(loop._replace(size=steps))
        return self.taken[-1]

    def leave_over(self, loop: Loop, steps: int) -> Loop:
        """Makes the last `steps` of a free loop a box of their own, and returns the rest."""
        if not steps:
            return loop
        self.free.remove(loop)
        kept = loop._replace(size=loop.size - steps)
        self.leftovers.append(
            self.box._replace(
                read=self.box.read + kept.size * loop.read,
                write=self.box.write + kept.size * loop.write,
                loops=(*self.taken, *self.free, loop._replace(size=steps)),
            )
        )
        self.free.append(kept)
        return kept


def share_of(loop: Loop, steps: int, side: Side) -> int:
    """About `steps` steps of `loop`, or all of it if that is not many more."""
    steps = max(steps, 2)
    if loop.size < 2 * steps or loop.padding:
        return loop.size
    return _even_share(loop.size, steps, getattr(loop, side))


def _continues(stride: int, span: int, gap: int) -> bool:
    """Whether steps of `stride` follow a span exactly or, with a `gap`, share its cache lines.

    They may also start inside it: a span counts padding, which only the packed side has.
    """
    return stride <= span + gap if gap else stride == span


def _even_share(size: int, steps: int, stride: int) -> int:
    """A count near `steps` that ends on a cache line and, if possible, divides `size`."""
    near = sorted(range(max(2, steps * 2 // 3), 2 * steps), key=lambda n: abs(n - steps))
    aligned = [n for n in near if n * stride % tuning.CACHE_LINE == 0] or near
    return next((n for n in aligned if size % n == 0), aligned[0])
