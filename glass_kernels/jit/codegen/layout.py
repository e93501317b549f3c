"""What a world needs of the hardware: a thread or a whole warp, and how much stack."""

import os

from ..trace.graph import FLOAT64, Expr, Graph

TEAMS = ("thread", "warp")

HEAVY = 2 * 255
"""Live values past which a thread spills heavily: twice the registers that it can have."""

MOST_SHARED_WORLDS = 512
"""The largest batch that gets a warp per world by default: about an H100's warp schedulers.

A warp takes about as many instructions for one shared world as for 32 worlds in threads, so
sharing can pay only while the schedulers would otherwise stand idle.
"""


def wants_warp(graph: Graph, count: int, cuda: bool) -> bool:
    """Whether `count` worlds should get a warp each. `GLASS_TEAM` overrides the choice.

    The value "warp" applies only to CUDA: on the CPU a warp is a thousand times slower than a lane
    and would stall a control loop. The value "check" uses warps on the CPU too, for tests.
    """
    match os.environ.get("GLASS_TEAM", "auto"):
        case "auto":
            return cuda and count <= MOST_SHARED_WORLDS and pressure(graph) > HEAVY
        case "thread":
            return False
        case "warp":
            return cuda
        case "check":
            return True
        case other:
            raise ValueError(f"GLASS_TEAM must be auto, thread, warp or check, not {other!r}")


def pressure(graph: Graph) -> int:
    """The most 32-bit values that are alive at once, in the order of the trace.

    Inputs do not count, since they can be read again where they are needed.
    """
    live, alive = graph.live(), set()
    most = now = 0
    for node in reversed(graph.nodes):
        if node.id not in live:
            continue
        if node.id in alive:
            now -= _words(node)
        for a in node.args:
            if isinstance(a, Expr) and a.id not in alive:
                alive.add(a.id)
                now += _words(a)
        most = max(most, now)
    return most


def bytes_per_lane(graph: Graph) -> int:
    """A bound on a kernel's stack: each value, row buffer and scratch array in its own place."""
    total, mask = 0, 8 if graph.precision == FLOAT64 else 4
    for node in map(graph.nodes.__getitem__, graph.live()):
        kind, count = node.kind, 1
        if node.op == "scratch":
            kind, count = node.data
        elif node.op in ("load", "store", "scatter"):
            kind, count = node.data.kind, 2 * node.data.width + 2
        total += count * (8 if kind == FLOAT64 else mask)
    return total


def _words(node: Expr) -> int:
    return 0 if node.kind is None or node.op in ("entry", "lookup") else 1 + (node.kind == FLOAT64)
