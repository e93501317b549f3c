"""The task on a robot's centre of mass."""

from typing import Any

from glass_kernels.vectors import sub

from ..configuration import Configuration
from ..model.kinematics import Kinematics, Vector
from .robot import Robot
from .task import TargetedTask


class ComTask(TargetedTask):
    """A task that brings the centre of mass of body 1 and its descendants to a point."""

    k = 3
    target_width = 3

    def set_target(self, target_com: Any, *, configuration: Configuration | None = None) -> None:
        """Set the point, in metres in the world frame, or one for each world."""
        super().set_target(target_com, configuration=configuration)

    def reached_target(self, kinematics: Kinematics) -> Vector:
        """The present centre of mass."""
        return kinematics.center_of_mass()

    def error(self, robot: Robot) -> Vector:
        """The centre of mass minus the target, in metres in the world frame."""
        return sub(robot.center_of_mass, self.target.load())
