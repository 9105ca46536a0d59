"""A jaxpr as a graph that can be edited and then run again."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.core import ShapedArray
from jax.extend import source_info_util
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from jaxpack import _compat
from jaxpack._op_kinds import ELEMENTWISE, LAYOUT_CHANGES, RESHAPES

# A nested jit with no layout change is opened only if it is this small. Larger
# ones stay shared, which keeps compilation short.
_INLINED_EQUATIONS = 64

_FOLDABLE = ELEMENTWISE | RESHAPES | LAYOUT_CHANGES | {"iota", "pad", "rev", "slice", "transpose"}


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    aval: Any
    producer: Node | None = None
    bound: Any = None  # The literal, or the array or tracer that is closed over.
    is_constant: bool = False  # It can be computed before the program runs.
    shields: Any = None  # The layout whose padding gets no gradient through this identity.
    users: dict[Node, None] = dataclasses.field(default_factory=dict)

    @property
    def op(self) -> str:
        return self.producer.name if self.producer else ""


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    primitive: Any
    params: dict[str, Any]
    inputs: list[Value]
    origin: Any  # The equation that gives this node its source location and context.
    outputs: list[Value] = dataclasses.field(default_factory=list)
    function: Callable[..., Any] | None = None  # Runs in place of the primitive.
    has_effects: bool = False
    is_dead: bool = False
    # On a layout change: the padding is unspecified, and no result depends on it.
    has_junk_padding: bool = False
    why_kept: str | None = None

    @property
    def name(self) -> str:
        return self.primitive.name if self.primitive else "result"

    def callable(self) -> Callable[..., list[Any]]:
        return self.function or functools.partial(bind, self.primitive, self.params)


class Graph:
    """The equations of one jaxpr, with plain nested jits opened."""

    def __init__(self, jaxpr: Any, consts: Sequence[Any], known: Sequence[Any]) -> None:
        """`known` has, for each input, its constant value or None."""
        self.inputs = [
            Value(var.aval) if value is None else bound_value(value, var.aval)
            for var, value in zip(jaxpr.invars, known, strict=True)
        ]
        self.origin: Any = None  # Of the node that is being rewritten.
        self.fresh: list[Node] = []
        self.cache: dict[Any, Any] = {}
        self._effects: list[Node] = []
        self.result = Node(None, {}, self._splice(jaxpr, consts, self.inputs), None)

    def add(self, node: Node, avals: Sequence[Any]) -> list[Value]:
        for value in node.inputs:
            value.users[node] = None
        is_constant = all(value.is_constant for value in node.inputs) and _is_foldable(node, avals)
        node.outputs = [Value(aval, node, None, is_constant) for aval in avals]
        self.fresh.append(node)
        return node.outputs

    def call(self, function: Callable[..., Any], *inputs: Value, **static: Any) -> Value:
        """Adds the equations of `function(*inputs, **static)`."""
        avals = tuple(value.aval for value in inputs)
        key = (function, avals, *static.items())
        if key not in self.cache:
            self.cache[key] = jax.make_jaxpr(functools.partial(function, **static))(*avals)
        traced = self.cache[key]
        return self._splice(traced.jaxpr, traced.consts, inputs)[0]

    def replace(self, old: Value, new: Value) -> None:
        if new.aval.weak_type != old.aval.weak_type:
            new = self.call(_compat.with_weak_type, new, weak_type=old.aval.weak_type)
        users, old.users = old.users, {}
        for user in users:
            user.inputs = [new if value is old else value for value in user.inputs]
        new.users.update(users)
        self._release(old.producer)

    def schedule(self) -> list[Node]:
        """The live nodes, in an order that keeps that of effects. Recounts users."""
        order: list[Node] = []
        seen: set[Node] = set()
        for root in (*self._effects, self.result):
            stack = [(root, iter(root.inputs))] if root not in seen else []
            seen.add(root)
            while stack:
                node, operands = stack[-1]
                for value in operands:
                    if value.producer and value.producer not in seen:
                        seen.add(value.producer)
                        stack.append((value.producer, iter(value.producer.inputs)))
                        break
                else:
                    order.append(stack.pop()[0])
        for node in order:
            node.is_dead = False
            for value in (*node.inputs, *node.outputs):
                value.users.clear()
        for node in order:
            for value in node.inputs:
                value.users[node] = None
        self.fresh.clear()
        return order[:-1]

    def run(self, *args: Any) -> list[Any]:
        """Binds the graph's primitives, under whatever transformation is active."""
        env = dict(zip(self.inputs, args, strict=True))

        def read(value: Value) -> Any:
            return env[value] if value.producer or value.bound is None else value.bound

        for node in self.schedule():
            info = node.origin.source_info
            names = source_info_util.current_name_stack() + info.name_stack
            with (
                source_info_util.user_context(info.traceback, name_stack=names),
                node.origin.ctx.manager,
            ):
                results = node.callable()(*map(read, node.inputs))
            env.update(zip(node.outputs, results, strict=True))
        return [read(value) for value in self.result.inputs]

    def _splice(self, jaxpr: Any, consts: Sequence[Any], inputs: Sequence[Value]) -> list[Value]:
        env = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, const in zip(jaxpr.constvars, consts, strict=True):
            env[var] = bound_value(const, var.aval)

        def read(atom: Any) -> Value:
            return bound_value(atom.val, atom.aval) if isinstance(atom, Literal) else env[atom]

        for eqn in jaxpr.eqns:
            operands = [read(atom) for atom in eqn.invars]
            if self._is_worth_opening(eqn):
                body = eqn.params["jaxpr"]
                results = self._splice(body.jaxpr, body.consts, operands)
            else:
                node = Node(eqn.primitive, eqn.params, operands, self.origin or eqn)
                results = self.add(node, [var.aval for var in eqn.outvars])
                if eqn.effects:
                    node.has_effects = True
                    self._effects.append(node)
            env.update(zip(eqn.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _is_worth_opening(self, eqn: JaxprEqn) -> bool:
        if not _compat.is_plain_jit(eqn):
            return False
        body = eqn.params["jaxpr"].jaxpr
        if body not in self.cache:
            self.cache[body] = len(body.eqns) <= _INLINED_EQUATIONS or any(layout_changes(body))
        return bool(self.cache[body])

    def _release(self, node: Node | None) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            if not node or node.is_dead or node.has_effects or any(v.users for v in node.outputs):
                continue
            node.is_dead = True
            for value in node.inputs:
                value.users.pop(node, None)
                pending.append(value.producer)


def bound_value(array: Any, aval: Any) -> Value:
    is_constant = isinstance(aval, ShapedArray) and not isinstance(array, jax.core.Tracer)
    return Value(aval, None, array, is_constant)


def bind(primitive: Any, params: dict[str, Any], *args: Any) -> list[Any]:
    results = primitive.bind(*args, **primitive.get_bind_params(params))
    return list(results) if primitive.multiple_results else [results]


def layout_changes(jaxpr: Any) -> Iterator[Any]:
    """Every pack and unpack in `jaxpr`, at any depth."""
    for eqn in jaxpr.eqns:
        if eqn.primitive.name in LAYOUT_CHANGES:
            yield eqn
        for body in jaxprs_in_params(eqn.params):
            yield from layout_changes(body)


def _is_foldable(node: Node, avals: Sequence[Any]) -> bool:
    if node.name == "broadcast_in_dim":
        # Folding a real broadcast would store what costs nothing to recompute.
        return bool(avals[0].size == node.inputs[0].aval.size)
    return node.name in _FOLDABLE and isinstance(avals[0].size, int)
