"""What can be changed while the controller runs. docs/ros.md describes each value."""

from dataclasses import dataclass
from typing import Any

from mink_warp_ros.transforms import IDENTITY

STEP_DURATION = 0.02  # s: with a much shorter step, a late tick would find the robot braking
# Seconds that cover a cycle of a controller at 100 Hz, a tick's work, and a few ms of delivery.
DELIVERY_WINDOW = 0.015

# Where a backend's options differ from the library's. The controller damps every problem itself,
# and works down to costs at which the library's `eps` would read each gain as a failure.
BACKEND_DEFAULTS: dict[str, dict[str, float]] = {
    "lm": {"iterations": 12, "lambda0": 1e-5, "eps": 1e-20},
    "lbfgs": {"iterations": 30},
}

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Costs:
    """Weights of one frame's error, along and about its own axes. A zero frees that axis."""

    position: Triple = (1.0, 1.0, 1.0)
    orientation: Triple = (0.4, 0.4, 0.4)


@dataclass(frozen=True)
class Settings:
    """The controller's settings, in radians, metres and seconds. A time-out of 0 never expires.

    Attributes:
        costs: One per frame, or one for all.
        offsets: Likewise, the tool's pose in the frame, as wxyz_xyz.
        max_velocity: A cap on every joint. With None, stated limits stand and other joints get
            the default. `max_acceleration` works alike, and `max_jerk` has no default.
        speed_scale: The share of the velocity limits that any command may use.
            `acceleration_scale` works alike.
        move_speed_scale: The share that a move is planned with if its goal states none.
            `move_acceleration_scale` works alike. Neither slows tracking.
        posture: One value per joint. Empty stands for where the robot first was.
    """

    solver: str = "constrained"
    costs: tuple[Costs, ...] = (Costs(),)
    offsets: tuple[tuple[float, ...], ...] = (IDENTITY,)
    gain: float = 1.0
    posture_cost: float = 0.0
    posture: tuple[float, ...] = ()
    com_cost: Triple = (0.0, 0.0, 0.0)
    speed_scale: float = 1.0
    acceleration_scale: float = 1.0
    move_speed_scale: float = 1.0
    move_acceleration_scale: float = 1.0
    max_velocity: float | None = None
    max_acceleration: float | None = None
    max_jerk: float | None = None
    max_base_linear_velocity: float = 0.25
    max_base_angular_velocity: float = 0.5
    position_tolerance: float = 1e-3
    orientation_tolerance: float = 1e-2
    pose_timeout: float = 0.0
    twist_timeout: float = 0.2
    joint_state_timeout: float = 0.5
    max_tracking_error: float = 0.1
    position_first: bool = True
    feed_forward: bool = False
    target_noise: float = 0.0
    max_target_speed: float = 0.0
    planning_timeout: float = 1.0

    def counted_axes(self, frames: int) -> dict[str, Any]:
        """Returns the axes that have a cost, as arguments of `PoseSolver` and `MotionPlanner`."""
        costs = self.costs * (frames // len(self.costs))
        return {
            f"{part}_axes": [
                "".join(axis for axis, cost in zip("xyz", getattr(each, part)) if cost)
                for each in costs
            ]
            for part in ("position", "orientation")
        }
