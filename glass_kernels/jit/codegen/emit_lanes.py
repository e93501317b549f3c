"""Writes a graph as C for a CPU, with a world (a row of the batch) in each lane of a SIMD vector.

The C uses Clang's vector types, W lanes wide: F, D and U hold floats, doubles and integers, and B
holds conditions as masks of all ones or zeros. Rows are stored world by world, so loads and stores
transpose them.
"""

from ..trace.graph import BOOL, FLOAT32, FLOAT64, INT, Expr, Graph, Kind, Scalar
from ..trace.memory import LocalRows, Rows
from .emit import ARITHMETIC, BIT_LAYOUT, C_TYPES, INFIX, ThreadEmitter, native, split_index

_VECTORS = {BOOL: "B", INT: "U", FLOAT32: "F", FLOAT64: "D"}
_MASKS = {INT: "M32", FLOAT32: "M32", FLOAT64: "M64"}  # what comparing each kind gives
_BUILTINS = {"sqrt": "sqrt", "abs": "abs", "floor": "floor", "rint": "roundeven"}
_BUILTINS["copysign"] = "copysign"

_PRELUDE = """\
constexpr unsigned W = {width};
#define VECTOR(name, type, n) typedef type name __attribute__((ext_vector_type(n)))
#define INLINE __attribute__((always_inline))
#define EACH_LANE _Pragma("unroll") for (unsigned l = 0; l < W; ++l)
#define AS(x, type) __builtin_convertvector(x, type)
#define MIX __builtin_shufflevector
VECTOR(F, float, W); VECTOR(D, double, W); VECTOR(U, unsigned, W);
VECTOR(M32, int, W); VECTOR(M64, long, W); typedef {mask} B;
const U lane = {{{lanes}}};
const unsigned count = args[0];

// Threads claim chunks of rows from a shared cursor; a thread that is alone has them all.
unsigned* const cursor = (unsigned*)args[1];
unsigned next = 0, end = cursor ? 0 : count;
auto rows_left = [&]() INLINE {{
    if (next >= end && cursor && end < count) {{
        next = __atomic_fetch_add(cursor, (unsigned)args[2], __ATOMIC_RELAXED);
        end = next + args[2] < count ? next + args[2] : count;
    }}
    return next < end;
}};

// Rows that are strided, shared or fewer than W pass through a buffer that has none of these.
auto stage = [](auto* to, unsigned long long from, unsigned long long stride, unsigned width,
                unsigned rows) __attribute__((noinline)) {{
    for (unsigned l = 0; l < W; ++l, to += width, from += l < rows ? stride : 0)
        for (unsigned c = 0; c < width; ++c) to[c] = ((decltype(to))from)[c];
}};
auto unstage = [](auto* from, unsigned long long to, unsigned long long stride, unsigned width,
                  unsigned rows) __attribute__((noinline)) {{
    for (unsigned l = 0; l < rows; ++l, from += width, to += stride)
        for (unsigned c = 0; c < width; ++c) ((decltype(from))to)[c] = from[c];
}};"""


