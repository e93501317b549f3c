"""What a backend's traced algorithm is given for one world, and what it returns.

The *unknowns* are the degrees of freedom of the joints that move, without their mimic joints.
A step x of the unknowns expands to a displacement Δq of all nv degrees of freedom.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add

from ..limits.limit import Box
from ..model.group import JointGroup
from ..model.kinematics import Kinematics
from ..runtime.cancel import is_stopped
from ..tasks import Task
from .objective import Objective
from .qp import BoundedProblem

State = TypeVar("State")


class Problem(NamedTuple):
    """The tasks, start and options of one world's solve, as traced values."""

    tasks: Sequence[Task]
    start: Kinematics
    coordinates: JointGroup  # the joints that move
    held: list[Scalar]  # for each unknown, whether `Solver.hold` keeps it still
    dt: Scalar  # seconds
    damping: Scalar  # NaN if the call gave none
    iterations: Scalar  # at most
    box: Box  # bounds on the unknowns' displacement from `start`; empty if there are none
    advances: Scalar  # whether the final q is stored in the configuration

    def repeat(self, iterate: Callable[[Scalar, State], State], start: State) -> State:
        """Run ``state = iterate(i, state)`` until `state.converged`, `iterations` or Ctrl-C."""

        def body(i: Scalar, carried: Any) -> Any:
            return iterate(i, carried[0]), is_stopped()

        def is_done(carried: Any) -> Scalar:
            return carried[0].converged | carried[1]

        return jit.loop(self.iterations, body, (start, False), is_done)[0]

    def objective(self, q: Sequence[Scalar], damping: Scalar, differential: bool) -> Objective:
        """The tasks linearised at q. With `differential`, their gains and `lm_damping` apply."""
        at = self.start.at(q)
        return Objective(
            self.tasks, at, self.coordinates, self.held, damping, differential=differential
        )

    def cost(self, q: Sequence[Scalar]) -> Scalar:
        """``F = ½ Σ ‖Ce‖²`` at q, for each task's error e and diagonal costs C."""
        return self.objective(q, 0.0, differential=False).cost

    def moved(self, q: Sequence[Scalar], step: Sequence[Scalar]) -> list[Scalar]:
        """The configuration that the displacement `step` leads to from q."""
        return self.start.joints.integrate(q, step)

    def room(self, q: Sequence[Scalar]) -> Box:
        """The bounds on a further step from q: `box`, less the displacement so far."""
        moved, dofs = self.start.joints.difference(q, self.start.q), self.coordinates.dofs
        return {i: (a - moved[dofs[i]], b - moved[dofs[i]]) for i, (a, b) in self.box.items()}

    def clipped(self, q: Sequence[Scalar], x: Sequence[Scalar]) -> list[Scalar]:
        """The step x of the unknowns from q, clipped so that it ends inside `box`."""
        room = self.room(q)
        return [jit.clip(value, *room[i]) if room else value for i, value in enumerate(x)]

    def minimise(self, q: Sequence[Scalar], objective: Objective) -> list[Scalar]:
        """The step of the unknowns from q that minimises `objective` within `box`."""
        return BoundedProblem(objective, self.room(q)).solve() if self.box else objective.minimise()

    def first_step(self) -> Sequence[Scalar]:
        """The Δq that puts the start inside `box`, and makes mimic joints match their leaders."""
        inside = self.clipped(self.start.q, [0.0] * len(self.coordinates))
        gaps = self.coordinates.catch_up(self.start.q, self.held)
        return add(self.coordinates.expand(inside), gaps)


class Outcome(NamedTuple):
    """A world's final q, the Δq to report, and whether its last step was below the tolerance."""

    q: Sequence[Scalar]
    step: Sequence[Scalar]
    converged: Scalar


def all_finite(values: Iterable[Scalar]) -> Scalar:
    """Whether no value is NaN or infinite."""
    return jit.is_finite(sum(values))
