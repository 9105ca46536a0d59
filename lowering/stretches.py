"""Taking the loops that lengthen what a tile reads and writes in a row."""

from __future__ import annotations

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.boxes import Side
from jaxpack.lowering.carving import Carving


def lengthen_streams(
    carving: Carving, width: int, most_bytes: int, read: int, write: int, gap: int = 0
) -> None:
    """Takes loops that lengthen the shorter of the two streams, up to `read` and `write` bytes.

    A stream goes on across `gap` bytes.
    """
    streams: dict[Side, int] = {"write": write, "read": read}
    growing = list(streams)
    while growing:
        side = min(growing, key=lambda side: carving.span(side, width, gap))
        span = carving.span(side, width, gap)
        steps = min(most_bytes // (width * carving.points()), streams[side] // span)
        loop = carving.next_loop(side, span, gap)
        if loop is None or steps < 2:
            growing.remove(side)
        else:
            carving.take(loop, steps, side)


def lengthen_stream(carving: Carving, width: int, side: Side, goal: int) -> None:
    read, write = (goal, 0) if side == "read" else (0, goal)
    lengthen_streams(carving, width, tuning.CACHE_TILE, read, write, tuning.STREAM_GAP)


def uncrowded_stream(carving: Carving, width: int, side: Side) -> int:
    """How far a small block goes on along `side` before the other's lines evict each other."""
    span = carving.span(side, width)
    loop = carving.next_loop(side, span)
    if loop is None or width * carving.points() > tuning.SMALL_BLOCK:
        return tuning.STREAM
    steps = 2
    while steps < loop.size and steps * span < tuning.STREAM:
        if carving.crowding_with(loop, 2 * steps, boxes.OTHER_SIDE[side]) > tuning.CACHE_WAYS:
            return steps * span
        steps *= 2
    return tuning.STREAM
