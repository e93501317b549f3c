"""The nodes of a graph as operations on cells of shared memory, for `emit_warp`.

A *cell* holds one value, and a *form* is the C statement of an operation. In a form,
``GLASS_CELL(type, i)`` is the operation's i-th cell, and ``GLASS_SIGNED(i, x)`` is x, negated if i
is in its `negated`. No operation reads what it writes, so doing it twice is harmless.
"""

from collections.abc import Hashable, Sequence

from ..trace.graph import FLOAT32, INT, Expr, Graph, Kind, Scalar, kind_of
from .emit import C_TYPES, ThreadEmitter, literal
from .schedule import Cell, Operation


class CellCode(ThreadEmitter):
    """Collects operations in `pending`. Results equal `ThreadEmitter`'s, NaN bits aside."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.cells: dict[Hashable, Cell] = {}  # by node, or by a constant's text
        self.scratch: list[Expr] = []
        self.pending: list[Operation] = []

    def cell(self, x: Scalar, kind: Kind | None = None) -> Cell:
        """The cell of a node, or of a constant of the given kind."""
        kind = x.kind if isinstance(x, Expr) else kind_of(x) if kind is None else kind
        key = x.id if isinstance(x, Expr) else literal(x, kind)
        return self.cells.setdefault(key, Cell(kind))

    def arguments(self, node: Expr) -> list[Cell]:
        """The cells of a node's arguments."""
        return [self.cell(a, k) for a, k in zip(node.args, self.operand_kinds(node), strict=True)]

    def operands(self, node: Expr) -> list[str]:
        """The arguments of a node, as places in a form. Place 0 is the result's."""
        return [f"{{{i + 1}}}" for i in range(len(node.args))]

    def indexed(self, array: str, index: Scalar) -> str:
        """A lookup in a form, where the whole index is in a cell."""
        return f"{array}[{{1}}]"

    def define(
        self, result: Cell, value: str, cells: Sequence[Cell], reads: Sequence[Hashable] = ()
    ) -> None:
        """Add ``result = value``, where ``{1}``, ``{2}``, ... stand for `cells`."""
        self._add(f"{{0}} = {value};", [result, *cells], [*cells, *reads], [result])

    def _add(
        self,
        form: str,
        cells: Sequence[Cell],
        reads: Sequence[Hashable],
        writes: Sequence[Hashable],
        negated: Sequence[int] = (),
    ) -> None:
        """Add an operation, in whose `form` ``{0}``, ``{1}``, ... stand for `cells`."""
        names = [f"GLASS_CELL({C_TYPES[cell.kind]}, {i})" for i, cell in enumerate(cells)]
        self.pending.append(Operation(form.format(*names), cells, reads, writes, negated))

    def _multiply_add(self, result: Cell, terms: Sequence[Scalar], negated: Sequence[int]) -> None:
        """``±a b ± c``. One form for sums, products and copies lets them share a step."""
        cells = [self.cell(x, result.kind) for x in terms]
        form = "{0} = GLASS_SIGNED(1, {1}) * {2} + GLASS_SIGNED(3, {3});"
        self._add(form, [result, *cells], cells, [result], negated)

    def _copy(self, result: Cell, x: Scalar, negate: bool = False) -> None:
        if result.kind >= FLOAT32:
            self._multiply_add(result, [x, 1.0, -0.0], [1] * negate)
        else:
            self.define(result, "-{1}" if negate else "{1}", [self.cell(x, result.kind)])

    def _sum(self, node: Expr) -> None:
        a, b = node.args
        swap = isinstance(b, Expr) and b.id in self.fused
        term, other = (b, a) if swap else (a, b)
        factors = term.args if isinstance(term, Expr) and term.id in self.fused else (term, 1.0)
        negated = [1 if swap else 3] if node.op == "sub" else []
        self._multiply_add(self.cell(node), [*factors, other], negated)

    def _entry(self, node: Expr) -> None:
        load = node.args[0]
        row = self.clamped(load.data, "{2}") if load.args else "row"
        cells = [self.cell(node.data, INT), *self.arguments(load)]
        self.define(self.cell(node), f"({self.address(load.data, row)})[{{1}}]", cells, ["rows"])

    def _store(self, node: Expr) -> None:
        """Arrays may overlap, so a store waits for every earlier load and store of any of them."""
        cells = self.arguments(node)
        head = cells[: len(cells) - node.data.width]  # a scatter's row and condition
        form = f"({self.address(node.data, '{2}' if head else 'row')})[{{0}}] = {{1}};"
        if head:
            form = f"if ({{3}} && {{2}} < {self.size(node.data)}) {form}"
        self._add("", [], [], ["rows"])
        for column, value in enumerate(cells[len(head) :]):
            self._add(form, [self.cell(column, INT), value, *head], [value, *head, "rows"], [])
        self._add("", [], [], ["rows"])

    def _use_scratch(self, node: Expr) -> None:
        """Entries at fixed indices are independent. A computed index may be any of them."""
        scratch, index, *value = node.args
        indices = range(scratch.data[1]) if isinstance(index, Expr) else [index]
        entries, index = [(scratch.id, i) for i in indices], self.cell(index, INT)
        if value:
            cells = [index, self.cell(value[0], scratch.data[0])]
            self._add(f"v{scratch.id}[{{0}}] = {{1}};", cells, cells, entries)
        else:
            self.define(self.cell(node), f"v{scratch.id}[{{1}}]", [index], entries)

    def translate(self, node: Expr) -> None:
        """Add the operations of a node that is no loop, branch or exit."""
        real = node.kind is not None and node.kind >= FLOAT32
        match node.op:
            case "add" | "sub" if real:
                self._sum(node)
            case "mul" if real:
                self._multiply_add(self.cell(node), [*node.args, -0.0], [])
            case "copy" | "variable" | "any" | "least" | "neg":
                self._copy(self.cell(node), node.args[0], node.op == "neg")
            case "assign":
                self._copy(self.cell(node.args[0]), node.args[1])
            case "entry":
                self._entry(node)
            case "store" | "scatter":
                self._store(node)
            case "scratch":
                self.scratch.append(node)
            case "keep" | "recall":
                self._use_scratch(node)
            case "load":
                pass
            case _:
                self.define(self.cell(node), self.expression(node), self.arguments(node))
