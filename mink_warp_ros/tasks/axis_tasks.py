"""Tasks that point one axis of a frame, and leave the roll about it free.

A *world* is one robot of a batch. The *world frame* is the model's fixed frame.
"""

from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.vectors import mat_t_vec, mat_vec, norm, scale, sub

from ..configuration import Configuration
from ..exceptions import TaskDefinitionError
from ..model.frames import check_frame_type, find_frame
from ..model.kinematics import Kinematics, Pose, Vector
from ..runtime.inputs import Setting, numbers
from .robot import Robot
from .task import TargetedTask


class _AxisTask(TargetedTask):
    """The base of tasks with the error ``axis − d``, for a direction d in the frame's own axes."""

    k = 3  # rows of the error
    target_width = 3  # numbers in one target
    axis = Setting(-1.0, 1.0, TaskDefinitionError)  # a unit vector; changing it compiles nothing

    def __init__(
        self,
        frame_name: str | int,
        frame_type: str,
        axis: Any = (0.0, 0.0, 1.0),
        cost: Any = 1.0,
        gain: float = 1.0,
        lm_damping: float = 0.0,
    ) -> None:
        super().__init__(cost, gain, lm_damping)
        self._frame = frame_name, check_frame_type(frame_type)
        self.set_axis(axis)

    frame_name = property(lambda self: self._frame[0], doc="The name or id of the frame.")
    frame_type = property(lambda self: self._frame[1], doc="The frame type: body, geom or site.")

    def set_axis(self, axis: Any) -> None:
        """Set the axis to point, in the frame's own coordinates. It is normalised."""
        axis = numbers(axis, "axis", TaskDefinitionError)
        if axis.shape != (3,) or not 0 < np.linalg.norm(axis) < np.inf:
            raise TaskDefinitionError(f"axis must be 3 finite numbers, not all 0: {axis.tolist()}")
        self.axis = axis / np.linalg.norm(axis)

    def _pose(self, kinematics: Kinematics) -> Pose:
        return kinematics.pose(find_frame(kinematics.model, *self._frame))


class LookAtTask(_AxisTask):
    """A task that aims an axis of a frame at a point.

    A point within 1 µm of the frame's origin has no usable direction, so the error is then 0.
    """

    def set_target(self, target_pos: Any, *, configuration: Configuration | None = None) -> None:
        """Set the point to look at, in the world frame, or one for each world."""
        super().set_target(target_pos, configuration=configuration)

    def reached_target(self, kinematics: Kinematics) -> Vector:
        """A target that the present pose already meets: the point one metre along the axis."""
        return self._pose(kinematics).apply(self.axis)

    def error(self, robot: Robot) -> Vector:
        """The axis minus the unit vector towards the point, in the frame's axes."""
        rotation, position = robot.pose(*self._frame)
        sight = mat_t_vec(rotation, sub(self.target.load(), position))
        distance = norm(sight)
        return jit.choose(distance < 1e-6, (0.0,) * 3, sub(self.axis, scale(1.0 / distance, sight)))


class AxisAlignTask(_AxisTask):
    """A task that turns an axis of a frame along a direction."""

    def set_target(self, target_dir: Any, *, configuration: Configuration | None = None) -> None:
        """Set the direction in the world frame, of any length but 0, or one for each world."""
        if isinstance(target_dir, np.ndarray | list | tuple):  # others may be on a GPU: not checked
            target_dir = numbers(target_dir, self.target.what, self.target.error)
            if not target_dir.any():
                raise self.target.error(f"{self.target.what} must be a direction, not zero")
        super().set_target(target_dir, configuration=configuration)

    def reached_target(self, kinematics: Kinematics) -> Vector:
        """A target that the present pose already meets: the axis, in the world frame."""
        return mat_vec(self._pose(kinematics).rotation, self.axis)

    def error(self, robot: Robot) -> Vector:
        """The axis minus the unit direction, in the frame's axes."""
        direction = self.target.load()
        direction = list(scale(1.0 / norm(direction), direction))
        return sub(self.axis, mat_t_vec(robot.pose(*self._frame).rotation, direction))
