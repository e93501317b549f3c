"""What a kernel reads and writes: rows of batch arrays, and tables that all worlds share.

An argument is declared where it is used, under any hashable key, and gets its array when the
kernel is bound. Keys never reach the generated source.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from .graph import (
    BOOL,
    INT,
    INT_MASK,
    Expr,
    Kind,
    Scalar,
    TraceError,
    cast,
    current_graph,
    in_unsigned_order,
)
from .primitives import precision

NO_ROW = INT_MASK
"""What `take_row` returns when no row is left."""

HEADER_WORDS = 3  # the argument block starts with: row count, shared cursor, rows per chunk
FIRST_ROW_WORD = 2  # CUDA has no chunks, and this word holds the row of a launch's first thread
ARRAY_WORDS = 3  # it then holds for each array: address, bytes between rows, number of rows


@dataclass(eq=False)
class Rows:
    """An (n, width) array with a row per world. An array of one row serves all worlds."""

    slot: int
    kind: Kind
    width: int
    written: bool = False
    by_world: bool = False  # each world uses its own row, so the array must cover the batch

    def load(self, row: Scalar = None) -> list[Scalar]:
        """The world's own row, or the given one. A row past the end reads the last."""
        graph = current_graph()
        self.by_world |= row is None
        whole = graph.append("load", [] if row is None else [cast(row, INT)], None, data=self)
        return [graph.append("entry", [whole], self.kind, data=c) for c in range(self.width)]

    def count(self) -> Scalar:
        """The number of rows of the array that is bound."""
        return current_graph().append("size", [], INT, uniform=True, data=self)

    def store(self, values: Sequence[Scalar], row: Scalar = None, where: Scalar = True) -> None:
        """Write the world's own row, or the given one. A row past the end is not written."""
        if len(values) != self.width:
            raise TraceError(f"a row of {self.width} entries was given {len(values)}")
        graph = current_graph()
        self.written = True
        self.by_world |= row is None
        values = [cast(x, self.kind) for x in values]
        where = cast(where, BOOL) & graph.mask
        if row is None and where is True:
            graph.effects.append(graph.append("store", values, None, data=self))
        else:
            row = world_row() if row is None else cast(row, INT)
            graph.effects.append(graph.append("scatter", [row, where, *values], None, data=self))


class LocalRows(Rows):
    """Rows on a thread's stack, `per_lane` for each of its lanes. They are addressed by index."""

    def __init__(self, kind: Kind, width: int, per_lane: int) -> None:
        super().__init__(-1, kind, width)
        self.per_lane = per_lane


@dataclass(eq=False)
class Table:
    """A flat, read-only array. Indices are not checked.

    Its entries may change between launches but not during one, so it must not overlap written rows.
    """

    slot: int
    kind: Kind
    size: int = 0  # the number of entries that its constant indices need

    def __getitem__(self, index: Scalar) -> Scalar:
        if not isinstance(index, Expr):
            self.size = max(self.size, index + 1)
        return current_graph().share("lookup", [cast(index, INT)], self.kind, self)


class Constants:
    """A table compiled into the kernel, for a loop to index. On numbers it is a plain sequence."""

    def __init__(self, values: Sequence[float], kind: Kind | None = None) -> None:
        self.kind = precision() if kind is None else kind
        self.values = [cast(x, self.kind) for x in values]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Scalar) -> Scalar:
        if not isinstance(index, Expr):
            return self.values[index]
        return current_graph().share("lookup", [cast(index, INT)], self.kind, self)


def _next_slot() -> int:
    return HEADER_WORDS + ARRAY_WORDS * len(current_graph().arrays)


def rows(key: Hashable, width: int, kind: Kind | None = None) -> Rows:
    """Declare a batch array. `kind` defaults to the kernel's precision."""
    declared = Rows(_next_slot(), precision() if kind is None else kind, width)
    return current_graph().arrays.setdefault(key, declared)


def table(key: Hashable, kind: Kind | None = None) -> Table:
    """Declare a table of run-time values. `kind` defaults to the kernel's precision."""
    declared = Table(_next_slot(), precision() if kind is None else kind)
    return current_graph().arrays.setdefault(key, declared)


def world_row() -> Scalar:
    """The index of this world in the batch."""
    return current_graph().append("row", [], INT)


def take_row(where: Scalar = True) -> Scalar:
    """Lane refill: the next unclaimed row of the batch for each lane in `where`, else `NO_ROW`.

    A kernel that calls this runs once per thread, not once per world, and addresses rows only
    by the indices it gets here. A CUDA thread gets one row; `take_ticket` lets it claim more.
    """
    graph = current_graph()
    node = graph.append("take", [cast(where, BOOL) & graph.mask], INT)
    graph.effects.append(node)
    return node


def lane_index() -> Scalar:
    """This lane's place in its SIMD vector; 0 on CUDA, where each thread is alone."""
    return current_graph().append("lane", [], INT)


def lane_count() -> Scalar:
    """The number of lanes that run together; 1 on CUDA."""
    return current_graph().append("lanes", [], INT, uniform=True)


def lane_minimum(x: Scalar) -> Scalar:
    """The least x over all lanes, running or not, for lanes that share one problem."""
    if not isinstance(x, Expr) or x.uniform:
        return x
    order = in_unsigned_order if x.kind == INT and not x.unsigned else lambda x: x
    return order(current_graph().append("least", [order(x)], x.kind, uniform=True))


def native_value(
    template: str, kind: Kind, args: Sequence[Scalar] = (), uniform: bool = False
) -> Scalar:
    """The value of a C expression at this point; ``{0}``, ``{1}``, ... stand for `args`."""
    return current_graph().append("native", args, kind, uniform, template)


def native_statement(template: str, args: Sequence[Scalar] = ()) -> None:
    """Run a C statement at this point; ``{0}``, ``{1}``, ... stand for `args`."""
    graph = current_graph()
    graph.effects.append(graph.append("native", args, None, data=template))
