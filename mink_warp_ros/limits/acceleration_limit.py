"""Bound how fast joint speeds change, and brake in time for the ends of their ranges."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import InvalidGain, LimitDefinitionError
from ..model.joints import BALL
from ..model.kinematics import Kinematics
from ..model.ranges import ranges_within
from ..runtime.inputs import Bounds, PerWorld
from ..runtime.weights import Weight
from .configuration_limit import ball_angle
from .limit import Box, Limit, Rank, Row
from .velocity_limit import bounds_by_dof

# The share of the acceleration limit to brake with, where the distance to stop in is an estimate.
_BRAKING_SHARE = 0.5


def longest_step(room: Scalar, slowing: Scalar) -> Scalar:
    """Returns the longest step that stops within `room`, if each next one is `slowing` shorter.

    With n later steps the steps add up to ``(n + 1) step − slowing·n(n + 1)/2``.
    """
    n = jit.floor(jit.sqrt(0.25 + 2.0 * room / slowing) - 0.5)
    return jit.select(n < 1e9, room / (n + 1.0) + 0.5 * slowing * n, room)


class AccelerationLimit(Limit):
    """``|v − v_previous| ≤ dt·a_max``, and no speed from which a joint could not stop in range.

    It also slows the approach to the tasks' targets, so that the robot does not overshoot them.

    `accelerations` maps joint names to bounds. The previous velocity starts at zero and is then
    the last that the solver returned; call `set_velocity` if the robot did something else.
    Give `gain` and `min_distance_from_limits` the values that the `ConfigurationLimit` has.
    """

    rank = Rank.ACCELERATION
    max_acceleration = Bounds(0.0, error=LimitDefinitionError, positive=True)
    gain = Weight(1.0, InvalidGain, positive=True)
    lower = Bounds(error=LimitDefinitionError)
    upper = Bounds(error=LimitDefinitionError)

    def __init__(
        self,
        model: mujoco.MjModel,
        accelerations: Mapping[str, Any],
        gain: float = 0.95,
        min_distance_from_limits: float = 0.0,
    ) -> None:
        self.model, self.nv, self.gain = model, model.nv, gain
        self.max_acceleration = bounds_by_dof(model, accelerations, "acceleration")
        self.lower, self.upper = ranges_within(model, min_distance_from_limits)
        self._dofs = np.flatnonzero(np.isfinite(self.max_acceleration)).tolist()
        self.n_inequalities = 2 * len(self._dofs)
        self.velocity = PerWorld(model.nv, "the previous velocity")
        self.set_velocity(np.zeros(model.nv))

    def set_velocity(self, velocity: Any) -> None:
        """Set the previous velocity: nv values, or a row per world."""
        self.velocity.set(velocity)

    def box(self, kinematics: Kinematics, dt: Scalar) -> Box:
        """Returns the steps that are within dt²·a of the previous one, and can stop in range."""
        previous, acceleration = self.velocity.load(), self.max_acceleration
        gain, lower, upper = self.gain, self.lower, self.upper
        ranged = {j.dof: j for j in kinematics.joints if j.is_scalar and j.limited}
        box = {}
        for dof in self._dofs:
            change = acceleration[dof] * dt * dt
            low, high = previous[dof] * dt - change, previous[dof] * dt + change
            if dof in ranged:
                q = kinematics.q[ranged[dof].qpos]
                rooms = (gain * jit.maximum(room, 0.0) for room in (q - lower[dof], upper[dof] - q))
                down, up = (longest_step(room, change) for room in rooms)
                low, high = jit.clip(-down, low, high), jit.clip(up, low, high)
            box[dof] = low, high
        return box

    def rows(self, kinematics: Kinematics, dt: Scalar) -> list[Row]:
        """Returns a row for each limited ball joint, so that it stops before its largest angle."""
        rows = []
        for joint in kinematics.joints:
            if joint.type == BALL and joint.limited and joint.dof in self._dofs:
                angle, outwards = ball_angle(joint, kinematics)
                a, b, c = (self.max_acceleration[dof] for dof in joint.dofs)
                slowing = _BRAKING_SHARE * jit.minimum(a, jit.minimum(b, c)) * dt * dt
                room = self.gain * jit.maximum(self.upper[joint.dof] - angle, 0.0)
                rows.append(Row(outwards, -math.inf, longest_step(room, slowing)))
        return rows

    def pace(self, wanted: Callable[[], Sequence[Scalar]], dt: Scalar) -> Scalar:
        """Returns the largest share of the wanted step after which no joint overshoots."""
        step, acceleration, share = wanted(), self.max_acceleration, 1.0
        for dof in self._dofs:
            way = abs(step[dof]) + 1e-20
            most = longest_step(way, _BRAKING_SHARE * acceleration[dof] * dt * dt)
            share = jit.minimum(most / way, share)
        return share

    def record(self, velocity: Sequence[Scalar]) -> None:
        """Keep the velocity as `v_previous` for the next step."""
        self.velocity.store(list(velocity))

    def forget(self, chosen: Scalar) -> None:
        """Set the previous velocity of a chosen world to zero."""
        self.velocity.store(jit.choose(chosen, [0.0] * self.nv, self.velocity.load()))
