"""Keeps whole profiles clear of obstacles, braking tails included.

The solver's goal is clear, but a robot with momentum does not head straight for it. So each new
profile is swept through the scene. One that is not free gives way to one that brakes harder, and in
the end to the last profile, which was free when it was made.
"""

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import sub
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.governor import BRAKE, COAST, FULL_STEP
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.profile import remainder, rest_position
from mink_warp_ros.control.records import Command, Guarded, Start
from mink_warp_ros.control.tuning import Guarding
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.program import traced


class Guard:
    """Checks a profile as two straight legs: the step, and the tail.

    The tail is straight. The step bows from its chord by aH²/8 at most, a fraction of a
    milliradian, and legs end half a margin clear.
    """

    def __init__(self, mechanism: Mechanism, fleet: Fleet, scene: CollisionScene) -> None:
        self._moved, self._scene = JointGroup(mechanism.tree, mechanism.moved), scene
        robots, model = fleet.robots, mechanism.model
        self._free, self._guarded = np.ones(robots, bool), fleet.view(Guarded)
        arrays = {
            "legs": np.zeros((robots, model.nq + 2 * model.nv), np.float32),
            "free": self._free,
            "hindered": self._guarded.hindered,
        }
        self._lay_out = fleet.compile(self._store_legs, arrays)
        self._sweep = jit.Program(traced(self._trace_sweep, "the collision guard"), arrays, robots)

    def steer(self, steer: jit.Program) -> None:
        """Runs `steer`, with a smaller step for each robot until its profile is free."""
        step_scale = self._guarded.step_scale
        step_scale[:] = FULL_STEP
        steer.run()
        for smaller in (Guarding.STEP_SCALE, BRAKE, COAST):
            self._lay_out.run()
            self._sweep.run()
            if self._free.all():
                return
            step_scale[~self._free] = smaller
            steer.run()

    def _store_legs(self, start: Start, command: Command) -> tuple[()]:
        profile = command.profile
        knee = remainder(profile, profile.step_time).position
        legs = sub(knee, profile.position), sub(rest_position(profile), knee)
        # A move guards its own curve.
        legs = jit.choose(start.on_path & (profile.step_time == 0), ((0.0,) * len(knee),) * 2, legs)
        row = [*start.q, *jit.flatten([self._moved.expand(leg) for leg in legs])]
        jit.rows("legs", len(row), jit.FLOAT32).store(row)
        return ()

    def _trace_sweep(self) -> None:
        scene, tree, model = self._scene, self._moved.tree, self._moved.model
        row = jit.rows("legs", model.nq + 2 * model.nv).load()
        q, first, second = row[: model.nq], row[model.nq : -model.nv], row[-model.nv :]

        def sweep(leg: Scalar, state: tuple[list, Scalar]) -> tuple[list, Scalar]:
            start, step = state[0], jit.choose(leg == 0, first, second)
            free = scene.at(Kinematics(tree, start)).is_edge_free(step)
            return tree.integrate(start, step), free

        _, free = jit.loop(2, sweep, (q, True), done=lambda state: jit.logical_not(state[1]))
        jit.rows("free", 1, jit.BOOL).store([free])
        roomy = scene.at(Kinematics(tree, q), depths=False).is_free(Guarding.IN_THE_WAY)
        jit.rows("hindered", 1, jit.FLOAT64).store([jit.logical_not(roomy)])
