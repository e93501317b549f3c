"""A model of joint_trajectory_controller: which messages it drops, and how it follows one."""

import math
from collections import deque
from collections.abc import Collection, Sequence

import numpy as np
from builtin_interfaces.msg import Duration, Time
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.trajectory import Trajectory

REST = float(np.finfo(np.float32).eps)  # The most that a last velocity may be.
_LONGEST_CATCH_UP = 60.0  # s. After a longer leap of the clock, only the last cycles are run.


def seconds(stamp: Time | Duration) -> float:
    """Returns a message's time or duration in seconds."""
    return float(stamp.sec + 1e-9 * stamp.nanosec)


def rejection(
    message: JointTrajectory, joints: Collection[str], now: float, *, partial: bool = False
) -> str | None:
    """Returns why a position controller of `joints` drops this message at time `now`, or None.

    `partial` is the controller's `allow_partial_joints_goal`. Like the real one, this looks at
    neither NaN, limits nor speed.
    """
    names, points = message.joint_names, message.points
    if not names or not points:
        return "it has no joint names or no points"
    if not partial and len(names) != len(joints):
        return f"it has {len(names)} joints and the controller has {len(joints)}"
    for name in names:
        if name not in joints:
            return f"the controller has no joint {name!r}"
    if any(abs(velocity) > REST for velocity in points[-1].velocities):
        return "its last point is not at rest"
    times = [seconds(point.time_from_start) for point in points]
    if (start := seconds(message.header.stamp)) and start + times[-1] < now:
        return "it ends in the past"
    if any(later <= earlier for earlier, later in zip(times, times[1:])):
        return "time_from_start does not strictly increase"
    for point in points:
        if len(point.positions) != len(names):
            return f"a point has {len(point.positions)} positions for {len(names)} joints"
        if {len(point.velocities), len(point.accelerations)} - {0, len(names)}:
            return "a point's velocities or accelerations have the wrong length"
        if len(point.effort):
            return "it has efforts and the controller has no effort interface"
    return None


class SimulatedArm:
    """A controller that runs on a regular clock, and an arm that does what it did `lag` ago.

    The cycles are worked out when they are asked for, so they are regular on a busy machine too.

    Args:
        position: Every joint's, at the time `now`.
        period: Seconds between two cycles of the controller.
        from_desired: The controller's `interpolate_from_desired_state`.

    Attributes:
        time: The time of the last cycle.
        factor: The speed scaling factor: the rate of the trajectory's clock.
    """

    def __init__(
        self, position: np.ndarray, now: float, period: float, lag: float, from_desired: bool
    ) -> None:
        self._period = period
        self._from_desired = from_desired
        self._epoch = self.time = now
        self._cycle = 0  # the number of the last, counted from the epoch
        # Position and velocity. The arm is at the oldest, and the newest is the last command.
        self._delay = delay = 2 + math.ceil(lag / period - 1e-9)
        self._commands = deque(
            [np.array([position, np.zeros(len(position))], float)] * delay, delay
        )
        self._inbox: deque[tuple[float, JointTrajectory, list[int]]] = deque()
        self._curve: Trajectory | None = None  # in seconds since the epoch
        self._columns: list[int] = []
        self._clock = 0.0  # the time on that curve, at the last cycle
        self.factor = 1.0

    @property
    def state(self) -> np.ndarray:
        """The arm's positions and velocities, as the last cycle read them."""
        return self._commands[0]

    @property
    def is_through(self) -> bool:
        """Whether it has commanded the end of the last message that it was given."""
        is_past = self._curve is None or self._clock + self._period >= self._curve.times[-1]
        return bool(is_past and not self._inbox)

    def report(self) -> np.ndarray:
        """Returns its last command's positions, and its reference's positions and velocities."""
        rows = self._commands[-1][[0, 0, 1]] * [[1.0], [1.0], [0.0]]
        if self._curve is not None:
            rows[1:, self._columns] = np.concatenate(self._curve.at(self._clock)[:2])
        return rows

    def deliver(self, message: JointTrajectory, columns: Sequence[int], arrival: float) -> None:
        """Queues an accepted message, whose joints are at `columns`. Messages keep their order."""
        self._inbox.append((arrival, message, list(columns)))

    def place(self, columns: Sequence[int], positions: Sequence[float]) -> None:
        """Commands these positions from the next cycle on, as forward_position_controller does."""
        self._columns = list(columns)
        self._curve = Trajectory(np.array([self._clock]), np.array([[positions]], float))

    def give_way(self, columns: Sequence[int], positions: np.ndarray) -> None:
        """Leaves these joints to another controller, which has them at these positions."""
        if not set(columns).isdisjoint(self._columns):
            self._curve, self._columns = None, []
        for command in self._commands:
            command[0, columns], command[1, columns] = positions, 0.0

    def advance(self, now: float) -> np.ndarray:
        """Runs the cycles up to `now`, and returns the position that each commanded."""
        if now < self.time:  # The clock jumped back.
            self._epoch, self._cycle, self._curve = now, 0, None
            self._inbox.clear()
        last = math.floor((now - self._epoch) / self._period + 1e-6)
        if (last - self._cycle) * self._period > _LONGEST_CATCH_UP:
            self._clock += self.factor * self._period * (last - self._delay - self._cycle)
            self._cycle = last - self._delay
        commanded = [np.empty((0, self.state.shape[1]))]
        while self._cycle < last:
            first = self._cycle + 1
            while self._inbox and self._cycle_of(self._inbox[0][0]) <= first:
                self._adopt(*self._inbox.popleft()[1:], first * self._period)
            self._cycle = min(last, self._cycle_of(self._inbox[0][0]) - 1) if self._inbox else last
            clocks = self._clock + self.factor * self._period * np.arange(
                1, self._cycle + 2 - first
            )
            commanded.append(self._command(clocks))
            self._clock = clocks.item(-1)
        self.time = self._epoch + self._cycle * self._period
        return np.concatenate(commanded)

    def _cycle_of(self, arrival: float) -> int:
        return math.ceil((arrival - self._epoch) / self._period - 1e-6)

    def _adopt(self, message: JointTrajectory, columns: list[int], time: float) -> None:
        stamp, points = seconds(message.header.stamp), message.points
        times = np.array([seconds(point.time_from_start) for point in points])
        times += stamp - self._epoch if stamp else time
        fields = [(point.positions, point.velocities, point.accelerations) for point in points]
        order = min((*map(len, given), 0).index(0) for given in fields)
        knots = np.array([given[:order] for given in fields])

        # Up to its first point, the curve comes from the last command or from the measured state.
        # That command is for this cycle, but the controller remembers it under the one before.
        since = time - self._period * self._from_desired
        if times[0] > since:
            before = self._commands[-1 if self._from_desired else 1][:, columns]
            before = np.vstack([before, np.zeros(len(columns))])[:order]
            times, knots = np.r_[since, times], np.concatenate([[before], knots])
        self._curve, self._columns = Trajectory(times, knots), columns
        self._clock = time - self.factor * self._period  # A message restarts it.

    def _command(self, times: np.ndarray) -> np.ndarray:
        commands = np.zeros((len(times), *self.state.shape))
        commands[:, 0] = self._commands[-1][0]
        if self._curve is not None:
            position, velocity, _ = self._curve.at(times + self._period)
            commands[:, 0, self._columns], commands[:, 1, self._columns] = position, velocity
        self._commands.extend(commands)
        return commands[:, 0]
