"""Sequential programs, in which the lanes share one problem: a search, say, that checks many
samples at once. Control flow is the same in all lanes, and state is assigned rather than returned.

>>> total = jit.Variable(0.0)
>>> for i in jit.span(count):
...     jit.leave_if(total.value > 10.0)
...     with jit.when(entries[i] > 0.0):
...         total.value += entries[i]

A value is *uniform* if it is the same in all lanes by construction. None of this may be used
inside a `loop` or `branch` whose lanes differ.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np

from .control import flatten, rebuild
from .graph import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    INT_MASK,
    Expr,
    Graph,
    Kind,
    Scalar,
    TraceError,
    cast,
    current_graph,
    kind_of,
)
from .memory import native_value, table
from .primitives import logical_not

Function = TypeVar("Function", bound=Callable[..., Any])


def _graph() -> Graph:
    graph = current_graph()
    if graph.mask is not True:
        raise TraceError("sequential code cannot run inside a loop or branch whose lanes differ")
    return graph


def _is_uniform(x: Scalar) -> bool:
    return not isinstance(x, Expr) or x.uniform


def _uniform(x: Scalar, kind: Kind, what: str) -> Scalar:
    if not _is_uniform(x):
        raise TraceError(f"{what} must be the same in all lanes: use any_lane or lane_minimum")
    return cast(x, kind)


def varying(x: Scalar) -> Scalar:
    """x in every lane, as a value that is not uniform."""
    kind = kind_of(x)
    return current_graph().append("copy", [cast(x, kind)], kind) if _is_uniform(x) else x


class Variable:
    """A scalar that can be assigned. It keeps its first value's kind, and is uniform if that is."""

    def __init__(self, value: Scalar, kind: Kind | None = None) -> None:
        kind = kind_of(value) if kind is None else kind
        self._node = _graph().append("mutable", [cast(value, kind)], kind, _is_uniform(value))

    @property
    def value(self) -> Scalar:
        """What it holds at this point."""
        return current_graph().append("copy", [self._node], self._node.kind, self._node.uniform)

    @value.setter
    def value(self, value: Scalar) -> None:
        node = self._node
        if kind_of(value) > node.kind < FLOAT32:
            raise TraceError("a variable that becomes real must start real: write 0.0, not 0")
        if node.uniform:
            _uniform(value, node.kind, "the value of a uniform variable")
        node.needs.append(_graph().append("set", [node, cast(value, node.kind)], None))


@contextmanager
def when(condition: Scalar) -> Iterator[None]:
    """``if condition:``, for a uniform condition."""
    graph = _graph()
    with graph.nested(graph.append("if", [_uniform(condition, BOOL, "a condition")], None)):
        yield


def span(count: Scalar = INT_MASK) -> Iterator[Scalar]:
    """``range(count)`` for a `for` statement, whose body is traced once. By default, endless."""
    graph = _graph()
    index = graph.append("for", [_uniform(count, INT, "a loop's count")], INT, uniform=True)
    with graph.nested(index):
        yield index


def leave_if(condition: Scalar) -> None:
    """``if condition: break``, out of the innermost `span`."""
    graph = _graph()
    stays = logical_not(_uniform(condition, BOOL, "a condition"))
    graph.effects.append(graph.append("continue_if", [stays], None))


