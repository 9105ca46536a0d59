"""The forms that can be emitted, and the site that one is chosen for."""

from __future__ import annotations

import dataclasses
import enum

from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.neighbours import Neighbours


class Form(enum.Enum):
    """What is emitted."""

    NATIVE = "native"
    PALLAS = "Pallas kernel"
    TRANSPOSE = "transpose"
    MERGED_TRANSPOSE = "merged transpose"
    WORDS = "transpose of words"
    GPU_WORDS = "transpose of a view as words"
    ISOLATED = "isolated transpose"
    ISOLATED_ROWS = "isolated transpose of rows"
    ISOLATED_JOINED = "isolated transpose of joined rows"
    ISOLATED_UNROLLED = "isolated transpose of unrolled rows"
    UPDATE_SLICE = "update_slice"
    RESHAPE = "reshape"


@dataclasses.dataclass(frozen=True)
class Site:
    """Where an op is lowered."""

    platforms: tuple[str, ...]
    is_export: bool = False
    is_partitioned: bool = False  # XLA has yet to split the op across devices.
    knows_shards: bool = False  # The types say what each device holds.
    neighbours: Neighbours = Neighbours.NONE
    cpu: Cpu = dataclasses.field(default_factory=Cpu)  # What the op is known to run on.
