"""Blocks that stream whole lines, and so need none of the runs that `drains.py` relays to."""

from __future__ import annotations

import dataclasses
import math

from jaxpack.lowering import boxes, relays, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Box, Side
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, Route, nest_around
from jaxpack.lowering.permutes import permute_block
from jaxpack.lowering.staging import staged_nest
from jaxpack.lowering.zips import take_span, zip_block

_WORD = 8  # Bytes. Eight lines of such words fit the registers.


def line_drain(whole: Box, direct: Block, width: int, packs: bool, cpu: Cpu) -> Route | None:
    """For a box whose `direct` block would need a relay to stream."""
    box = boxes.merged(whole)
    if direct.kind is Kind.PERMUTE and (permuted := _streamed_permute(box, width, packs, cpu)):
        return permuted
    route = _streamed_network(box, direct, width, cpu) if boxes.writes_aligned_rows(box) else None
    return route or (_permute_into_lines(box, width, packs, cpu) if cpu.has_avx512 else None)


def _streamed_network(box: Box, direct: Block, width: int, cpu: Cpu) -> Route | None:
    moves_bytes = direct.is_network and direct.width == 1 and not box.has_padding
    return (
        _streamed_zip(box, width, cpu)
        or staged_nest(box, width, cpu, streams=True)
        or (_byte_relay(box) if moves_bytes else None)
    )


def _permute_into_lines(box: Box, width: int, packs: bool, cpu: Cpu) -> Route | None:
    """As when four runs of 48 bytes become three lines. Only streaming repays so large a tile."""
    route = _streamed_permute(box, width, packs, cpu, in_lines=True)
    if route is None or route[0].moved < (1 - tuning.MOST_LEFT_BY_LINES) * width * box.points():
        return None
    return route if route[0].cycles() < tuning.SLOW_LINE_PERMUTE * route[0].moved else None


def _streamed_permute(
    box: Box, width: int, packs: bool, cpu: Cpu, in_lines: bool = False
) -> Route | None:
    chosen = permute_block(box, width, packs, cpu.narrowest_permute, in_lines)
    if chosen is None:
        return None
    block, carving = chosen
    places = block.length, box.write, *block.pieces, *(loop.write for loop in carving.free)
    if math.gcd(*places) % tuning.CACHE_LINE:
        return None
    return _streamed(block, carving, width), carving.leftovers


def _streamed_zip(box: Box, width: int, cpu: Cpu) -> Route | None:
    carving = Carving(box)
    block = zip_block(carving, width)
    if block is None or (cpu.is_older_amd and _streams_crowded_rows(block, carving, width)):
        return None
    order = Order.READ_ROWS if cpu.is_older_amd else Order.SHORTER_STREAM
    return _streamed(block, carving, width, order), carving.leftovers


def _streams_crowded_rows(zipped: Block, carving: Carving, width: int) -> bool:
    """Zen 3 is slow at that, unless all that it reads along them lies in two cache sets."""
    along = carving.next_loop("write", carving.span("write", width))
    stays_in_sets = along is not None and along.read % tuning.PAGE == 0
    has_crowded_reads = 2 * boxes.crowding(zipped.places("read")) >= len(zipped.rows)
    return boxes.crowding(zipped.places("write")) > 1 and not (stays_in_sets and has_crowded_reads)


def _byte_relay(box: Box) -> Route | None:
    """For bytes, of which one zip would need up to 64 lines.

    The first leg joins the bytes of a few rows into words, and the second transposes those.
    """
    tile = Carving(box)
    if not take_span(tile, 1, "write", _WORD):
        return None
    in_word = len(tile.taken)
    spans: dict[Side, int] = {"write": tuning.ZIP_RELAY_WRITE, "read": tuning.ZIP_RELAY_READ}
    if not all(take_span(tile, 1, side, span) for side, span in spans.items()):
        return None
    order = tile.taken[:in_word] + sorted(tile.taken[in_word:], key=lambda loop: loop.read)
    fill, drain = map(_leg, relays.leg_boxes(order, 1, packs=True))
    if not (fill and drain):
        return None
    legs = [nest_around(*fill, 1, Order.SHORTER_STREAM)], [_streamed(*drain, 1)]
    return relays.relay(tile, 1, tile.points(), *legs), tile.leftovers


def _leg(box: Box) -> tuple[Block, Carving] | None:
    carving = Carving(boxes.merged(box))
    block = zip_block(carving, 1)
    return (block, carving) if block else None


def _streamed(
    block: Block, carving: Carving, width: int, order: Order = Order.SHORTER_STREAM
) -> Nest:
    return nest_around(dataclasses.replace(block, streams=True), carving, width, order)
