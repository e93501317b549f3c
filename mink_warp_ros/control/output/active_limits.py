"""The limits that commands keep now: the robot's, under the settings and the jerk limits."""

import math

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.output.jerk_filter import LONGEST_SMOOTHING, averaging_time
from mink_warp_ros.control.output.rate_limiter import Limits
from mink_warp_ros.control.records import OnPath, Setup, Supervision
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.supervision.supervisor import SEND_AFTER_REST

CORNER = 0.25  # margins by which it could cut a corner at worst, so that the guard seldom objects


class Limiter:
    """Writes them into `Setup`.

    The time over which commands are averaged depends on the limits and on the scene's margin. A
    change of it would make a moving command jump, so it waits for rest, and until then the old
    time caps the acceleration.

    Attributes:
        limits: Per coordinate. Its arrays are updated in place.
    """

    def __init__(self, robot_model: RobotModel, fleet: Fleet, scene: CollisionScene | None) -> None:
        self._robot_model, self._scene, self._setup = robot_model, scene, fleet.view(Setup)
        self._supervision, self._on_path = fleet.view(Supervision), fleet.view(OnPath).active
        self.limits = Limits(*(rows[0] for rows in self._setup.limits))
        self._corner = math.nan  # that the averaging time was chosen for

    def is_calm(self) -> bool:
        """Whether every command has stood still for longer than it is ever averaged."""
        supervision, time = self._supervision, LONGEST_SMOOTHING + SEND_AFTER_REST
        stirring = (supervision.engaged != 0) & (supervision.rested <= time)
        return not (stirring.any() or self._on_path.any())

    def is_outdated(self) -> bool:
        """Whether `apply` would now choose another averaging time."""
        smooths = self._setup.smoothing.item(0) > 0
        return smooths and self._corner != self._allowed_corner() and self.is_calm()

    def apply(self, settings: Settings) -> None:
        setup, limits = self._setup, self._robot_model.limits(settings)
        jerk, self._corner = self._robot_model.jerks(settings), math.nan
        acceleration = limits[3, : len(jerk)]
        if self.is_calm():
            self._corner = self._allowed_corner()
            setup.smoothing[0] = averaging_time(acceleration, jerk, self._corner)
        if time := setup.smoothing.item(0):
            np.minimum(acceleration, 0.5 * time * jerk, out=acceleration)
        for rows, values in zip(self.limits, limits):
            np.copyto(rows, values)  # type: ignore[arg-type]
        setup.joint_weights[0] = np.maximum(np.median(limits[2]) / limits[2], 1)
        setup.least_jerk[0] = jerk.min()

    def _allowed_corner(self) -> float:
        if self._scene is None:
            return math.inf
        length = max(span.length for span in self._robot_model.spans)
        return float(CORNER * self._scene.margin / length)
