"""Keeps whole plans clear of obstacles, braking tails included.

The solver's goal is clear, but a robot with momentum does not head straight for it. So each new
plan is swept through the scene. One that is not free gives way to one that brakes harder, and in
the end to the last plan, which was free when it was made.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from mink_warp_ros.control.fleet import Fleet, Robot, as_plan
from mink_warp_ros.control.governor import BRAKE, COAST, DARING
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.plan import Vector, remainder, rest_position
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.program import traced

_RETREATS = (0.4, BRAKE, COAST)
_IN_THE_WAY = 1.25  # margins


class Guard:
    """Checks a plan as two straight legs: the step, and the tail.

    The tail is straight. The step bows from its chord by aH²/8 at most, a fraction of a
    milliradian, and legs end half a margin clear.
    """

    def __init__(self, axes: Mechanism, fleet: Fleet, scene: Any) -> None:
        self._axes, self._fleet, self._scene = axes, fleet, scene
        robots, model = len(fleet.q), axes.model
        self._free = np.ones(robots, bool)
        arrays = {
            "legs": np.zeros((robots, model.nq + 2 * model.nv), np.float32),
            "free": self._free,
            "hindered": fleet.hindered,
        }
        self._lay_out = fleet.kernel(self._trace_legs, arrays)
        self._sweep = jit.Program(traced(self._trace_sweep, "the collision guard"), arrays, robots)

    def steer(self, steer: Callable[[], None]) -> None:
        """Runs `steer`, with less daring for each robot until its plan is free."""
        daring = self._fleet.daring
        daring[:] = DARING
        steer()
        for retreat in _RETREATS:
            self._lay_out()
            self._sweep()
            if self._free.all():
                return
            daring[~self._free] = retreat
            steer()

    def _trace_legs(self, robot: Robot) -> None:
        plan = as_plan(robot.plan)
        knots = plan.position, remainder(plan, plan.step_time).position, rest_position(plan)
        row = list(robot.q)
        for start, end in zip(knots, knots[1:]):
            row += self._over_all_dofs([b - a for a, b in zip(start, end)])
        jit.rows("legs", len(row), jit.FLOAT32).store(row)

    def _over_all_dofs(self, displacement: Vector) -> list[Scalar]:
        step = dict(zip(self._axes.dofs, displacement))
        for joint in self._axes.tree.followers:
            step[joint.dof] = joint.ratio * step.get((joint.leader or joint).dof, 0.0)
        return [step.get(dof, 0.0) for dof in range(self._axes.model.nv)]

    def _trace_sweep(self) -> None:
        scene, tree, model = self._scene, self._axes.tree, self._axes.model
        row = jit.rows("legs", model.nq + 2 * model.nv).load()
        q, first, second = row[: model.nq], row[model.nq : -model.nv], row[-model.nv :]

        def sweep(leg: Scalar, state: tuple[Any, Scalar]) -> tuple[Any, Scalar]:
            start, step = state[0], jit.choose(leg == 0, first, second)
            free = scene.at(Kinematics(tree, start)).is_edge_free(step)
            return tree.integrate(start, step), free

        _, free = jit.loop(2, sweep, (q, True), done=lambda state: jit.logical_not(state[1]))
        jit.rows("free", 1, jit.BOOL).store([free])
        roomy = scene.at(Kinematics(tree, q), depths=False).is_free(_IN_THE_WAY)
        jit.rows("hindered", 1, jit.BOOL).store([jit.logical_not(roomy)])