def _transposes(width: int) -> str:
    """Lambdas that move four columns between W rows, `at(l)`, and four vectors."""

    def pattern(*picks: int) -> str:  # the same shuffle in every group of four lanes
        return ", ".join(str(g + p % 4 + p // 4 * width) for g in range(0, width, 4) for p in picks)

    def joined(lanes: list[int]) -> str:
        if len(lanes) == 1:
            return f"*(Q*)(at({lanes[0]}) + c)"
        half, order = len(lanes) // 2, ", ".join(map(str, range(4 * len(lanes))))
        return f"MIX({joined(lanes[:half])}, {joined(lanes[half:])}, {order})"

    quad = "typedef __typeof__(*at(0) + 0) Q __attribute__((ext_vector_type(4), aligned(4)));"
    reads = " ".join(f"v[{r}] = {joined(list(range(r, width, 4)))};" for r in range(4))
    writes = " ".join(
        f"*(Q*)(at({g + r}) + c) = MIX(t[{r}], t[{r}], {g}, {g + 1}, {g + 2}, {g + 3});"
        for g in range(0, width, 4)
        for r in range(4)
    )
    low, high = pattern(0, 4, 1, 5), pattern(2, 6, 3, 7)
    first, second = pattern(0, 1, 4, 5), pattern(2, 3, 6, 7)
    return f"""\
auto transpose = [](auto* v) INLINE {{
    auto a = MIX(v[0], v[1], {low}), b = MIX(v[0], v[1], {high});
    auto c = MIX(v[2], v[3], {low}), d = MIX(v[2], v[3], {high});
    v[0] = MIX(a, c, {first}); v[1] = MIX(a, c, {second});
    v[2] = MIX(b, d, {first}); v[3] = MIX(b, d, {second});
}};
auto load4 = [&](auto at, unsigned c, auto* v) INLINE {{ {quad} {reads} transpose(v); }};
auto store4 = [&](auto at, unsigned c, auto* v) INLINE {{
    {quad} __typeof__(*v + *v) t[] = {{v[0], v[1], v[2], v[3]}}; transpose(t); {writes}
}};"""


class LaneEmitter(ThreadEmitter):
    """Writes the live nodes of a graph as vector statements, `width` lanes wide.

    A uniform node, which is the same in all lanes, stays a scalar until a vector needs it.
    """

    fetch_add = "__atomic_fetch_add({0}, {1}, __ATOMIC_RELAXED)"

    def __init__(self, graph: Graph, width: int) -> None:
        super().__init__(graph)
        self.width = width

    def kernel(self) -> str:
        """The body of a kernel that works through the batch, on as many threads as call it."""
        lanes = ", ".join(map(str, range(self.width)))
        parts = [_PRELUDE.format(width=self.width, mask=_MASKS[self.graph.precision], lanes=lanes)]
        if self.width >= 4:
            parts.append(_transposes(self.width))
        if any(node.op == "take" for node in self.graph.effects):
            return "\n".join([*parts, self.body(), ""])
        parts.append("for (; rows_left(); next += W) {")
        # Spare lanes repeat the last world, so they need no mask and never prolong a loop.
        parts.append("const unsigned filled = end - next < W ? end - next : W;")
        return "\n".join([*parts, self.body(), "}", ""])

    def vector(self, x: Scalar, kind: Kind) -> str:
        """A value in every lane."""
        name = self.scalar(x, kind)
        if type(x) is Expr and not x.uniform:
            return name
        return f"(B)({name} ? -1 : 0)" if kind == BOOL else f"({_VECTORS[kind]}){name}"

    def vectors(self, node: Expr) -> list[str]:
        """The arguments of a node, as vectors."""
        return list(map(self.vector, node.args, self.operand_kinds(node)))

    def type_of(self, node: Expr) -> str:
        """The C type of a value."""
        return super().type_of(node) if node.uniform else _VECTORS[node.kind]

    def definition(self, node: Expr) -> str:
        """The line that computes a value."""
        if node.op in ARITHMETIC and not node.uniform:
            left, right = self.vector(node.args[0], node.kind), self.vector(node.args[1], node.kind)
            return f"{_VECTORS[node.kind]} v{node.id} = {left} {INFIX[node.op]} {right};"
        if node.op in ("any", "least"):
            x = self.scalar(node.args[0])
            value = f"__builtin_reduce_min({x})"
            if node.op == "any":
                value = f"__builtin_reduce_or({x} < 0) != 0"
            return f"{C_TYPES[node.kind]} v{node.id} = {value};"
        if node.op == "lanes":
            return f"unsigned v{node.id} = W;"
        if node.op in ("below", "total"):
            return self._count(node)
        if node.uniform:
            return super().definition(node)
        v, a = f"v{node.id}", self.vectors(node)
        start = f"{_VECTORS[node.kind]} {v}"
        if node.op == "lookup":
            table = f"{'-' if node.kind == BOOL else ''}{self.table(node.data)}"
            base, offset = split_index(node.args[0])
            entry = f"{table}[(long long)(signed){self.vector(base, INT)}[@] + {offset}]"
            if node.kind == BOOL or (shift := _beside_row(base)) is None:
                return f"{start} = {self._gathered(entry)};"
            first = f"&{table}[(long long)(signed)(next + {self.scalar(shift, INT)}) + {offset}]"
            whole = f"__builtin_memcpy_inline(&{v}, {first}, sizeof {v});"
            usual = "__builtin_expect(filled == W, 1)"
            spare = f"{v} = ({_VECTORS[node.kind]}){self._gathered(entry)};"
            return f"{start}; if ({usual}) {whole} else {spare}"
        if node.op == "read":
            return f"{start} = {self._gathered(self.entry(node.data, f'{a[0]}[@]'))};"
        if node.op == "read_lanes":
            return f"{start}; __builtin_memcpy_inline(&{v}, {self._run(node)}, sizeof {v});"
        if node.op == "recall" and _varies(node.args[1]):
            return f"{start} = {self._gathered(f'{a[0]}[{a[1]}[@]][@]')};"
        if node.op == "take":
            return (
                f"{start} = ~0u; for (unsigned bits = __builtin_reduce_or(AS({a[0]}, U) & "
                f"((U)1u << lane)); bits && rows_left(); bits &= bits - 1) "
                f"{v} = lane == (unsigned)__builtin_ctz(bits) ? (U)next++ : {v};"
            )
        return f"{start} = {self._lanewise(node, a)};"

    def _count(self, node: Expr) -> str:
        """The line that counts the lanes where a condition holds: all, or those below each lane."""
        v, mask = f"v{node.id}", self.vector(node.args[0], BOOL)
        if node.op == "total":
            return f"unsigned {v} = -__builtin_reduce_add(AS({mask}, U));"
        lines, lanes = [f"U {v} = -AS({mask}, U);"], range(self.width)
        for shift in (1 << k for k in range(self.width.bit_length() - 1)):
            picks = ", ".join(str(l - shift if l >= shift else self.width) for l in lanes)
            lines.append(f"{v} += MIX({v}, (U)0u, {picks});")
        return " ".join([*lines, f"{v} += AS({mask}, U);"])

    def _gathered(self, entry: str) -> str:
        """A vector of `entry`, in which @ is the lane. A loop would be slow to unroll."""
        return f"{{{', '.join(entry.replace('@', str(lane)) for lane in range(self.width))}}}"

    def _run(self, node: Expr) -> str:
        """A pointer to W consecutive entries of an `Array`."""
        return f"&{self.entry(node.data, self.scalar(node.args[0], INT), self.width)}"

    def _convert(self, mask: str, kind: Kind, to: str) -> str:
        return mask if _MASKS[kind] == _MASKS[self.graph.precision] else f"AS({mask}, {to})"

    def _lanewise(self, node: Expr, a: list[str]) -> str:
        vector = _VECTORS[node.kind]
        if node.op in ("lt", "le", "eq", "ne"):
            return self._convert(
                f"{a[0]} {INFIX[node.op]} {a[1]}", self.operand_kinds(node)[0], "B"
            )
        if node.op in _BUILTINS and node.kind >= FLOAT32:
            return f"__builtin_elementwise_{_BUILTINS[node.op]}({', '.join(a)})"
        match node.op:
            case "copy" | "variable" | "mutable":
                return a[0]
            case "neg":
                return f"-{a[0]}"
            case "not":
                return f"~{a[0]}"
            case "select" if not _varies(node.args[0]):
                return f"{self.scalar(node.args[0])} ? {a[1]} : {a[2]}"
            case "select":
                return f"{self._convert(a[0], node.kind, _MASKS[node.kind])} ? {a[1]} : {a[2]}"
            case "cast":
                source = f"(M32){a[0]}" if node.args[0].kind == INT else a[0]
                return f"(U)AS({source}, M32)" if node.kind == INT else f"AS({source}, {vector})"
            case "pow2":
                _, mantissa, bias = BIT_LAYOUT[node.kind]
                return f"({vector})((AS({a[0]}, {_MASKS[node.kind]}) + {bias}) << {mantissa})"
            case "exponent":
                _, mantissa, bias = BIT_LAYOUT[node.kind]
                return f"AS((({_MASKS[node.kind]}){a[0]} >> {mantissa}) - {bias}, {vector})"
            case "recall":
                return self.indexed(a[0], node.args[1])
            case "row":
                return "next + (lane < filled ? lane : (U)(filled - 1))"
            case "lane":
                return "lane"
        return native(node, a)

    def statement(self, node: Expr) -> str:
        """The line of a node that has no value."""
        v, a = f"v{node.id}", self.vectors(node)
        match node.op:
            case "set" if not node.args[0].uniform:
                return f"{a[0]} = {a[1]};"
            case "write_lanes":
                return f"__builtin_memcpy_inline({self._run(node)}, &{a[1]}, sizeof {a[1]});"
            case "scratch":
                return f"{_VECTORS[node.data[0]]} {v}[{max(node.data[1], 1)}];"
            case "keep" if _varies(node.args[1]):
                return f"EACH_LANE {a[0]}[{a[1]}[l]][l] = ({a[2]})[l];"
            case "keep" if isinstance(node.args[1], Expr) and _is_update(node):
                # Clang would make this a masked store, which AMD's processors run slowly.
                vector = _VECTORS[node.args[0].data[0]]
                return f"(volatile {vector}&){self.indexed(a[0], node.args[1])} = {a[2]};"
            case "keep":
                return f"{self.indexed(a[0], node.args[1])} = {a[2]};"
            case "load":
                return f"{_VECTORS[node.data.kind]} {v}[{node.data.width}]; {self._load(node, a)}"
            case "store" | "scatter":
                return self._store(node, a)
        return super().statement(node)

    def _load(self, node: Expr, a: list[str]) -> str:
        rows: Rows = node.data
        if a:
            last = f"(U)({self.size(rows)} - 1)"
            find = (
                f"U r = {a[0]} < {last} ? {a[0]} : {last}; "
                f"auto at = [&](unsigned l) INLINE {{ return {self.address(rows, 'r[l]')}; }};"
            )
        else:
            find = f"{self._window(rows)} if (p == buffer) stage(p, {self._extent(rows)});"
        return f"{{ {find} {self._move(rows, f'v{node.id}', 'load')} }}"

    def _store(self, node: Expr, a: list[str]) -> str:
        rows: Rows = node.data
        values = f"{_VECTORS[rows.kind]} x[] = {{{', '.join(a[-rows.width :])}}};"
        move = self._move(rows, "x", "store")
        if node.op == "store":
            finish = f"if (p == buffer) unstage(p, {self._extent(rows)});"
            return f"{{ {values} {self._window(rows)} {move} {finish} }}"
        if isinstance(rows, LocalRows):
            spare = f"(U){self.size(rows)}"
            return (
                f"{{ {values} U r = (AS({a[1]}, M32) & ({a[0]} < {spare})) ? {a[0]} : {spare}; "
                f"auto at = [&](unsigned l) INLINE {{ return {self.address(rows, 'r[l]')}; }}; "
                f"{move} }}"
            )
        # Usually few lanes write, so each writes separately, from a transposed copy.
        # Where all write their own rows, that copy is the array itself.
        ctype, place = C_TYPES[rows.kind], "buffer"
        if isinstance(node.args[0], Expr) and node.args[0].op == "row":
            is_whole = f"bits == (1u << W) - 1 && {self._is_packed(rows)}"
            place = f"{is_whole} ? {self.address(rows, 'next')} : buffer"
        return (
            f"if (unsigned bits = __builtin_reduce_or(AS({a[1]}, U) & "
            f"(U)({a[0]} < {self.size(rows)}) & ((U)1u << lane))) {{ {values} "
            f"{ctype} buffer[W * {rows.width}]; unsigned r[W]; EACH_LANE r[l] = ({a[0]})[l]; "
            f"{ctype}* p = {place}; "
            f"auto at = [p](unsigned l) INLINE {{ return p + l * {rows.width}; }}; {move} "
            f"if (p == buffer) for (; bits; bits &= bits - 1) {{ unsigned l = __builtin_ctz(bits); "
            f"__builtin_memcpy_inline({self.address(rows, 'r[l]')}, at(l), sizeof buffer / W);"
            "} }"
        )

    def _window(self, rows: Rows) -> str:
        """Defines `p` and `at`: W packed rows, in the array itself where it has them."""
        ctype = C_TYPES[rows.kind]
        return (
            f"{ctype} buffer[W * {rows.width}]; "
            f"{ctype}* p = {self._is_packed(rows)} ? {self.address(rows, 'next')} : buffer; "
            f"auto at = [p](unsigned l) INLINE {{ return p + l * {rows.width}; }};"
        )

    def _is_packed(self, rows: Rows) -> str:
        return f"filled == W && args[{rows.slot + 1}] == sizeof buffer / W"

    def _extent(self, rows: Rows) -> str:
        stride = f"args[{rows.slot + 1}]"
        return f"args[{rows.slot}] + {stride} * next, {stride}, {rows.width}, filled"

    def _move(self, rows: Rows, name: str, way: str) -> str:
        if rows.width >= 4 <= self.width and rows.kind != BOOL:
            # The last four columns may overlap the others. Unrolling wide rows compiles slowly, but
            # drops the columns that are not used, and most readers of a pool use few.
            widest = 64 if isinstance(rows, LocalRows) else 16
            unroll = "unroll" if rows.width <= widest else "unroll 1"
            last = rows.width - 4
            return (
                f'_Pragma("{unroll}") for (unsigned c = 0; c < {last}; c += 4) '
                f"{way}4(at, c, {name} + c); {way}4(at, {last}, {name} + {last});"
            )
        sign = "-" if rows.kind == BOOL else ""
        line = f"{name}[c][l] = {sign}at(l)[c];" if way == "load" else f"at(l)[c] = {name}[c][l];"
        return f"for (unsigned c = 0; c < {rows.width}; ++c) EACH_LANE {line}"


def stack_per_lane(graph: Graph) -> int:
    """Return a bound on a lane's stack in bytes: each value and buffer in a place of its own."""
    total, mask = 0, 8 if graph.precision == FLOAT64 else 4
    pools = set()
    for node in map(graph.nodes.__getitem__, graph.live()):
        kind, count = node.kind, 1
        if node.op == "scratch":
            kind, count = node.data
        elif node.op in ("load", "store", "scatter"):
            kind, count = node.data.kind, 2 * node.data.width + 2
            if isinstance(node.data, LocalRows) and node.data not in pools:
                pools.add(node.data)
                count += (node.data.per_lane + 1) * node.data.width
        total += count * (8 if kind == FLOAT64 else mask)
    return total


def _is_update(keep: Expr) -> bool:
    """Whether a "keep" node may store what its array held before, in some lanes."""
    array, _, value = keep.args
    choices = value.args[1:] if isinstance(value, Expr) and value.op == "select" else ()
    return any(isinstance(x, Expr) and x.op == "recall" and x.args[0] is array for x in choices)


def _beside_row(index: Scalar) -> Scalar:
    """Returns k if an index is the world's row plus a uniform k, and otherwise None.

    The lanes then look up consecutive entries, which takes one load.
    """
    if isinstance(index, Expr) and index.op == "add":
        for row, shift in (index.args, index.args[::-1]):
            if isinstance(row, Expr) and row.op == "row" and not _varies(shift):
                return shift
    return 0 if isinstance(index, Expr) and index.op == "row" else None


def _varies(x: Scalar) -> bool:
    return isinstance(x, Expr) and not x.uniform
