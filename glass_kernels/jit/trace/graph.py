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
_SIGN_BIT = 0x80000000
_ESCAPED = "a value escaped from its loop, branch or kernel: return it instead"


class TraceError(TypeError):
    """A formula did something that cannot be recorded."""


class Kind(enum.IntEnum):
    """Type of a scalar, in order of promotion.

    INT is 32 bits wide and wraps. It is signed, and compares, shifts and divides as in Python. For
    hashes, a constant from 2**31 up is unsigned, and so are the sums, products and bitwise results
    made from it, such as ``x & 0xFFFFFFFF``. Equality compares the bits.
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
    mask: Scalar = True  # the lanes that are active in this block
    nodes: list[Expr] = field(default_factory=list)
    shared: dict[tuple[Any, ...], Expr] = field(default_factory=dict)
    open: bool = True

    def close(self) -> None:
        """End it: its values can no longer be used."""
        self.open = False
        self.shared.clear()


class Expr:
    """A traced scalar, or a statement (then `kind` is None).

    A `uniform` node has the same value in every lane and is computed once. `needs` lists the
    statements that must be kept if this node is: a variable's assignments, a loop's exit.
    """

    __slots__ = ("args", "block", "data", "id", "kind", "needs", "op", "uniform", "unsigned")
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operator

    op: str
    args: tuple[Scalar, ...]
    kind: Any
    uniform: bool
    unsigned: bool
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
        if self.kind < FLOAT32:
            return (self ^ _sign(self)) - _sign(self)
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
            if self.kind == BOOL or (self.unsigned and other == INT_MASK):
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
        return self if is_zero(other) else operation("xor", self, other)

    def __lshift__(self, other: Scalar) -> Scalar:
        return operation("shl", self, other)

    def __rshift__(self, other: Scalar) -> Scalar:
        return operation("shr", self ^ _sign(self), other) ^ _sign(self)

    def __floordiv__(self, other: Scalar) -> Scalar:
        return _divmod(self, other)[0]

    def __rfloordiv__(self, other: Scalar) -> Scalar:
        return _divmod(other, self)[0]

    def __mod__(self, other: Scalar) -> Scalar:
        return _divmod(self, other)[1]

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__


class Graph:
    """The record of one trace. `precision` is the kind that plain floats take."""

    def __init__(self, precision: Kind = FLOAT32) -> None:
        self.precision = precision
        self.root = Block()
        self.stack = [self.root]
        self.nodes: list[Expr] = []
        self.effects: list[Expr] = []  # statements with side effects, which are always kept
        self.arrays: dict[Any, Any] = {}  # kernel arguments, by the key they were declared under
        self.subroutines: dict[Any, Any] = {}  # see `sequential.subroutine`
        self._live: set[int] | None = None

    @property
    def mask(self) -> Scalar:
        """The lanes that are active in the code now being traced."""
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
        for a in args:
            if type(a) is Expr and not a.block.open:
                raise TraceError(_ESCAPED)
        node, block = Expr(), self.stack[-1]
        node.op, node.args, node.kind = op, tuple(args), kind
        node.uniform, node.data, node.needs = uniform, data, []
        node.block, node.id = block, len(self.nodes)
        node.unsigned = kind == INT and _stays_unsigned(op, args)
        self.nodes.append(node)
        block.nodes.append(node)
        return node

    def share(self, op: str, args: Sequence[Scalar], kind: Kind, data: Any = None) -> Expr:
        """Record a pure node, or reuse an identical one from an enclosing block."""
        key: tuple[Any, ...] = (op, kind, data)
        uniform = True
        for a in args:
            if type(a) is Expr:
                key += (a.id,)
                uniform = uniform and a.uniform
            else:
                key += (repr(a),)
        for block in self.stack:
            if key in block.shared:
                return block.shared[key]
        node = block.shared[key] = self.append(op, args, kind, uniform, data)
        return node

    @contextmanager
    def nested(self, owner: Expr) -> Iterator[Block]:
        """Trace the body of the loop or branch `owner`."""
        owner.data = block = Block(owner, self.mask)
        self.stack.append(block)
        yield block
        self.stack.pop().close()

    @contextmanager
    def tracing(self) -> Iterator[Graph]:
        """Make this the graph that operations are recorded in."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)
            self.root.close()

    def live(self) -> set[int]:
        """Ids of the nodes that some effect depends on. Do not change the set."""
        if self._live is not None:
            return self._live
        seen: set[int] = set()
        todo: list[Any] = list(self.effects)
        for node in todo:
            if type(node) is Expr and node.id not in seen:
                seen.add(node.id)
                todo += node.args
                todo += node.needs
                todo.append(node.block.owner)
        self._live = None if self.root.open else seen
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
            if x.kind > kind:
                kind = x.kind
        elif isinstance(x, float):
            has_float = True
        elif isinstance(x, (int, numbers.Integral)):
            if kind is BOOL and not isinstance(x, bool):
                kind = INT
        else:
            has_float |= isinstance(x, numbers.Real)
    if has_float and kind < FLOAT32:
        return current_graph().precision if is_tracing() else FLOAT64
    return kind


