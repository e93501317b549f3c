"""Bound the speed of joints and of a floating base."""

import warnings
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from glass_kernels.jit import Scalar
from glass_kernels.vectors import transpose

from ..exceptions import InvalidJoint, LimitDefinitionError, ModelWarning, choices
from ..model.joints import FREE, Joints
from ..model.kinematics import Kinematics
from ..model.metadata import velocity_limits
from ..runtime.inputs import Bounds, spread
from .limit import Box, Limit, Rank, Row, row_on


def bounds_by_dof(model: mujoco.MjModel, bounds: Mapping[str, Any], what: str) -> np.ndarray:
    """Returns (nv,) bounds from one per joint name (a ball may have three); infinite elsewhere."""
    if not isinstance(bounds, Mapping):
        raise LimitDefinitionError(f"{what} limits must map joint names to values, not {bounds!r}")
    joints, result = Joints(model), np.full(model.nv, np.inf)
    for name, bound in bounds.items():
        try:
            joint = joints.named(name)
        except InvalidJoint as error:
            raise LimitDefinitionError(str(error)) from None
        if joint.type == FREE:
            raise LimitDefinitionError(f"{name!r} is a free joint: see FreeJointVelocityLimit")
        values = spread(bound, len(joint.dofs), f"the {what} of {name!r}", LimitDefinitionError)
        if not np.all(values >= 0):
            raise LimitDefinitionError(f"the {what} of {name!r} must be 0 or more, not {bound}")
        result[joint.dofs] = values
    return result


class VelocityLimit(Limit):
    """``|Δq| ≤ dt·v_max``, for the joints named in `velocities`.

    Without `velocities` it takes the limits that `load_model` read from the robot's file.
    `max_velocity` is (nv,); assigning it changes the bounds of the joints that have one.
    """

    rank = Rank.VELOCITY
    max_velocity = Bounds(0.0, error=LimitDefinitionError)

    def __init__(self, model: mujoco.MjModel, velocities: Mapping[str, Any] | None = None) -> None:
        self.model, self.nv = model, model.nv
        self.max_velocity = bounds_by_dof(model, velocities or velocity_limits(model), "velocity")
        self._dofs = np.flatnonzero(np.isfinite(self.max_velocity)).tolist()
        self.n_inequalities = 2 * len(self._dofs)
        if not self._dofs and velocities is None:
            message = "the model states no velocity limits, so VelocityLimit(model) limits nothing"
            warnings.warn(message, ModelWarning, stacklevel=2)

    def box(self, kinematics: Kinematics, dt: Scalar) -> Box:
        """Returns the distance that each dof may cover in dt."""
        speed = self.max_velocity
        return {dof: (-dt * speed[dof], dt * speed[dof]) for dof in self._dofs}


class FreeJointVelocityLimit(Limit):
    """Bounds on a floating base's velocity along and about its own axes: a scalar or 3 values."""

    rank = Rank.VELOCITY
    linear_max = Bounds(0.0, error=LimitDefinitionError)
    angular_max = Bounds(0.0, error=LimitDefinitionError)

    def __init__(
        self,
        model: mujoco.MjModel,
        max_linear_velocity: Any = None,
        max_angular_velocity: Any = None,
        joint_name: str | None = None,
    ) -> None:
        self.model, self.nv = model, model.nv
        free = [joint for joint in Joints(model) if joint.type == FREE]
        matches = [joint for joint in free if joint_name in (None, joint.name)]
        if len(matches) != 1:
            names = choices(joint.name for joint in free)
            raise LimitDefinitionError(f"joint_name must pick one free joint; the model's: {names}")
        self._joint = matches[0]
        self._linear = max_linear_velocity is not None
        self._angular = max_angular_velocity is not None
        if not self._linear and not self._angular:
            raise LimitDefinitionError("give max_linear_velocity, max_angular_velocity or both")
        self.linear_max, self.angular_max = (
            spread(np.inf if bound is None else bound, 3, "a base velocity", LimitDefinitionError)
            for bound in (max_linear_velocity, max_angular_velocity)
        )
        self.n_inequalities = 6 * (self._linear + self._angular)
        self.box_capable = not self._linear

    def box(self, kinematics: Kinematics, dt: Scalar) -> Box:
        """Returns bounds on the angular dofs, which are in the base's axes already."""
        dofs = self._joint.dofs[3:] if self._angular else ()
        return {dof: (-dt * speed, dt * speed) for dof, speed in zip(dofs, self.angular_max)}

    def rows(self, kinematics: Kinematics, dt: Scalar) -> list[Row]:
        """Returns a row for each axis of the base, since its linear dofs are in the world's."""
        axes = transpose(kinematics.body_pose(self._joint.body).rotation) if self._linear else ()
        return [
            Row(row_on(self.nv, self._joint.dofs[:3], axis), -dt * speed, dt * speed)
            for axis, speed in zip(axes, self.linear_max)
        ]