class Array:
    """A flat array on the heap, which a kernel reads and writes, and which outlasts a launch.

    It is its own key: bind it to the result of `allocate`, with a batch of one. An index that is
    out of range reaches the last entry instead, so no other memory is ever touched.
    """

    def __init__(self, size: int, kind: Kind) -> None:
        if kind == BOOL or size < 16:
            raise ValueError("an Array holds at least 16 integers or reals: the widest vector")
        self.size, self.kind = size, kind

    def allocate(self) -> np.ndarray:
        """Memory for it, filled with zeros."""
        return np.zeros(self.size, {INT: "u4", FLOAT32: "f4", FLOAT64: "f8"}[self.kind])

    def __getitem__(self, index: Scalar) -> Scalar:
        """One entry, or with an index that differs between lanes, an entry for each."""
        return self._node("read", [cast(index, INT)], self.kind, _is_uniform(index))

    def __setitem__(self, index: Scalar, value: Scalar) -> None:
        args = [_uniform(index, INT, "an index"), _uniform(value, self.kind, "one entry")]
        _graph().effects.append(self._node("write", args, None))

    def lanes(self, first: Scalar) -> Scalar:
        """Consecutive entries, one in each lane."""
        return self._node("read_lanes", [_uniform(first, INT, "an index")], self.kind)

    def set_lanes(self, first: Scalar, value: Scalar) -> None:
        """The reverse of `lanes`."""
        args = [_uniform(first, INT, "an index"), cast(varying(value), self.kind)]
        _graph().effects.append(self._node("write_lanes", args, None))

    def _node(self, op: str, args: list[Scalar], kind: Kind | None, uniform: bool = False) -> Expr:
        declared = table(self, self.kind)
        declared.size = self.size
        return current_graph().append(op, args, kind, uniform, declared)


class _Clock:
    """The key of a table that holds the address of the C library's `clock_gettime`."""

    def __reduce__(self) -> str:
        return "_CLOCK"

    def array_for(self, device: Any, count: int) -> np.ndarray:
        if not device.is_cpu:
            raise ValueError("a kernel that reads the clock runs only on the CPU")
        return self._address

    @cached_property
    def _address(self) -> np.ndarray:
        address = ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value
        return np.array([address], np.uint64).view(np.uint32)


_CLOCK = _Clock()


def clock() -> Scalar:
    """`time.monotonic()` at this point, in float64, so that a kernel can keep a deadline."""
    address = f"*(unsigned long long*)args[{table(_CLOCK, INT).slot}]"
    read = f"long t[2]; ((signed (*)(signed, long*)){address})(1, t); return t[0] + 1e-9 * t[1];"
    return native_value("[&] {{ " + read + " }}()", FLOAT64, uniform=True)


@contextmanager
def _at_top(graph: Graph) -> Iterator[None]:
    """Trace at the top level, ahead of the statement that is open there."""
    stack, graph.stack = graph.stack, [graph.root]
    opened = [graph.root.nodes.pop()] if len(stack) > 1 else []
    yield
    graph.root.nodes += opened
    graph.stack = stack


def subroutine(method: Function) -> Function:
    """Compile a method once, instead of at each call. It cannot call itself.

    Its arguments and its result are nested scalars. It is compiled again for arguments of other
    kinds or uniformity. It sees only its arguments, arrays, and values of the top level.
    """

    @wraps(method)
    def call(self: Any, *args: Any) -> Any:
        graph, values = _graph(), flatten(args)
        signature = tuple((kind_of(x), _is_uniform(x)) for x in values)
        key = method, id(self), signature
        if key not in graph.subroutines:
            with _at_top(graph):
                function = graph.append("function", [], None)
                with graph.nested(function):
                    parameters = [graph.append("parameter", [], *entry) for entry in signature]
                    function.needs += parameters
                    result = method(self, *rebuild(args, iter(parameters)))
                    outputs = [_output(graph, x) for x in flatten(result)]
            graph.subroutines[key] = function, result, outputs, self
        function, result, outputs, _ = graph.subroutines[key]
        values = [cast(x, kind) for x, (kind, _) in zip(values, signature)]
        graph.effects.append(graph.append("call", [function, *values], None))
        return rebuild(result, (output.value for output in outputs))

    return call  # type: ignore[return-value]


def _output(graph: Graph, x: Scalar) -> Variable:
    with _at_top(graph):
        zero = cast(0, kind_of(x))
        output = Variable(zero, kind_of(x))
        output._node.uniform = _is_uniform(x)
    output.value = x
    return output
