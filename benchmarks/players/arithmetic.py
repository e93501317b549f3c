"""How much arithmetic a kernel holds, and how much this core can do."""

from typing import Any

import numpy as np

from . import Player
from .steps import Steps

_ARITHMETIC = ("add", "sub", "mul", "div", "sqrt")


class MultiplyAdds(Player):
    """Independent chains of ``x = a·x + b``, in registers: the most that the core can do."""

    CHAINS, ROUNDS, ROWS = 14, 4096, 8192  # with the two factors, the chains fill 16 registers
    OPERATIONS = 2 * CHAINS * ROUNDS * ROWS

    def __init__(self) -> None:
        from glass_kernels import jit

        chains, rounds, rows = self.CHAINS, self.ROUNDS, self.ROWS

        def trace() -> None:
            a, b = jit.rows("factors", 2).load()

            def advance(_: Any, values: list[Any]) -> list[Any]:
                return [a * x + b for x in values]

            values = jit.rows("values", chains)
            values.store(jit.loop(rounds, advance, values.load()))

        arrays = {
            "factors": np.full((rows, 2), 0.5, np.float32),
            "values": np.ones((rows, chains), np.float32),
        }
        self.launch = jit.Program(jit.Kernel(trace), arrays, rows)

    def play(self, piece: int) -> None:
        self.launch()

    def answer(self) -> None:
        return None


class TargetsAlone(Steps):
    """The part of a step that copies its targets in."""

    def play(self, piece: int) -> None:
        for task, rows in self.moving:
            task.set_target(rows[piece])


def operations(arguments: dict[str, Any]) -> int:
    """The arithmetic that one world is sure to do in a step of `Steps`.

    The body of the solver's loop counts once per iteration. Inner loops and branches depend on
    the data, so they do not count at all; nor does what is computed once for all lanes.
    """
    from glass_kernels import jit

    player = Steps(**arguments)
    player.play(0)
    graph = player.solver._program.kernel.graph
    total = 0
    for node in (graph.nodes[i] for i in graph.live()):
        if node.op in _ARITHMETIC and node.kind >= jit.FLOAT32 and not node.uniform:
            owner = node.block.owner
            if owner is None:
                total += 1
            elif owner.op == "for" and owner.block is graph.root:
                total += player.iterations
    return total
