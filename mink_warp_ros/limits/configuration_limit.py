"""Keep joints inside their ranges."""

import math
import warnings

import mujoco

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm, scale

from ..exceptions import InvalidGain, LimitDefinitionError, ModelError, ModelWarning
from ..model.joints import BALL, WXYZ, Joint, Joints
from ..model.kinematics import Kinematics
from ..model.ranges import JointRange, ranges_within
from ..runtime.inputs import Bounds
from ..runtime.weights import Weight
from .limit import Box, Limit, Row, row_on


def ball_angle(joint: Joint, kinematics: Kinematics) -> tuple[Scalar, list[Scalar]]:
    """Returns how far a ball joint is turned, and the gradient of that angle over all dofs."""
    turn = glass.quat_log(kinematics.q[joint.quaternion], layout=WXYZ)
    angle = norm(turn)
    axis = scale(jit.select(angle > 1e-9, 1.0 / angle, 0.0), turn)
    return angle, row_on(kinematics.model.nv, joint.dofs, axis)


class ConfigurationLimit(Limit):
    """``gain·(lower − q) ≤ Δq ≤ gain·(upper − q)`` on limited hinges and slides.

    A limited ball joint gets the row ``axis·Δq ≤ gain·(max_angle − angle)``. `lower` and `upper`
    are (nv,), and may be assigned.
    """

    gain = Weight(1.0, InvalidGain, positive=True)
    lower = Bounds(error=LimitDefinitionError)
    upper = Bounds(error=LimitDefinitionError)

    def __init__(
        self, model: mujoco.MjModel, gain: float = 0.95, min_distance_from_limits: float = 0.0
    ) -> None:
        self.model, self.nv, self.gain = model, model.nv, gain
        self.lower, self.upper = ranges_within(model, min_distance_from_limits)
        tree = Joints(model)
        for leader in tree.independent(joint.id for joint in tree.followers):
            try:
                JointRange.of(leader, tree)  # warns if its followers' limits lock it
            except ModelError as error:
                warnings.warn(str(error), ModelWarning, stacklevel=2)
        limited = [joint for joint in tree if joint.limited]
        self._scalars = [joint for joint in limited if joint.is_scalar]
        self._balls = [joint for joint in limited if joint.type == BALL]
        self.n_inequalities = 2 * len(self._scalars) + len(self._balls)
        self.box_capable = not self._balls

    def box(self, kinematics: Kinematics, dt: Scalar) -> Box:
        """Each joint may cover the fraction `gain` of its distance to either end."""
        gain, lower, upper, q = self.gain, self.lower, self.upper, kinematics.q
        return {
            j.dof: (gain * (lower[j.dof] - q[j.qpos]), gain * (upper[j.dof] - q[j.qpos]))
            for j in self._scalars
        }

    def rows(self, kinematics: Kinematics, dt: Scalar) -> list[Row]:
        """Returns a row for each limited ball joint."""
        rows = []
        for joint in self._balls:
            angle, outwards = ball_angle(joint, kinematics)
            room = self.gain * (self.upper[joint.dof] - angle)
            rows.append(Row(outwards, -math.inf, room))
        return rows
