"""Blocks that write whole lines, and so need none of the runs that `drains.py` relays to."""

from __future__ import annotations

import dataclasses
import math
from typing import TypeAlias

from jaxpack.lowering import boxes, relays, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Box, Side
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, nest_around
from jaxpack.lowering.permutes import permute_block
from jaxpack.lowering.staging import staged_nest
from jaxpack.lowering.zips import take_span, zip_block

_WORD = 8  # Bytes. Eight lines of such words fit the registers.

_Route: TypeAlias = tuple[Nest, list[Box]]  # A nest, and the parts that it leaves over.


def line_drain(
    whole: Box, direct: Block, width: int, packs: bool, cpu: Cpu, streams: bool
) -> _Route | None:
    """For a box whose `direct` block would need a relay, to stream or for crowded stores."""
    box = boxes.merged(whole)
    may_permute = streams and direct.kind is Kind.PERMUTE
    permuted = may_permute and _streamed_permute(box, width, packs, cpu)
    return permuted or _aligned_transposes(box, direct, width, cpu, streams)


def _streamed_permute(box: Box, width: int, packs: bool, cpu: Cpu) -> _Route | None:
    chosen = permute_block(box, width, packs, cpu.narrowest_permute)
    if chosen is None:
        return None
    block, carving = chosen
    places = block.length, box.write, *block.pieces, *(loop.write for loop in carving.free)
    if math.gcd(*places) % tuning.CACHE_LINE:
        return None
    return _nest(block, carving, width, True), carving.leftovers


def _aligned_transposes(
    box: Box, direct: Block, width: int, cpu: Cpu, streams: bool
) -> _Route | None:
    """A zip, a staged network or a relay of two zips, if the result has whole lines for them."""
    strides = (loop.write for loop in box.loops if loop.write > tuning.CACHE_LINE)
    if any(offset % tuning.CACHE_LINE for offset in (box.write, *strides)):
        return None
    carving = Carving(box)
    if block := zip_block(carving, width):
        if not streams or (cpu.is_older_amd and _streams_crowded_rows(block, carving, width)):
            return None
        order = Order.READ_ROWS if cpu.is_older_amd else Order.SHORTER_STREAM
        return _nest(block, carving, width, streams, order), carving.leftovers
    if streams and cpu.has_avx512 and (staged := staged_nest(box, width, streams)):
        return staged
    moves_bytes = direct.is_network and direct.width == 1
    return _byte_relay(box, streams) if moves_bytes and not box.has_padding else None


def _streams_crowded_rows(zipped: Block, carving: Carving, width: int) -> bool:
    """Zen 3 is slow at that, unless all that it reads along them lies in two cache sets."""
    along = carving.next_loop("write", carving.span("write", width))
    stays_in_sets = along is not None and along.read % tuning.PAGE == 0
    has_crowded_reads = 2 * boxes.crowding(zipped.places("read")) >= len(zipped.rows)
    return boxes.crowding(zipped.places("write")) > 1 and not (stays_in_sets and has_crowded_reads)


def _byte_relay(box: Box, streams: bool) -> _Route | None:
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
    legs = [_nest(*fill, 1, False)], [_nest(*drain, 1, streams)]
    return relays.relay(tile, 1, tile.points(), *legs), tile.leftovers


def _leg(box: Box) -> tuple[Block, Carving] | None:
    carving = Carving(boxes.merged(box))
    block = zip_block(carving, 1)
    return (block, carving) if block else None


def _nest(
    block: Block, carving: Carving, width: int, streams: bool, order: Order = Order.SHORTER_STREAM
) -> Nest:
    return nest_around(dataclasses.replace(block, streams=streams), carving, width, order)
