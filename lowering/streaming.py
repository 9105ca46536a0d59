"""When to write past the caches, by the `footprint` of an op's operand and result together."""

from __future__ import annotations

import math

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.cpu import ZEN_5, Cpu

UNCACHED = math.inf  # A footprint for which all blocks stream that can.


def repays_streaming(footprint: float, cpu: Cpu) -> bool:
    """Whether any block of such an op could."""
    return (cpu.is_amd or cpu.is_newer_intel) and footprint >= tuning.L3_CACHE


def repays_streaming_half(footprint: float, cpu: Cpu) -> bool:
    """For an op that would just fit the cache, if nothing else did."""
    return cpu.amd_family >= ZEN_5 and footprint >= tuning.HALF_STREAMED_SHARE * tuning.L3_CACHE


def should_stream(block: Block, cpu: Cpu, footprint: float) -> bool:
    if cpu.is_older_amd:
        return footprint >= tuning.OLDER_AMD_OVERFLOW * tuning.L3_CACHE
    is_crowded = boxes.crowding(block.places("write")) > tuning.CACHE_WAYS
    if cpu.is_newer_intel and not (block.kind is Kind.RUN or is_crowded):
        return footprint >= tuning.RELAYED_OVERFLOW * tuning.L3_CACHE
    return repays_streaming(footprint, cpu)


def repays_streaming_relay(direct: Block, cpu: Cpu, footprint: float) -> bool:
    if not cpu.is_older_amd or footprint == UNCACHED:
        return True
    # On some machines, a relay only parts the reads of plain runs from their writes.
    is_plain_run = direct.kind is Kind.RUN and not direct.tail
    return not is_plain_run and footprint >= tuning.OLDER_AMD_RELAYED_OVERFLOW * tuning.L3_CACHE


def may_race(footprint: float, cpu: Cpu) -> bool:
    """Whether only timing can tell if such an op should stream; see `kernels/race.h`."""
    return cpu.is_older_amd and footprint >= tuning.RACED_SHARE * tuning.L3_CACHE
