"""A graph as C for one world per warp, for kernels whose values overflow a thread's registers.

The values live in shared memory, and `schedule` spreads the operations over the lanes. A table
tells each lane which cells are its own in each step. Every condition belongs to the one world, so
the lanes never diverge at a loop or a branch. The same C runs on Warp's CPU blocks.
"""

from collections.abc import Iterator, Sequence

from ..trace.graph import Block, Graph, Kind
from .cell_code import CellCode
from .emit import C_TYPES
from .schedule import LANES, Cell, Operation, allocate, pack

# This emitter is frozen. A kernel that uses any other operation runs with a world per thread.
_NAMES = (
    "add sub mul div neg abs sqrt floor rint copysign pow2 exponent cast select copy "
    "and or xor not shl shr lt le eq ne variable assign for continue_if if any least "
    "load entry store scatter lookup scratch keep recall row lane lanes"
)

OPERATIONS = frozenset(_NAMES.split())

_BYTES = dict(zip(Kind, (1, 4, 4, 8), strict=True))
_SHARED_BYTES = 48 * 1024  # what CUDA lets a block declare
_AHEAD = 4  # steps by which a word is fetched early, to hide its latency

# A word has a 16-bit field for each cell: its offset in bytes, plus 1 if it is to be negated.
_PRELUDE = f"""\
#if defined(__CUDACC__)
#define GLASS_CELLS __shared__
#define GLASS_BARRIER __syncwarp();
// As assembly, a fetch is not hoisted out of its loop, where it would hold two registers.
#define GLASS_FETCH(w, at, last) asm volatile("ld.global.nc.u64 %0, [%1 + " #at " * 8];" \\
    : "=l"(w) : "l"(__cvta_generic_to_global(words + (rank < last ? rank : last))));
#else
#define GLASS_CELLS static
#define GLASS_BARRIER WP_TILE_SYNC();
#define GLASS_FETCH(w, at, last) w = words[at + (rank < last ? rank : last)];
#endif
#define GLASS_CELL(type, i) \\
    (*(type*)((char*)type##s + ((unsigned)(w >> 16 * i) & (0x10000 - (unsigned)sizeof(type)))))
#define GLASS_SIGNED(i, x) ((unsigned)(w >> 16 * i) & 1 ? -x : x)
const unsigned row = (unsigned)tid / {LANES}, rank = (unsigned)tid % {LANES};
auto agreed = [](auto x) {{ GLASS_BARRIER return x; }};"""


class WarpEmitter(CellCode):
    """Writes a graph as steps of a warp."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.program: list[list[Operation] | tuple[str, Sequence[Cell]]] = []  # steps and control
        self._schedule(graph.root)
        self._sizes = self._allocate()

    @property
    def fits(self) -> bool:
        """Whether a world's values fit in shared memory."""
        sizes = [*self._sizes.items(), *(node.data for node in self.scratch)]
        return sum(_BYTES[kind] * size + 8 for kind, size in sizes) <= _SHARED_BYTES

    def kernel(self) -> str:
        """The body of a kernel that is launched with a block of one warp for each row."""
        return f"{_PRELUDE}\n{self.body()}\n"

    def _schedule(self, block: Block) -> None:
        for node in block.nodes:
            if node.id not in self.live or node.id in self.fused:
                continue
            v = f"v{node.id}"
            if node.op == "continue_if":
                self._control("if (!agreed({0})) break;", self.arguments(node))
            elif node.op == "if":
                self._control("if (agreed({0})) {{", self.arguments(node))
                self._schedule(node.data)
                self._control("}}")
            elif node.op == "for":
                head = f"for (unsigned {v} = 0, n = agreed({{0}}); {v} < n; ++{v}) {{{{"
                self._control(f"#pragma unroll 1\n{head} GLASS_REREAD", self.arguments(node))
                start = len(self.program)
                self.define(self.cell(node), v, [])
                self._schedule(node.data)
                self._control("}}")
                for cell in self.cells.values():  # keep the body's inputs for every iteration
                    if cell.first < start <= cell.last:
                        cell.last = len(self.program)
            else:
                self.translate(node)
        self._flush()

    def _flush(self) -> None:
        for step in pack(self.pending):
            if step[0].form:
                self._touch([cell for operation in step for cell in operation.cells])
                self.program.append(step)
        self.pending = []

    def _control(self, text: str, cells: Sequence[Cell] = ()) -> None:
        self._flush()
        self._touch(cells)
        self.program.append((text, cells))

    def _touch(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            cell.last = len(self.program)
            cell.first = cell.last if cell.first < 0 else cell.first

    def _constants(self, kind: Kind) -> dict[str, Cell]:
        return {k: c for k, c in self.cells.items() if isinstance(k, str) and c.kind == kind}

    def _allocate(self) -> dict[Kind, int]:
        """The size of each kind's pool. Constants come first, and are never overwritten."""
        for kind in Kind:
            for cell in self._constants(kind).values():
                cell.first, cell.last = -1, len(self.program)
        return {kind: allocate(c for c in self.cells.values() if c.kind == kind) for kind in Kind}

    def block(self, block: Block) -> Iterator[str]:
        """The lines of the whole graph."""
        for node in self.scratch:
            yield f"GLASS_CELLS {self.statement(node)}"
        for kind, size in self._sizes.items():
            name, ctype, constants = _pool(kind), C_TYPES[kind], self._constants(kind)
            if size:
                yield f"GLASS_CELLS {ctype} {name}[{size}];"
            if constants:
                yield f"static const {ctype} fixed_{name}[] = {{{', '.join(constants)}}};"
                yield f"for (unsigned i = rank; i < {len(constants)}; i += {LANES})"
                yield f"    {name}[i] = fixed_{name}[i];"
        yield "GLASS_BARRIER"
        words: list[int] = []
        lines: list[str] = []
        run: list[list[Operation]] = []
        for item in [*self.program, ("", ())]:
            if isinstance(item, list):
                run.append(item)
                continue
            lines += _steps(run, words)
            lines.append(item[0].format(*(f"{_pool(c.kind)}[{c.place}]" for c in item[1])))
            run = []
        table = ",".join(f"{word}ull" for word in words or [0])
        yield f"static const unsigned long long words[] = {{{table}}};"
        yield from lines


def _pool(kind: Kind) -> str:
    return f"{C_TYPES[kind]}s"


def _word(operation: Operation) -> int:
    return sum(
        (cell.place * _BYTES[cell.kind] + (i in operation.negated)) << 16 * i
        for i, cell in enumerate(operation.cells)
    )


def _steps(run: Sequence[Sequence[Operation]], words: list[int]) -> list[str]:
    """The C of steps that follow each other. Their lanes' words are appended to `words`.

    A lane with nothing to do repeats the last operation, which costs less than a branch.
    """
    fetches, steps = [], []
    for step in run:
        at = len(words)
        fetches.append(f"unsigned long long w{at}; GLASS_FETCH(w{at}, {at}, {len(step) - 1})")
        steps.append(f"{{ auto w = w{at}; {step[0].form} }} GLASS_BARRIER")
        words += map(_word, step)
    lines = fetches[:_AHEAD]
    for i, text in enumerate(steps):
        lines += [text, *fetches[i + _AHEAD : i + _AHEAD + 1]]
    return lines
