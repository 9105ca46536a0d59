"""Layout propagation: unpacks sink and packs rise, until they meet.

One op at a time would stall wherever a step costs more before it saves, so each
sweep finds whole regions that could run packed, and keeps of each the leading
part that saves most.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence

from jaxpack import _sharding
from jaxpack._algebra import same_bytes, ungrouped
from jaxpack._layout import Layout
from jaxpack.rewrites import build, junk, views
from jaxpack.rewrites.cancel import packed_operand
from jaxpack.rewrites.context import Context, Proposal
from jaxpack.rewrites.costs import Ledger
from jaxpack.rewrites.crossings import Crossing, before_broadcast, cross, spread
from jaxpack.rewrites.graph import Graph, Node, Value
from jaxpack.rewrites.opaque_calls import cross_call


def propagate_through_broadcast(node: Node, context: Context) -> Proposal | None:
    """`pack(broadcast(x))` to `broadcast(pack(x))`, where `x` gets only its own tiles."""
    if node.name != "pack" or not _is_broadcast(node.inputs[0]):
        return None
    layout = node.params["layout"]
    if not build.fits_sharding(node.inputs[0].aval, ungrouped(layout)):
        return None

    def hoisted(graph: Graph) -> Value:
        y = _Packer(graph, node.params["strategy"]).packed(node.inputs[0], ungrouped(layout))
        y = build.reshape(graph, y, node.outputs[0].aval)
        is_observed = layout.pads and not node.has_junk_padding
        return junk.refill(graph, y, layout, node.inputs[1]) if is_observed else y

    return hoisted


def sink_unpacks(graph: Graph, context: Context) -> bool:
    return _propagate(graph, context, downward=True)


def raise_packs(graph: Graph, context: Context) -> bool:
    return _propagate(graph, context, downward=False)


@dataclasses.dataclass(eq=False)
class _Region:
    """Layout changes and the ops that they reach. Regions that touch are joined."""

    seed: Node
    parent: _Region | None = None

    def root(self) -> _Region:
        root = self
        while root.parent:
            root = root.parent
        region = self
        while region.parent:
            region.parent, region = root, region.parent
        return root

    def join(self, other: _Region) -> None:
        if other.root() is not self.root():
            other.root().parent = self.root()


def _propagate(graph: Graph, context: Context, downward: bool) -> bool:
    order = graph.schedule()
    packs = collections.defaultdict(list)
    for node in order:
        if node.name == "pack":
            packs[node.inputs[0]].append(node.params["layout"])
    members = collections.defaultdict(list)
    for node, crossing, region in list(_reach(order, context, downward)):
        members[region.root()].append((node, crossing))
        region.seed.why_kept = (
            region.seed.why_kept or f"moving it past {node.name} would save nothing"
        )
    changed = False
    for region, reached in members.items():
        chosen = _best_part(reached, Ledger(packs, context.constant_bytes_left))
        answers = [context.allows(crossing.name, node) for node, crossing in chosen]
        if all(answers):
            packer = _Packer(graph, region.seed.params["strategy"])
            for node, crossing in chosen if downward else reversed(chosen):
                context.record(crossing.name, node)
                packer.rewrite(node, crossing)
        changed |= bool(chosen)  # After a veto, the next sweep plans around it.
    return changed


def _reach(
    order: Sequence[Node], context: Context, downward: bool
) -> Iterator[tuple[Node, Crossing, _Region]]:
    """Each op that the layout of an unpack, or of a pack, can reach."""
    frames: dict[Value, tuple[Layout, _Region]] = {}

    def offer(value: Value, frame: Layout, region: _Region) -> None:
        if frame.is_reshape:
            return
        held, holder = frames.setdefault(value, (frame, region))
        if same_bytes(held, frame):
            holder.join(region)

    # An array that is packed anyway is as good a start as the result of an unpack.
    packed_anyway = {
        node.inputs[0]: (ungrouped(node.params["layout"]), _Region(node))
        for node in order
        if downward and _is_reusable(node) and not node.params["layout"].is_reshape
    }
    for node in order if downward else reversed(order):
        if node.name == ("unpack" if downward else "pack"):
            region = _Region(node)
            value = node.outputs[0] if downward else node.inputs[0]
            offer(value, ungrouped(node.params["layout"]), region)
            continue
        for index, value in enumerate(node.inputs if downward else node.outputs):
            if value in packed_anyway:
                frames.setdefault(value, packed_anyway[value])
            if value not in frames:
                continue
            frame, region = frames[value]
            crossing = cross(node, frame, index if downward else None)
            crossing = crossing or cross_call(node, frame, context)
            if not crossing:
                continue
            if context.has_vetoed(crossing.name, node):
                region.seed.why_kept = f"control vetoed moving it past {node.name}"
                continue
            for operand, needed in _needs(node, crossing):
                if operand in frames or not downward:
                    offer(operand, needed, region)
            offer(node.outputs[0], crossing.result, region)
            yield node, crossing, region
            break


def _best_part(reached: list[tuple[Node, Crossing]], ledger: Ledger) -> list[tuple[Node, Crossing]]:
    best_count, best_saving = 0, 0.5  # Less than a byte is rounding.
    for count, (node, crossing) in enumerate(reached, 1):
        ledger.add(node, crossing, _needs(node, crossing))
        if ledger.saving > best_saving:
            best_count, best_saving = count, ledger.saving
    return reached[:best_count]


def _needs(node: Node, crossing: Crossing) -> list[tuple[Value, Layout]]:
    """The arrays to pack for `node`. A broadcast is redone on its packed operand."""
    needs = []
    for value, frame in zip(node.inputs, crossing.operands, strict=True):
        while _is_broadcast(value):
            value, frame, _ = _broadcast_operand(value, frame)
        needs.append((value, frame))
    return needs


def _is_reusable(node: Node) -> bool:
    """Whether `node` is a pack whose padding can serve as junk: it has no gradient."""
    return node.name == "pack" and all(value.is_constant for value in node.inputs[1:])


def _is_broadcast(value: Value) -> bool:
    node = value.producer
    return node is not None and node.name == "broadcast_in_dim" and not views.is_reshape(node)


def _broadcast_operand(value: Value, frame: Layout) -> tuple[Value, Layout, tuple[int, ...]]:
    node: Node = value.producer  # type: ignore[assignment]
    x, dims = node.inputs[0], tuple(node.params["broadcast_dimensions"])
    return x, *before_broadcast(frame, x.aval.shape, dims)


class _Packer:
    """Rewrites the ops of one region, first to last."""

    def __init__(self, graph: Graph, strategy: str) -> None:
        self._graph = graph
        self._strategy = strategy
        self._packed: dict[tuple[Value, Layout], Value] = {}

    def rewrite(self, node: Node, crossing: Crossing) -> None:
        """`op(x)` to `unpack(op(pack(x)))`. The next op then finds that unpack."""
        graph = self._graph
        graph.origin = node.origin
        y = crossing.apply(graph, list(map(self.packed, node.inputs, crossing.operands)))
        unpacked = build.unpack(graph, y, crossing.result, self._strategy, is_junk=True)
        graph.replace(node.outputs[0], unpacked)

    def packed(self, x: Value, frame: Layout) -> Value:
        if not x.aval.shape and not frame.axes:
            return x
        if (x, frame) not in self._packed:
            self._packed[x, frame] = self._pack(x, frame)
        return self._packed[x, frame]

    def _pack(self, x: Value, frame: Layout) -> Value:
        graph, like = self._graph, _sharding.packed_aval(x.aval, frame)
        if x.producer and x.op == "unpack" and same_bytes(x.producer.params["layout"], frame):
            return packed_operand(graph, x.producer, like, frame)
        if _is_broadcast(x):
            operand, operand_frame, axes = _broadcast_operand(x, frame)
            return spread(graph, self.packed(operand, operand_frame), like, frame, axes)
        for user in x.users:
            if _is_reusable(user) and same_bytes(user.params["layout"], frame):
                return build.reshape(graph, user.outputs[0], like)
        return build.pack(graph, x, frame, self._strategy, None)
