"""Turns the user's settings and the robot's limits into the numbers that the stages read."""

import math

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.output.jerk_filter import LONGEST_SMOOTHING, averaging_time
from mink_warp_ros.control.output.kernel.rate_limiter import GOAL_MARGIN
from mink_warp_ros.control.records import Command, Fleet, OnPath, Setup, Start, Supervision
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.supervision.supervisor import SEND_AFTER_REST

CORNER = 0.25  # share of the collision margin by which averaging may cut a corner at worst

_SCALARS = vars(Settings()).keys() & set(Setup._fields) - {"costs", "offsets", "posture"}


class SetupInput:
    """The writer of the `Setup` record.

    Jerk limits are kept by averaging the commands over a time that depends on the limits and on the
    scene's margin. To change that time would make a moving command jump. So the change waits for
    rest, and until then the old time caps the acceleration.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: Fleet,
        scene: CollisionScene | None,
        step_duration: float,
        follows_tail: bool,
    ) -> None:
        self._robot_model, self._scene = robot_model, scene
        self._setup = fleet.claim(Setup)
        self._setup.step_duration[0] = step_duration
        self._setup.follows_tail[0] = follows_tail
        self._supervision = fleet.view(Supervision)
        self._on_path = fleet.view(OnPath).active
        self._start, self._command = fleet.view(Start).profile, fleet.view(Command).profile
        self._ranges = np.zeros((2, 0))  # those of the joints, without `keep_off`
        self._corner = math.nan  # rad that the averaging time was chosen for

    def apply(self, settings: Settings) -> None:
        """Writes the settings, and the limits that follow from them."""
        setup, robot_model = self._setup, self._robot_model
        for name in _SCALARS:
            getattr(setup, name)[0] = getattr(settings, name)
        frames = len(robot_model.frames)
        setup.costs[0, :frames] = [(*c.position, *c.orientation) for c in settings.costs]
        setup.costs[0, frames:, :3] = settings.com_cost
        setup.offsets[0, :frames] = settings.offsets
        setup.posture[0, : len(robot_model.joints)] = settings.posture or np.nan

        limits, jerk = robot_model.limits(settings), robot_model.jerks(settings)
        acceleration = limits[3, : len(jerk)]
        self._corner = math.nan
        if self.is_calm():
            self._corner = self._allowed_corner()
            setup.smoothing[0] = averaging_time(acceleration, jerk, self._corner)
        if time := setup.smoothing.item(0):
            np.minimum(acceleration, 0.5 * time * jerk, out=acceleration)
        for rows, values in zip(setup.limits, limits):
            rows[0] = values
        self._ranges = limits[:2]
        setup.jerk[0] = jerk
        setup.joint_weights[0] = np.maximum(np.median(limits[2]) / limits[2], 1)

    def keep_off(self, margins: np.ndarray | None) -> None:
        """Keeps commands that far from the ends of the ranges. None gives them the ranges back.

        A joint that is nearer, or could not stop in time, goes no further than it must. Call it
        after each tick for as long as it is to hold, since the bounds follow such a joint out.
        """
        lower, upper, _, ramps = (rows[0] for rows in self._setup.limits)
        if margins is None:
            lower[:], upper[:] = self._ranges
            return
        here, command = self._start.position, self._command
        speeds = abs(np.array([self._start.velocity, command.velocity, command.step_velocity])).max(
            0
        )
        lead = 2.0 * self._setup.step_duration[0] + self._setup.smoothing[0]
        way = speeds * (lead + speeds / ramps) + GOAL_MARGIN
        np.maximum(lower, np.minimum(self._ranges[0] + margins, (here - way).min(0)), out=lower)
        np.minimum(upper, np.maximum(self._ranges[1] - margins, (here + way).max(0)), out=upper)

    def is_calm(self) -> bool:
        """Whether every command has stood still for longer than it is ever averaged."""
        recent = self._supervision.rested <= LONGEST_SMOOTHING + SEND_AFTER_REST
        return not ((self._supervision.engaged & recent).any() or self._on_path.any())

    def is_outdated(self) -> bool:
        """Whether `apply` would now choose another averaging time."""
        smooths = self._setup.smoothing.item(0) > 0
        return smooths and self._corner != self._allowed_corner() and self.is_calm()

    def _allowed_corner(self) -> float:
        if self._scene is None:
            return math.inf
        length = max(chain.length for chain in self._robot_model.chains)
        return float(CORNER * self._scene.margin / length)
