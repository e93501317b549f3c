"""Loops, branches and scratch arrays that the compiled code keeps, without unrolling.

State is a scalar, or tuples, named tuples and lists of them, nested to any depth. Each lane gets
exactly what plain Python gives for its own values, whatever its neighbours do.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .graph import (
    BOOL,
    FLOAT32,
    INT,
    INT_MASK,
    Expr,
    Kind,
    Scalar,
    TraceError,
    cast,
    current_graph,
    is_tracing,
    kind_of,
)
from .primitives import logical_not, maximum, minimum, precision, select

State = TypeVar("State")


def flatten(tree: Any) -> list[Scalar]:
    """Return the scalars of a nested state, in order."""
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in flatten(item)]
    return [] if tree is None else [tree]


def rebuild(tree: Any, leaves: Iterator[Scalar]) -> Any:
    """The inverse of `flatten`: `leaves` in the structure of `tree`."""
    if not isinstance(tree, tuple | list):
        return None if tree is None else next(leaves)
    items = [rebuild(item, leaves) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def zeros_like(state: State) -> State:
    """Return a state of the same structure and kinds, in which every scalar is 0."""
    graph, kinds = current_graph(), map(kind_of, flatten(state))
    return rebuild(state, (graph.append("copy", [cast(0, kind)], kind) for kind in kinds))


def _paired(old: Any, new: Any) -> Iterator[tuple[Scalar, Scalar]]:
    before, after = flatten(old), flatten(new)
    if len(before) != len(after):
        raise TraceError(f"the state had {len(before)} scalars and came back with {len(after)}")
    return zip(before, after, strict=True)


def choose(condition: Scalar, if_true: State, if_false: State) -> State:
    """Return `if_true` where `condition` holds, else `if_false`: `select` on states."""
    return rebuild(if_true, (select(condition, a, b) for a, b in _paired(if_true, if_false)))


def _variables(state: State) -> State:
    """Return a state of assignable variables, which start with the values of `state`."""
    graph = current_graph()
    kinds = [(x, kind_of(x)) for x in flatten(state)]
    return rebuild(state, (graph.append("variable", [cast(x, k)], k) for x, k in kinds))


def _assign(variables: Any, values: Any, where: Scalar) -> None:
    """Assign `values` to `variables` all at once, in the lanes `where`."""
    graph = current_graph()
    updates = []
    for variable, value in _paired(variables, values):
        if kind_of(value) > variable.kind < FLOAT32:
            raise TraceError("a state that becomes real must start real: write 0.0, not 0")
        value = select(where, cast(value, variable.kind), variable)
        if value is not variable:  # copy first: another assignment may overwrite its source
            updates.append((variable, graph.append("copy", [value], variable.kind)))
    for variable, value in updates:
        variable.needs.append(graph.append("assign", [variable, value], None))


def any_lane(condition: Scalar) -> Scalar:
    """Whether `condition` holds in any active lane. All lanes get the same answer.

    Use it only to skip work. A result that depends on it would depend on a world's neighbours.
    """
    if not isinstance(condition, Expr):
        return condition
    if condition.uniform:  # No block runs without an active lane.
        return cast(condition, BOOL)
    condition = cast(condition, BOOL) & current_graph().mask
    return current_graph().append("any", [condition], BOOL, uniform=True)


def loop(
    count: Scalar,
    body: Callable[[Scalar, State], State],
    state: State,
    done: Callable[[State], Scalar] | None = None,
) -> State:
    """``for i in range(count): if done(state): break; state = body(i, state)``.

    `count` and `i` are the same in all lanes. A lane that is done keeps its state, and the loop
    ends when every lane is. Each scalar of the state keeps the kind that it starts with.
    """
    if not is_tracing():
        for i in range(int(count)):
            if done is not None and done(state):
                break
            state = body(i, state)
        return state
    if isinstance(count, Expr) and not count.uniform:
        raise TraceError("a loop's count must be the same in all lanes: use `done`")
    graph = current_graph()
    state = _variables(state)
    index = graph.append("for", [maximum(cast(count, INT), 0)], INT, uniform=True)
    with graph.nested(index) as block:
        running = True if done is None else logical_not(done(state))
        if running is not True:
            index.needs.append(graph.append("continue_if", [any_lane(running)], None))
            block.mask = block.mask & running
        _assign(state, body(index, state), running)
    return state


def walk(
    first: Scalar, end: Scalar, body: Callable[[Scalar, State], tuple[Scalar, State]], state: State
) -> State:
    """``i = first; while i < end: i, state = body(i, state)``: a loop that may skip forwards.

    `i` is the same in all lanes, and `body` must increase it.
    """
    if not is_tracing():
        while first < end:
            first, state = body(first, state)
        return state
    graph = current_graph()

    def uniform(x: Scalar) -> Scalar:
        if isinstance(x, Expr) and not x.uniform:
            raise TraceError("a walk's index must be the same in all lanes: use `any_lane`")
        return cast(x, INT)

    index, end = graph.append("variable", [uniform(first)], INT, uniform=True), uniform(end)
    state = _variables(state)
    head = graph.append("for", [INT_MASK], INT, uniform=True)
    with graph.nested(head):
        head.needs.append(graph.append("continue_if", [index < end], None))
        following, new = body(index, state)
        following = graph.append("copy", [uniform(following)], INT, uniform=True)
        _assign(state, new, True)
        index.needs.append(graph.append("assign", [index, following], None))
    return state


def branch(condition: Scalar, then: Callable[[], State], otherwise: State) -> State:
    """``then() if condition else otherwise``, with `then` skipped when no lane needs it."""
    if not isinstance(condition, Expr):
        return then() if condition else otherwise
    graph = current_graph()
    state = _variables(otherwise)
    with graph.nested(graph.append("if", [any_lane(condition)], None)) as block:
        where = True if condition.uniform else condition
        block.mask = block.mask & where
        _assign(state, then(), where)
    return state


class Scratch:
    """An array for each world that a loop can index. Write an entry before reading it.

    An index that differs between lanes works, lane by lane. Indices are not checked.
    """

    def __init__(self, size: int, kind: Kind | None = None) -> None:
        self.kind = precision() if kind is None else kind
        self._values: list[Scalar] = [cast(0, self.kind)] * size
        self._node = None
        if is_tracing():
            self._node = current_graph().append("scratch", [], None, data=(self.kind, size))

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Scalar) -> Scalar:
        if self._node is None:
            return self._values[index]
        return current_graph().append("recall", [self._node, cast(index, INT)], self.kind)

    def lower(self, index: Scalar, value: Scalar) -> None:
        """``self[index] = minimum(value, self[index])``, for reals. It needs no masked store."""
        if self._node is None:
            self._values[index] = minimum(value, self._values[index])
            return
        graph = current_graph()
        value = minimum(select(graph.mask, cast(value, self.kind), math.inf), self[index])
        self._node.needs.append(graph.append("keep", [self._node, cast(index, INT), value], None))

    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        if self._node is None:
            self._values[index] = value
            return
        graph = current_graph()
        value = cast(value, self.kind)
        if self._node.block.mask is not graph.mask:
            value = select(graph.mask, value, self[index])
        self._node.needs.append(graph.append("keep", [self._node, cast(index, INT), value], None))
