"""The expression graph: traced scalars, constant folding and shared subexpressions.

A formula is ordinary Python over a generic scalar. On numbers it computes; on `Expr` it records.
Constants stay Python numbers, so a product with a structural zero never becomes a node. Folding
treats ``0 * x`` as 0 even where x may be NaN or infinite at run time.
"""

from __future__ import annotations

import enum
import numbers
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Scalar: TypeAlias = Any
"""A Python number or an `Expr`."""

INT_MASK = 0xFFFFFFFF


class TraceError(TypeError):
    """A formula did something that cannot be recorded."""


class Kind(enum.IntEnum):
    """Type of a scalar, in order of promotion.

    INT is 32 bits wide and wraps. It compares, shifts and divides as unsigned, and becomes a real
    as signed, so that ``select(c, 1, -1) * x`` is what it looks like.
    """

    BOOL = 0
    INT = 1
    FLOAT32 = 2
    FLOAT64 = 3


BOOL, INT, FLOAT32, FLOAT64 = Kind


@dataclass(eq=False)
class Block:
    """Straight-line code: the top level, or the body of a loop or a branch."""

    owner: Expr | None = None
    mask: Scalar = True  # the lanes for which this block really runs
    nodes: list[Expr] = field(default_factory=list)
    shared: dict[tuple[Any, ...], Expr] = field(default_factory=dict)
    open: bool = True


