"""One run of the optimiser: its options, and the record of what it did."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

from jaxpack.rewrites.graph import Graph, Node, Value
from jaxpack.rewrites.report import LayoutChange, Rewrite

# What a rewrite returns if it applies: a function that builds the replacement.
Proposal: TypeAlias = Callable[[Graph], Value]
LocalRewrite: TypeAlias = Callable[[Node, "Context"], Proposal | None]


@dataclasses.dataclass
class Context:
    optimizer: Callable[..., Graph]  # The driver, for rewrites that try it on a body.
    control: Callable[[Rewrite], Any] | None
    constant_bytes_left: int
    done: list[Rewrite] = dataclasses.field(default_factory=list)
    kept: list[LayoutChange] = dataclasses.field(default_factory=list)
    packed_bodies: dict[Any, Graph | None] = dataclasses.field(default_factory=dict)
    folded: dict[Any, Any] = dataclasses.field(default_factory=dict)
    _answers: dict[tuple[str, Node], bool] = dataclasses.field(default_factory=dict)

    def allows(self, name: str, node: Node) -> bool:
        """Asks `control`, once for each rewrite of each node."""
        if self.control is None:
            return True
        if (name, node) not in self._answers:
            answer = self.control(_describe(name, node))
            self._answers[name, node] = answer is None or bool(answer)
        return self._answers[name, node]

    def has_vetoed(self, name: str, node: Node) -> bool:
        return not self._answers.get((name, node), True)

    def record(self, name: str, node: Node) -> None:
        self.done.append(_describe(name, node))


def _describe(name: str, node: Node) -> Rewrite:
    aval = node.outputs[0].aval
    return Rewrite(name, node.name, aval.shape, aval.dtype, node.origin.source_info)
