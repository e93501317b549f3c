"""Bring the centre of mass to a point."""

from typing import Any

from glass_kernels.vectors import sub

from ..configuration import Configuration
from ..model.kinematics import Kinematics, Vector
from .robot import Robot
from .task import TargetedTask


class ComTask(TargetedTask):
    """``e = com − target`` in the world, for the subtree of body 1."""

    k = 3
    target_width = 3

    def set_target(self, target_com: Any, *, configuration: Configuration | None = None) -> None:
        """A point, or one per world."""
        super().set_target(target_com, configuration=configuration)

    def reached_target(self, kinematics: Kinematics) -> Vector:
        """The present centre of mass."""
        return kinematics.center_of_mass()

    def error(self, robot: Robot) -> Vector:
        """The error."""
        return sub(robot.center_of_mass, self.target.load())
