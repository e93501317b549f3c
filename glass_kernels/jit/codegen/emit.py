"""Writes a graph as C with one world in each thread: a CUDA kernel, or a Warp function's body.

A world is one row of the batch. The C reads its arrays' addresses from `args`, the argument block
(see `trace/memory.py`), and names the value of node n `vn`.
"""

import ctypes
import math
from collections import Counter
from collections.abc import Iterable

from ..trace.graph import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT,
    INT_MASK,
    Block,
    Expr,
    Graph,
    Kind,
    Scalar,
    TraceError,
    kind_of,
)
from ..trace.memory import FIRST_ROW_WORD, Constants, LocalRows, Rows, Table

C_TYPES = {BOOL: "bool", INT: "unsigned", FLOAT32: "float", FLOAT64: "double"}
INFIX = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "shl": "<<", "shr": ">>"},
    **{"and": "&", "or": "|", "xor": "^", "lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
ARITHMETIC = frozenset(INFIX) - {"lt", "le", "eq", "ne"}  # their operands have their kind
_LIBM = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor", "rint": "rint", "copysign": "copysign"}
_UNWRITTEN = ("entry", "parameter")  # nodes that have no line of their own

BIT_LAYOUT = {FLOAT32: ("int", 23, 127), FLOAT64: ("long long", 52, 1023)}
"""Per real kind: the integer of its size, the bits of its mantissa, the bias of its exponent."""

_PRELUDE = """\
#ifndef GLASS_MATH
#if defined(__CUDACC__)
#define GLASS_FUSE
// Hoisting a loop's inputs out of it would take the registers that its work needs.
#define GLASS_REREAD asm volatile("" ::: "memory");
// Left alone, CUDA fuses products into sums as it sees fit, and rounds each kernel differently.
#define GLASS_FLOAT_TIMES(a, b) __fmul_rn(a, b)
#define GLASS_DOUBLE_TIMES(a, b) __dmul_rn(a, b)
#define GLASS_FLOAT_FMA(a, b, c) __fmaf_rn(a, b, c)
#define GLASS_DOUBLE_FMA(a, b, c) __fma_rn(a, b, c)
#define GLASS_MATH(name) ::name
#define GLASS_FLOAT(bits) __int_as_float(bits)
#define GLASS_DOUBLE(bits) __longlong_as_double(bits)
#define GLASS_FLOAT_BITS(x) __float_as_int(x)
#define GLASS_DOUBLE_BITS(x) __double_as_longlong(x)
#else
#define GLASS_FUSE _Pragma("clang fp contract(on)")
#define GLASS_REREAD
#define GLASS_FLOAT_TIMES(a, b) a * b
#define GLASS_DOUBLE_TIMES(a, b) a * b
#define GLASS_FLOAT_FMA(a, b, c) a * b + c
#define GLASS_DOUBLE_FMA(a, b, c) a * b + c
#define GLASS_MATH(name) __builtin_##name
#define GLASS_FLOAT(bits) __builtin_bit_cast(float, (int)(bits))
#define GLASS_DOUBLE(bits) __builtin_bit_cast(double, (long long)(bits))
#define GLASS_FLOAT_BITS(x) __builtin_bit_cast(int, x)
#define GLASS_DOUBLE_BITS(x) __builtin_bit_cast(long long, x)
#endif
#endif"""


def literal(x: Scalar, kind: Kind) -> str:
    """A constant in C."""
    if kind == BOOL:
        return "true" if x else "false"
    if kind == INT:
        return f"{int(x) & INT_MASK}u"
    if kind == FLOAT32:
        x = ctypes.c_float(x).value
    if math.isfinite(x):
        return f"({x!r}{'f' if kind == FLOAT32 else ''})"
    bits = "0x7fc00000" if math.isnan(x) else "0x7f800000"
    return f"({'-' if x < 0 else ''}({C_TYPES[kind]})__builtin_bit_cast(float, {bits}))"


def native(node: Expr, operands: list[str]) -> str:
    """The C text of a "native" node. Any other operation is unknown here, and raises."""
    if node.op != "native":
        raise TraceError(f"no C can be written for the operation {node.op!r}")
    return str(node.data).format(*operands)


class ThreadEmitter:
    """Writes the live nodes of a graph in order, each as one C statement."""

    width = 1  # lanes
    fetch_add = "atomicAdd({0}, {1})"

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.live = graph.live()
        self.constants: dict[Constants, str] = {}
        self.local_rows: dict[LocalRows, str] = {}
        self.fused = _fused_products(graph, self.live)

    def body(self) -> str:
        """The statements of the graph, with the definitions they need."""
        lines = list(self.block(self.graph.root))
        tables = [
            f"static const {C_TYPES[t.kind]} {name}[] = "
            f"{{{', '.join(literal(x, t.kind) for x in t.values or [0])}}};"
            for t, name in self.constants.items()
        ]
        pools = [  # Lanes that have nothing to store write the spare row.
            f"{C_TYPES[rows.kind]} {name}[{self.size(rows)} + 1][{rows.width}];"
            for rows, name in self.local_rows.items()
        ]
        return "\n".join([_PRELUDE, "{", "GLASS_FUSE", *tables, *pools, *lines, "}"])

    def kernel(self) -> str:
        """The body of a kernel with the arguments `args` (the argument block) and `tid`."""
        return f"unsigned row = tid + args[{FIRST_ROW_WORD}];\n{self.body()}\n"

    def block(self, block: Block) -> Iterable[str]:
        """The lines of one block."""
        lines = []
        for node in block.nodes:
            if node.id not in self.live or node.op in _UNWRITTEN or node.id in self.fused:
                continue
            if node.op in ("function", "for", "if"):
                lines += self._compound(node)
            else:
                lines.append(self.statement(node) if node.kind is None else self.definition(node))
        return lines

    def _compound(self, node: Expr) -> list[str]:
        v = f"v{node.id}"
        if node.op == "function":
            parameters = ", ".join(f"{self.type_of(p)} v{p.id}" for p in node.needs)
            head = f"auto {v} = [&]({parameters}) __attribute__((noinline)) {{ GLASS_FUSE"
            return [head, *self.block(node.data), "};"]
        value = self.scalar(node.args[0])
        if node.op == "if":
            return [f"if ({value}) {{", *self.block(node.data), "}"]
        head = f"for (unsigned {v} = 0; {v} < {value}; ++{v}) {{ GLASS_REREAD"
        return ["#pragma unroll 1", head, *self.block(node.data), "}"]

    def scalar(self, x: Scalar, kind: Kind | None = None) -> str:
        """The name of a node, or a constant of the given kind."""
        if type(x) is not Expr:
            return literal(x, kind_of(x) if kind is None else kind)
        if x.id in self.fused:
            return " * ".join(self.operands(x))
        return f"v{x.args[0].id}[{x.data}]" if x.op == "entry" else f"v{x.id}"

    def operand_kinds(self, node: Expr) -> list[Kind]:
        """The kind of each argument. A constant takes its kind from the node."""
        if node.op in ARITHMETIC:
            return [node.kind] * len(node.args)
        kinds = [a.kind for a in node.args if type(a) is Expr]
        if len(kinds) == len(node.args) and node.op != "call":
            return kinds
        reals = [kind for kind in kinds if kind is not None]
        if node.op in ("store", "scatter", "write"):
            reals = [node.data.kind]
        elif node.op == "call":
            return [INT, *(parameter.kind for parameter in node.args[0].needs)]
        elif node.op == "keep":
            reals = [node.args[0].data[0]]
        elif node.kind is not None and node.op != "cast":
            reals.append(node.kind)
        real = max((k for k in reals if k >= FLOAT32), default=self.graph.precision)
        return [real if isinstance(a, float) else _own_kind(a) for a in node.args]

    def operands(self, node: Expr) -> list[str]:
        """The arguments of a node, as scalars."""
        return list(map(self.scalar, node.args, self.operand_kinds(node)))

    def table(self, table: Table | Constants) -> str:
        """A pointer to the entries of a table."""
        if isinstance(table, Table):
            return f"((const {C_TYPES[table.kind]}*)args[{table.slot}])"
        return self.constants.setdefault(table, f"table{len(self.constants)}")

    def indexed(self, array: str, index: Scalar) -> str:
        """``array[index]``. A constant term stays apart, so that it becomes an address's offset."""
        index, offset = split_index(index)
        if not isinstance(index, Expr):
            return f"{array}[{self.scalar(index, INT)}]"
        return f"{array}[(long long)(signed){self.scalar(index)} + {offset}]"

    def entry(self, array: Table, index: str, width: int = 1) -> str:
        """An entry of an `Array`: the nearest to `index` at which `width` entries fit."""
        last = f"{array.size - width}u"
        start = f"(({C_TYPES[array.kind]}*)args[{array.slot}])"
        return f"{start}[{index} < {last} ? {index} : {last}]"

    def type_of(self, node: Expr) -> str:
        """The C type of a value."""
        return C_TYPES[node.kind]

    def definition(self, node: Expr) -> str:
        """The line that computes a value."""
        return f"{C_TYPES[node.kind]} v{node.id} = {self.expression(node)};"

    def expression(self, node: Expr) -> str:
        """The value of a node, from scalars."""
        a, ctype = self.operands(node), C_TYPES[node.kind]
        if node.op == "mul" and node.kind >= FLOAT32:
            return f"GLASS_{ctype.upper()}_TIMES({a[0]}, {a[1]})"
        for side, product in enumerate(node.args):
            if type(product) is Expr and product.id in self.fused:
                (x, y), term, minus = self.operands(product), a[1 - side], "-" * (node.op == "sub")
                x, term = (minus + x, term) if side else (x, minus + term)
                return f"GLASS_{ctype.upper()}_FMA({x}, {y}, {term})"
        if node.op in INFIX:
            return f"{a[0]} {INFIX[node.op]} {a[1]}"
        if node.op in _LIBM and node.kind >= FLOAT32:
            suffix = "f" if node.kind == FLOAT32 else ""
            return f"GLASS_MATH({_LIBM[node.op]}{suffix})({', '.join(a)})"
        match node.op:
            case "copy" | "variable" | "mutable" | "any" | "least":
                return a[0]
            case "neg":
                return f"-{a[0]}"
            case "not":
                return f"!{a[0]}"
            case "select":
                return f"{a[0]} ? {a[1]} : {a[2]}"
            case "cast":
                return f"({ctype}){'(int)' if INT in (node.kind, node.args[0].kind) else ''}{a[0]}"
            case "pow2":
                whole, mantissa, bias = BIT_LAYOUT[node.kind]
                return f"GLASS_{ctype.upper()}((({whole}){a[0]} + {bias}) << {mantissa})"
            case "exponent":
                _, mantissa, bias = BIT_LAYOUT[node.kind]
                return f"({ctype})((GLASS_{ctype.upper()}_BITS({a[0]}) >> {mantissa}) - {bias})"
            case "lookup":
                return self.indexed(self.table(node.data), node.args[0])
            case "read" | "read_lanes":
                return self.entry(node.data, a[0])
            case "recall":
                return self.indexed(a[0], node.args[1])
            case "row":
                return "row"
            case "size":
                return self.size(node.data)
            case "fetch_add":
                return self.fetch_add.format(f"(unsigned*)args[{node.data.slot}]", a[0])
            case "take":  # a thread owns one row
                return f"{a[0]} ? row : ~0u; if ({a[0]}) row = ~0u"
            case "lane" | "below":
                return "0u"
            case "total":
                return f"(unsigned){a[0]}"
            case "lanes":
                return "1u"
        return native(node, a)

    def statement(self, node: Expr) -> str:
        """The line of a node that has no value."""
        a, v = self.operands(node), f"v{node.id}"
        match node.op:
            case "assign" | "set":
                return f"{a[0]} = {a[1]};"
            case "call":
                return f"{a[0]}({', '.join(a[1:])});"
            case "write" | "write_lanes":
                return f"{self.entry(node.data, a[0])} = {a[1]};"
            case "continue_if":
                return f"if (!{a[0]}) break;"
            case "scratch":
                return f"{C_TYPES[node.data[0]]} {v}[{max(node.data[1], 1)}];"
            case "keep":
                return f"{self.indexed(a[0], node.args[1])} = {a[2]};"
            case "load":
                row = self.clamped(node.data, a[0]) if a else "row"
                entries = ", ".join(f"{v}_[{c}]" for c in range(node.data.width))
                ctype = C_TYPES[node.data.kind]
                return (
                    f"const {ctype}* {v}_ = {self.address(node.data, row)}; "
                    f"const {ctype} {v}[] = {{{entries}}};"
                )
            case "store":
                return self._write(node.data, "row", a)
            case "scatter":
                inside = f"{a[1]} && {a[0]} < {self.size(node.data)}"
                return f"if ({inside}) {self._write(node.data, a[0], a[2:])}"
        return native(node, a)

    def size(self, rows: Rows) -> str:
        """The number of rows of an array."""
        if isinstance(rows, LocalRows):
            return f"{rows.per_lane * self.width}u"
        return f"(unsigned)args[{rows.slot + 2}]"

    def clamped(self, rows: Rows, row: str) -> str:
        """`row`, or the array's last one if it lies past the end."""
        return f"({row} < {self.size(rows)} ? {row} : {self.size(rows)} - 1)"

    def address(self, rows: Rows, row: str) -> str:
        """A pointer to one row of an array."""
        if isinstance(rows, LocalRows):
            return f"{self.local_rows.setdefault(rows, f'local{len(self.local_rows)}')}[{row}]"
        return f"({C_TYPES[rows.kind]}*)(args[{rows.slot}] + args[{rows.slot + 1}] * {row})"

    def _write(self, rows: Rows, row: str, values: list[str]) -> str:
        writes = " ".join(f"p[{c}] = {x};" for c, x in enumerate(values))
        return f"{{ {C_TYPES[rows.kind]}* p = {self.address(rows, row)}; {writes} }}"


def _fused_products(graph: Graph, live: set[int]) -> set[int]:
    """Products whose only use is a sum. Written inside it, they become fused multiply-adds."""
    nodes = list(map(graph.nodes.__getitem__, live))
    uses = Counter([a.id for node in nodes for a in node.args if type(a) is Expr])
    fused = set()
    for node in nodes:
        if node.op in ("add", "sub") and node.kind >= FLOAT32:
            latest = -1  # of two products, the later is likelier on the critical path
            for a in node.args:
                is_own_product = type(a) is Expr and a.op == "mul" and uses[a.id] == 1
                if is_own_product and a.block is node.block and a.uniform == node.uniform:
                    latest = max(latest, a.id)
            fused.add(latest)
    return fused - {-1}


def split_index(index: Scalar) -> tuple[Scalar, int]:
    """An index as the sum of a value and a small constant."""
    offset = 0
    while isinstance(index, Expr) and index.op == "add" and _is_small(index.args[1]):
        index, offset = index.args[0], offset + index.args[1]
    return index, offset


def _is_small(x: Scalar) -> bool:
    return isinstance(x, int) and 0 <= x < 2**16


def _own_kind(x: Scalar) -> Kind:
    return x.kind if isinstance(x, Expr) else kind_of(x)
