"""Tasks that bring a frame to a pose, in the world or relative to another frame."""

from typing import Any

import numpy as np

from glass_kernels.vectors import mat_scale, scale

from ..configuration import Configuration
from ..exceptions import InvalidTarget, TaskDefinitionError
from ..lie.se3 import pose_values
from ..model.frames import Frame, check_frame_type, find_frame
from ..model.goal import FrameGoal
from ..model.kinematics import Kinematics, Matrix, Pose, Vector
from ..runtime.inputs import numbers
from ..runtime.weights import side_by_side
from .task import TargetedTask


class _PoseTask(TargetedTask):
    """The base of tasks with the error ``±log(T⁻¹ T_target)``, where ``T = T_root⁻¹ T_frame``."""

    k = 6
    target_width = 7
    _sign = 1.0
    _root: tuple[str | int, str] = (0, "body")  # the world

    def __init__(
        self,
        frame_name: str | int | Frame,
        frame_type: str,
        position_cost: Any,
        orientation_cost: Any,
        gain: float = 1.0,
        lm_damping: float = 0.0,
    ) -> None:
        super().__init__(0.0, gain, lm_damping)
        self._frame = frame_name, check_frame_type(frame_type)
        self.set_position_cost(position_cost)
        self.set_orientation_cost(orientation_cost)

    frame_name = property(lambda self: self._frame[0], doc="The name or id of the frame.")
    frame_type = property(lambda self: self._frame[1], doc="The frame type: body, geom or site.")

    def set_position_cost(self, position_cost: Any) -> None:
        """Set the cost per metre: a scalar or one per axis of the frame, or a row per world."""
        self._join_costs(self._costs(position_cost, 3, "position cost"), self._kept(3))

    def set_orientation_cost(self, orientation_cost: Any) -> None:
        """Set the cost per radian: a scalar or one per axis of the frame, or a row per world."""
        self._join_costs(self._kept(0), self._costs(orientation_cost, 3, "orientation cost"))

    position_cost = property(lambda self: self._kept(0), set_position_cost, doc="Per metre.")
    orientation_cost = property(lambda self: self._kept(3), set_orientation_cost, doc="Per radian.")

    def _kept(self, first: int) -> np.ndarray:
        """The three present costs from index `first`: one row, unless worlds differ."""
        rows = np.atleast_2d(self.cost)[:, first : first + 3]
        return rows[0] if (rows == rows[0]).all() else rows

    def _join_costs(self, *parts: np.ndarray) -> None:
        what = f"the position and orientation costs of {type(self).__name__}"
        self.cost = side_by_side(list(parts), what, TaskDefinitionError)

    def _checked(self, pose: Any) -> Any:
        """A target as an array, unless every quaternion is zero. One in a batch fails alone."""
        if type(pose) is not np.ndarray:
            pose = pose_values(pose)
            if isinstance(pose, list | tuple):
                pose = numbers(pose, self.target.what, InvalidTarget)
        is_suspect = isinstance(pose, np.ndarray) and pose.size and pose.item(0) == 0
        if is_suspect and pose.shape[-1:] == (7,) and pose.item(1) == 0 and not pose[..., :4].any():
            raise InvalidTarget(f"{self.target.what} has a zero quaternion; poses are wxyz_xyz")
        return pose

    def reached_target(self, kinematics: Kinematics) -> Vector:
        """The frame's present pose."""
        frame, root = (find_frame(kinematics.model, *f) for f in (self._frame, self._root))
        return kinematics.pose(frame).relative_to(kinematics.pose(root)).wxyz_xyz()

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        """The error, a twist in m and rad, and its (6, nv) Jacobian in closed form."""
        frame, root = (find_frame(kinematics.model, *f) for f in (self._frame, self._root))
        target = Pose.from_wxyz_xyz(self.target.load())
        error, jacobian = FrameGoal(frame).twist(kinematics, target, root)
        return scale(self._sign, error), mat_scale(self._sign, jacobian)


class FrameTask(_PoseTask):
    """A task that brings a frame (a "body", "geom" or "site") to a pose in the world.

    Its error is ``log(T_frame⁻¹ T_target)``: the twist to the target, linear first, in the frame's
    own axes. An axis whose cost is 0 is free.
    """

    def set_target(
        self, transform_target_to_world: Any, *, configuration: Configuration | None = None
    ) -> None:
        """Set the pose: an `SE3` or wxyz_xyz, or one per world. Quaternions are normalised."""
        pose = transform_target_to_world
        # A control loop's row skips the call, which would take a tenth of its whole step.
        if type(pose) is not np.ndarray or pose.size < 7 or not (pose.item(0) or pose.item(1)):
            pose = self._checked(pose)
        self.target.set(pose, configuration.nworld if configuration else None)


class RelativeFrameTask(_PoseTask):
    """A task that brings a frame to a pose relative to another frame, the root.

    Its error is ``log(T_target⁻¹ T_root⁻¹ T_frame)``, with the opposite sign to `FrameTask`'s.
    """

    _sign = -1.0

    def __init__(
        self,
        frame_name: str | int,
        frame_type: str,
        root_name: str | int,
        root_type: str,
        position_cost: Any,
        orientation_cost: Any,
        gain: float = 1.0,
        lm_damping: float = 0.0,
    ) -> None:
        super().__init__(frame_name, frame_type, position_cost, orientation_cost, gain, lm_damping)
        self._root = root_name, check_frame_type(root_type)

    root_name = property(lambda self: self._root[0], doc="The name or id of the root frame.")
    root_type = property(lambda self: self._root[1], doc="The frame type: body, geom or site.")

    def set_target(
        self, transform_target_to_root: Any, *, configuration: Configuration | None = None
    ) -> None:
        """Set the pose in the root frame, in any form that `FrameTask.set_target` takes."""
        pose = self._checked(transform_target_to_root)
        self.target.set(pose, configuration.nworld if configuration else None)
