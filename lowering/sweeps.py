"""When loops should sweep a few rows of the unpacked array from end to end, and how many."""

from __future__ import annotations

import math

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Side
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.stretches import lengthen_stream


def gains_by_whole_rows(block: Block, carving: Carving, width: int, side: Side, cpu: Cpu) -> bool:
    """Whether the rows of `side` are long, and the few that move together stay in the L1 cache."""
    size = width * carving.box.points()
    if size < _smallest_swept(block, side, cpu):
        return False
    trial = carving.copy()
    take_stretch(block, trial, width, side)
    along = trial.next_loop(side, trial.span(side, width), tuning.STREAM_GAP)
    if along is None or along.size < tuning.SHORTEST_SWEEP:
        return False
    if boxes.crowding(boxes.offsets(trial.taken, side)) > tuning.CACHE_WAYS:
        return False
    is_scattered = getattr(along, boxes.OTHER_SIDE[side]) >= tuning.SCATTERED_STRETCHES
    if block.kind is Kind.PERMUTE:
        return bool(is_scattered)  # Or the other side is one stream, and better followed.
    if len(trial.taken) > len(carving.taken) + 1:
        return False  # The kernel keeps only two loops in registers.
    # Two such zips fill all the rows, so each step would fetch just two lines from a new page.
    moves_in_pairs = 2 * len(block.rows) == tuning.MOST_ZIPPED_ROWS
    return not (moves_in_pairs and is_scattered and size > tuning.LARGEST_CACHED_RESULT)


def unzips_crowded_panels(block: Block, carving: Carving, width: int) -> bool:
    """Whether a sweep along the rows would read one cache set, and one down them write many."""
    if not block.is_zip or width * carving.box.points() <= tuning.L2_CACHE:
        return False
    down, along = (carving.next_loop(side, carving.span(side, width)) for side in boxes.SIDES)
    if not (down and along):
        return False
    is_crowded = along.read >= tuning.SCATTERED_STRETCHES and along.read % tuning.CROWDED_PANEL == 0
    rows = math.gcd(tuning.PAGE, down.write, *block.places("write"))
    most = tuning.SPREAD_ROWS[len(block.rows) >= tuning.SWEPT_ROWS]
    return is_crowded and down.size >= tuning.SHORTEST_SWEEP and tuning.CACHE_LINE <= rows <= most


def take_stretch(block: Block, carving: Carving, width: int, side: Side) -> None:
    """Takes enough rows of `side` for a few lines in a row on the other."""
    if block.is_zip and block.streams:
        rows = width * carving.points() // carving.span(side, width)
        stretch = tuning.MOST_ZIPPED_ROWS // rows * carving.span(boxes.OTHER_SIDE[side], width)
        stretch = min(max(tuning.STREAMED_STRETCH, stretch), tuning.STREAM)
    elif block.is_zip:
        stretch = _zipped_stretch(block, carving, width, side)
    elif block.is_staged:
        stretch = tuning.SWEPT_STRETCH
    else:
        stretch = min(max(tuning.SWEPT_STRETCH, tuning.SWEPT_ROWS * block.length), tuning.STREAM)
    lengthen_stream(carving, width, boxes.OTHER_SIDE[side], stretch)


def _smallest_swept(block: Block, side: Side, cpu: Cpu) -> float:
    """The bytes from which a box of such blocks may gain by whole rows."""
    if block.kind is Kind.PERMUTE and cpu.amd_family >= ZEN_5:
        shares_lines = block.length < tuning.CACHE_LINE
        if shares_lines or len(block.rows) < tuning.SWEPT_ROWS:
            return tuning.L2_CACHE
    if cpu.is_older_amd and block.is_zip:
        return tuning.L2_CACHE
    if cpu.is_older_amd and block.kind is Kind.RUN and 0 < block.length <= tuning.LONGEST_SWEPT_RUN:
        writes_parts = side == "write" and block.length < tuning.CACHE_LINE
        return tuning.LARGEST_CACHED_RESULT if writes_parts else tuning.SMALLEST_SWEPT_RUNS
    return math.inf


def _zipped_stretch(block: Block, carving: Carving, width: int, side: Side) -> int:
    """A zip of a few lines takes half as many rows, if they would overfill a cache set."""
    lines = len(block.rows)
    stretch = min(tuning.SWEPT_STRETCH, tuning.MOST_ZIPPED_ROWS // lines * tuning.CACHE_LINE)
    if lines >= tuning.SWEPT_ROWS:
        return stretch
    trial = carving.copy()
    lengthen_stream(trial, width, boxes.OTHER_SIDE[side], stretch)
    is_crowded = boxes.crowding(boxes.offsets(trial.taken, side)) > tuning.CACHE_WAYS
    return stretch // 2 if is_crowded else stretch
