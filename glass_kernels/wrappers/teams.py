"""The threads that share one problem in each tier, and how they divide a reduction (a fold).

Warp runs a block on the CPU as cooperative fibres, so the same code runs there, with a barrier and
shared memory in place of CUDA's shuffle.
"""

from collections.abc import Callable
from typing import Any

from .. import jit
from ..folds import Combine, Term, fold_serially
from ..jit import Scalar
from ..jit.codegen.emit import C_TYPES
from ..jit.trace.control import rebuild
from ..jit.trace.graph import INT_MASK, kind_of
from ..jit.trace.memory import native_statement, native_value

_SHARED = """\
#if defined(__CUDACC__)
#define GLASS_SHARED __shared__
#elif WP_TILE_BLOCK_DIM > 1
#define GLASS_SHARED static
#else
#define GLASS_SHARED
#endif
"""


class ThreadTeam:
    """A team of one thread. `prelude` is C that defines `rank`, `size` and `barrier`."""

    name = "thread"
    prelude = "const unsigned rank = 0, size = 1;\nauto barrier = [] {};\n"

    def __init__(self) -> None:
        self.rank = native_value("rank", jit.INT, uniform=True)
        self.size = native_value("size", jit.INT, uniform=True)

    @staticmethod
    def barrier() -> None:
        """Wait for the whole team. Its writes are visible afterwards."""
        native_statement("barrier();")

    def each(self, n: Scalar, body: Callable[[Scalar], None]) -> None:
        """Call `body` on this thread's share of ``range(n)``."""
        _stride(self.rank, self.size, n, lambda i, _: body(i), None)

    def fold(self, n: Scalar, term: Term, combine: Combine, neutral: Any, slots: int) -> Any:
        """Combine n terms as `folds.fold` does. Every thread of the team gets the result."""
        return fold_serially(n, term, combine, neutral, slots)


class WarpTeam(ThreadTeam):
    """A team of 32 consecutive threads. In a smaller CPU block, each thread is its own team."""

    name = "warp"
    prelude = f"""{_SHARED}\
#if defined(__CUDACC__)
const unsigned rank = threadIdx.x % 32, size = 32;
auto barrier = [] {{ __syncwarp(); }};
auto exchange = [](auto x, unsigned distance) {{ return __shfl_xor_sync(~0u, x, distance); }};
#else
const unsigned size = WP_TILE_BLOCK_DIM < 32 ? 1 : 32, rank = WP_TILE_THREAD_IDX % size;
auto barrier = [] {{ WP_TILE_SYNC(); }};
auto exchange = [&](auto x, unsigned distance) {{
    GLASS_SHARED decltype(x) offers[WP_TILE_BLOCK_DIM];
    offers[WP_TILE_THREAD_IDX] = x;
    barrier();
    x = offers[WP_TILE_THREAD_IDX ^ distance];
    barrier();
    return x;
}};
#endif
"""

    def fold(self, n: Scalar, term: Term, combine: Combine, neutral: Any, slots: int) -> Any:
        """Each lane folds every 32nd term, and a butterfly joins the lanes."""

        def butterfly(step: Scalar, own: Any) -> Any:
            distance = self.size >> (step + 1)
            theirs = [
                native_value("exchange({0}, {1})", kind_of(x), [x, distance])
                for x in jit.flatten(own)
            ]
            return combine(own, rebuild(own, iter(theirs)))

        own = _stride(self.rank, self.size, n, lambda i, total: combine(total, term(i)), neutral)
        return jit.loop(jit.select(self.size > 1, 5, 0), butterfly, own)


class BlockTeam(ThreadTeam):
    """A team of all threads of a block, of any size.

    The size is hidden from the compiler, so that rounding is the same at every size.
    """

    name = "block"
    prelude = f"""{_SHARED}\
#if defined(__CUDACC__)
const unsigned rank = threadIdx.x, size = blockDim.x;
#else
const volatile unsigned place[] = {{(unsigned)WP_TILE_THREAD_IDX, WP_TILE_BLOCK_DIM}};
const unsigned rank = place[0], size = place[1];
#endif
auto barrier = [] {{ WP_TILE_SYNC(); }};
"""

    def __init__(self) -> None:
        super().__init__()
        self._arrays = 0

    def fold(self, n: Scalar, term: Term, combine: Combine, neutral: Any, slots: int) -> Any:
        """Slot s folds the terms s, s + slots, ..., and a binary tree joins the slots.

        The slots are divided among the threads, so the order of operations depends on n alone.
        """
        kinds = [kind_of(x) for x in jit.flatten(neutral)]
        if len(kinds) > 4:  # a wide term gets fewer slots, to spare shared memory
            slots = min(slots, 32)
        names = [f"slots{self._arrays + i}" for i in range(len(kinds))]
        self._arrays += len(kinds)
        for name, kind in zip(names, kinds, strict=True):
            native_statement(f"GLASS_SHARED {C_TYPES[kind]} {name}[{slots}];")

        def read(slot: Scalar) -> Any:
            values = [native_value(f"{s}[{{0}}]", k, [slot]) for s, k in zip(names, kinds)]
            return rebuild(neutral, iter(values))

        def write(slot: Scalar, value: Any) -> None:
            for name, x in zip(names, jit.flatten(value), strict=True):
                native_statement(f"{name}[{{0}}] = {{1}};", [slot, x])

        def fill(slot: Scalar) -> None:
            write(slot, _stride(slot, slots, n, lambda i, total: combine(total, term(i)), neutral))

        def halve(level: Scalar, _: None) -> None:
            half = native_value(f"{slots // 2}u >> {{0}}", jit.INT, [level], uniform=True)
            self.each(half, lambda slot: write(slot, combine(read(slot), read(slot + half))))
            self.barrier()

        self.each(slots, fill)
        self.barrier()
        jit.loop(slots.bit_length() - 1, halve, None)
        total = read(0)
        self.barrier()  # or the next call could refill slot 0 before a slow thread has read it
        return total


def _stride(first: Scalar, step: Scalar, n: Scalar, body: Callable[..., Any], state: Any) -> Any:
    """``for i in range(first, n, step): state = body(i, state)``, with first below step."""
    count = ((n + (step - 1) - first) & INT_MASK) // step  # unsigned: n may be near 2**31
    return jit.loop(count, lambda j, s: body(first + j * step, s), state)