class Expr:
    """A traced scalar, or a statement (then `kind` is None).

    A `uniform` node has the same value in every lane and is computed once. `needs` lists the
    statements that must be kept if this node is: a variable's assignments, a loop's exit.
    """

    __slots__ = ("args", "block", "data", "id", "kind", "needs", "op", "uniform")
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operator

    op: str
    args: tuple[Scalar, ...]
    kind: Any
    uniform: bool
    data: Any
    block: Block
    id: int
    needs: list[Expr]

    def __bool__(self) -> bool:
        raise TraceError("a traced value has no truth value: use jit.select, jit.branch, & and |")

    def __float__(self) -> float:
        raise TraceError("a traced value is not a number yet: use jit.sin, jit.sqrt and the like")

    def __hash__(self) -> int:
        return self.id

    def __add__(self, other: Scalar) -> Scalar:
        return _add(self, other)

    def __sub__(self, other: Scalar) -> Scalar:
        return _sub(self, other)

    def __rsub__(self, other: Scalar) -> Scalar:
        return _sub(other, self)

    def __mul__(self, other: Scalar) -> Scalar:
        return _mul(self, other)

    def __truediv__(self, other: Scalar) -> Scalar:
        return _div(self, other)

    def __rtruediv__(self, other: Scalar) -> Scalar:
        return _div(other, self)

    def __neg__(self) -> Scalar:
        return self.args[0] if self.op == "neg" else operation("neg", self)

    def __abs__(self) -> Scalar:
        return abs(self.args[0]) if self.op == "neg" else operation("abs", self)

    def __pow__(self, exponent: int) -> Scalar:
        if not isinstance(exponent, int) or exponent < 0:
            raise TraceError("only powers 0, 1, 2, ... can be traced: use jit.sqrt or jit.exp")
        return 1.0 if exponent == 0 else self * self ** (exponent - 1)

    def __lt__(self, other: Scalar) -> Scalar:
        return _compare("lt", self, other)

    def __le__(self, other: Scalar) -> Scalar:
        return _compare("le", self, other)

    def __gt__(self, other: Scalar) -> Scalar:
        return _compare("lt", other, self)

    def __ge__(self, other: Scalar) -> Scalar:
        return _compare("le", other, self)

    def __eq__(self, other: Scalar) -> Scalar:  # type: ignore[override]
        return _compare("eq", self, other)

    def __ne__(self, other: Scalar) -> Scalar:  # type: ignore[override]
        return _compare("ne", self, other)

    def __and__(self, other: Scalar) -> Scalar:
        if not isinstance(other, Expr):
            if not other:
                return False if self.kind == BOOL else 0
            if self.kind == BOOL or other == INT_MASK:
                return self
        return operation("and", self, other)

    def __or__(self, other: Scalar) -> Scalar:
        if not isinstance(other, Expr):
            if not other:
                return self
            if self.kind == BOOL:
                return True
        return operation("or", self, other)

    def __xor__(self, other: Scalar) -> Scalar:
        return operation("xor", self, other)

    def __lshift__(self, other: Scalar) -> Scalar:
        return operation("shl", self, other)

    def __rshift__(self, other: Scalar) -> Scalar:
        return operation("shr", self, other)

    def __floordiv__(self, other: Scalar) -> Scalar:
        return _on_integers("div", self, other)

    def __mod__(self, other: Scalar) -> Scalar:
        return _on_integers("mod", self, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


class Graph:
    """The record of one trace. `precision` is the kind that plain floats take."""

    def __init__(self, precision: Kind = FLOAT32) -> None:
        self.precision = precision
        self.root = Block()
        self.stack = [self.root]
        self.nodes: list[Expr] = []
        self.effects: list[Expr] = []  # the statements that are kept for their own sake
        self.arrays: dict[Any, Any] = {}  # kernel arguments, by the key they were declared under

    @property
    def mask(self) -> Scalar:
        """The lanes for which the code now being traced really runs."""
        return self.stack[-1].mask

    def append(
        self,
        op: str,
        args: Sequence[Scalar],
        kind: Kind | None,
        uniform: bool = False,
        data: Any = None,
    ) -> Expr:
        """Record a node that is never shared."""
        if any(isinstance(a, Expr) and not a.block.open for a in args):
            raise TraceError("a value escaped from its loop, branch or kernel: return it instead")
        node = Expr()
        node.op, node.args, node.kind, node.uniform = op, tuple(args), kind, uniform
        node.data, node.block, node.id, node.needs = data, self.stack[-1], len(self.nodes), []
        self.nodes.append(node)
        node.block.nodes.append(node)
        return node

    def share(self, op: str, args: Sequence[Scalar], kind: Kind, data: Any = None) -> Expr:
        """Record a pure node, or find its twin in an enclosing block."""
        key = (op, kind, data, *[a.id if isinstance(a, Expr) else repr(a) for a in args])
        for block in self.stack:
            if key in block.shared:
                return block.shared[key]
        uniform = all(a.uniform for a in args if isinstance(a, Expr))
        node = self.stack[-1].shared[key] = self.append(op, args, kind, uniform, data)
        return node

    @contextmanager
    def nested(self, owner: Expr) -> Iterator[Block]:
        """Trace the body of the loop or branch `owner`."""
        owner.data = block = Block(owner, self.mask)
        self.stack.append(block)
        yield block
        self.stack.pop().open = False

    @contextmanager
    def tracing(self) -> Iterator[Graph]:
        """Make this the graph that operations are recorded in."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)
            self.root.open = False

    def live(self) -> set[int]:
        """Ids of the nodes that some effect depends on."""
        seen: set[int] = set()
        todo: list[Any] = list(self.effects)
        while todo:
            node = todo.pop()
            if isinstance(node, Expr) and node.id not in seen:
                seen.add(node.id)
                todo += [*node.args, *node.needs, node.block.owner]
        return seen


_current: ContextVar[Graph | None] = ContextVar("glass_graph", default=None)


def is_tracing() -> bool:
    """Whether a kernel is being traced on this thread."""
    return _current.get() is not None


def current_graph() -> Graph:
    """The graph being traced on this thread."""
    graph = _current.get()
    if graph is None:
        raise TraceError("this works only while a kernel is being traced")
    return graph


def is_zero(x: Scalar) -> bool:
    """Whether x is a structural zero: known to be 0 before anything runs."""
    return not isinstance(x, Expr) and x == 0


def kind_of(*values: Scalar) -> Kind:
    """The kind that `values` combine to. Plain floats adapt to the traced reals among them."""
    kind, has_float = BOOL, False
    for x in values:
        if isinstance(x, Expr):
            kind = max(kind, x.kind)
        elif isinstance(x, float):
            has_float = True
        elif isinstance(x, numbers.Integral):
            kind = kind if isinstance(x, bool) else max(kind, INT)
        else:
            has_float |= isinstance(x, numbers.Real)
    if has_float and kind < FLOAT32:
        return current_graph().precision if is_tracing() else FLOAT64
    return kind


def cast(x: Scalar, kind: Kind) -> Scalar:
    """Convert x. A real becomes an INT by truncation, modulo 2**32, and must be below 2**31."""
    if not isinstance(x, Expr):
        return bool(x) if kind == BOOL else int(x) & INT_MASK if kind == INT else float(x)
    if x.kind == kind:
        return x
    if kind == BOOL:
        return x != 0
    if x.kind == BOOL:
        return current_graph().share("select", (x, cast(1, kind), cast(0, kind)), kind)
    return current_graph().share("cast", (x,), kind)


def operation(op: str, *args: Scalar) -> Expr:
    """Record `op` on arguments promoted to their common kind, which is the result's."""
    kind = kind_of(*args)
    if kind == BOOL and op not in ("and", "or", "xor", "not"):
        kind = INT
    return current_graph().share(op, [cast(a, kind) for a in args], kind)


def _compare(op: str, a: Scalar, b: Scalar) -> Expr:
    kind = max(kind_of(a, b), INT)
    return current_graph().share(op, (cast(a, kind), cast(b, kind)), BOOL)


def _on_integers(op: str, a: Scalar, b: Scalar) -> Expr:
    if kind_of(a, b) != INT:
        raise TraceError("// and % are traced on integers only: use jit.floor")
    return operation(op, a, b)


def _is_negation(x: Scalar) -> bool:
    return isinstance(x, Expr) and x.op == "neg" and x.kind >= FLOAT32


def _commute(op: str, a: Expr, b: Scalar) -> Expr:
    return operation(op, b, a) if isinstance(b, Expr) and b.id < a.id else operation(op, a, b)


# Negations move outwards, where sums absorb them and twins can be recognised.
def _add(a: Expr, b: Scalar) -> Scalar:
    if is_zero(b):
        return cast(a, kind_of(a, b))
    if _is_negation(b):
        return _sub(a, b.args[0])
    if _is_negation(a):
        return _sub(b, a.args[0])
    return _commute("add", a, b)


def _sub(a: Scalar, b: Scalar) -> Scalar:
    if is_zero(b):
        return cast(a, kind_of(a, b))
    if is_zero(a):
        return -cast(b, kind_of(a, b))
    if _is_negation(b):
        return a + b.args[0]
    if _is_negation(a):
        return -(a.args[0] + b)
    return operation("sub", a, b)


def _mul(a: Expr, b: Scalar) -> Scalar:
    if not isinstance(b, Expr):
        kind = max(kind_of(a, b), INT)
        if b == 0:
            return cast(0, kind)
        if b == 1:
            return cast(a, kind)
        if b < 0 and kind != INT:
            return -(a * -b)
    if _is_negation(a):
        return -(a.args[0] * b)
    if _is_negation(b):
        return -(a * b.args[0])
    return _commute("mul", a, b)


def _div(a: Scalar, b: Scalar) -> Scalar:
    if is_zero(a):
        return 0.0
    kind = kind_of(a, b, 1.0)
    if not isinstance(b, Expr) and abs(b) in (0.25, 0.5, 1, 2, 4):
        return a * (1.0 / b)
    return operation("div", cast(a, kind), cast(b, kind))