def cast(x: Scalar, kind: Kind) -> Scalar:
    """Convert x. A real becomes an INT by truncation, and its size must be below 2**31."""
    if not isinstance(x, Expr):
        if kind == INT:
            return int(x) if -_SIGN_BIT <= x < 0 else int(x) & INT_MASK
        return bool(x) if kind == BOOL else float(x)
    if x.kind == kind:
        return x
    if kind == BOOL:
        return x != 0
    if x.kind == BOOL:
        return current_graph().share("select", (x, cast(1, kind), cast(0, kind)), kind)
    if x.unsigned:  # the emitters convert as signed, and both halves are exact
        return cast(x >> 16, kind) * 65536.0 + cast(x & 0xFFFF, kind)
    return current_graph().share("cast", (x,), kind)


def operation(op: str, *args: Scalar) -> Expr:
    """Record `op` on arguments promoted to their common kind, which is the result's."""
    first, last = args[0], args[-1]
    if type(first) is Expr and len(args) <= 2:  # Most operations need no promotion.
        kind = first.kind
        if kind and (last.kind is kind if type(last) is Expr else _is_real(last, kind)):
            return current_graph().share(op, args, kind)
    kind = kind_of(*args)
    if kind == BOOL and op not in ("and", "or", "xor", "not"):
        kind = INT
    return current_graph().share(op, [cast(a, kind) for a in args], kind)


def _is_real(constant: Scalar, kind: Kind) -> bool:
    return type(constant) is float and kind >= FLOAT32


def _compare(op: str, a: Scalar, b: Scalar) -> Scalar:
    kind = max(kind_of(a, b), INT)
    a, b = cast(a, kind), cast(b, kind)
    if kind != INT or op in ("eq", "ne"):
        return current_graph().share(op, (a, b), BOOL)
    if not _is_unsigned(a) and not _is_unsigned(b):
        return current_graph().share(op, (in_unsigned_order(a), in_unsigned_order(b)), BOOL)
    return (_sign(a) != 0) | ((_sign(b) == 0) & current_graph().share(op, (a, b), BOOL))


# The emitters know only unsigned integers, whose overflow C defines. Signed ones are built on them.
def _is_unsigned(x: Scalar) -> bool:
    return x.unsigned if isinstance(x, Expr) else x >= _SIGN_BIT


def _stays_unsigned(op: str, args: Sequence[Scalar]) -> bool:
    """Whether an integer result may be 2**31 or more, rather than negative."""
    least = min((x for x in args if not isinstance(x, Expr)), default=_SIGN_BIT)
    reads = ("lookup", "recall", "entry", "read", "read_lanes")
    if op in ("sub", "neg", "cast", "for", "native", *reads) or least < 0:
        return False
    if {"and": 0, "shr": 1, "div": 2}.get(op, _SIGN_BIT) <= least < _SIGN_BIT:
        return False  # a small constant clears the top bit
    return op == "take" or any(map(_is_unsigned, args))


def in_unsigned_order(x: Scalar) -> Scalar:
    """A signed integer's bits, changed so that they sort as unsigned. It is its own inverse."""
    return x ^ -_SIGN_BIT


def _sign(x: Scalar) -> Scalar:
    """-1 for a negative integer, else 0."""
    if not isinstance(x, Expr):
        return -int(x < 0)
    return 0 if x.unsigned or x.kind == BOOL else -operation("shr", x, 31)


def _divmod(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Python's ``divmod``, which rounds the quotient down."""
    if kind_of(a, b) != INT:
        raise TraceError("// and % are traced on integers only: use jit.floor")
    flip = _sign(b)  # a // b is -a // -b
    below = _sign(a) if is_zero(flip) else -((a != 0) & (_sign(a) != flip))
    quotient = operation("div", ((a ^ flip) - flip) ^ below, abs(b)) ^ below
    remainder = a - quotient * b
    return quotient, remainder & INT_MASK if _is_unsigned(b) else remainder


def _is_negation(x: Scalar) -> bool:
    return type(x) is Expr and x.op == "neg" and x.kind >= FLOAT32


def _are_alike(a: Scalar, b: Scalar) -> bool:
    """Whether both are traced numbers of one kind, and nothing can be folded: the usual case."""
    return (
        type(a) is Expr is type(b)
        and a.kind is b.kind is not BOOL
        and a.op != "neg"
        and b.op != "neg"
    )


def _commute(op: str, a: Expr, b: Scalar) -> Expr:
    return operation(op, b, a) if type(b) is Expr and b.id < a.id else operation(op, a, b)


# Negations are moved outwards: a + (-b) becomes a - b, and (-a) * b can share the product a * b.
def _add(a: Expr, b: Scalar) -> Scalar:
    if _are_alike(a, b):
        return current_graph().share("add", (b, a) if b.id < a.id else (a, b), a.kind)
    if is_zero(b):
        return cast(a, kind_of(a, b))
    if _is_negation(b):
        return _sub(a, b.args[0])
    if _is_negation(a):
        return _sub(b, a.args[0])
    return _commute("add", a, b)


def _sub(a: Scalar, b: Scalar) -> Scalar:
    if _are_alike(a, b):
        return current_graph().share("sub", (a, b), a.kind)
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
    if _are_alike(a, b):
        return current_graph().share("mul", (b, a) if b.id < a.id else (a, b), a.kind)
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
