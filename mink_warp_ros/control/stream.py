"""Joins each robot's commands into trajectories on which consecutive messages agree.

A controller takes a message up at a moment that the sender cannot know. So a tick changes the curve
only from `window` seconds ahead, and its message repeats the curve from a little before the tick up
to there. Whenever in that time the controller changes over, it samples the same curve.
"""

from collections.abc import Mapping

import numpy as np

from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.records import Command, Measured, Setup, Supervision
from mink_warp_ros.control.smoothing import averaged
from mink_warp_ros.control.tuning import Trusting
from mink_warp_ros.trajectory import SAME_TIME, Trajectory


def covers(clock_offset: float) -> bool:
    """Whether messages reach back far enough for a controller whose clock is that far behind.

    So small an offset may as well be a delay of the joint states, and the same messages suit both.
    """
    return 0 <= clock_offset <= Trusting.FRESH


def state_at(curve: Trajectory, time: float) -> tuple[np.ndarray, np.ndarray]:
    """The position and velocity on a curve of quadratics: a quick `Trajectory.at`."""
    piece = max(int(curve.times.searchsorted(time + SAME_TIME)) - 1, 0)
    x, v = curve.knots[piece]
    if piece + 1 == len(curve.times):
        return x, v
    begin, end = curve.times[piece : piece + 2].tolist()
    t = max(round(time - begin, 6), 0.0)
    there = v + (curve.knots[piece + 1, 1] - v) * (t / round(end - begin, 6))
    return x + 0.5 * t * (v + there), there


class Stream:
    """With a `window` of 0, each trajectory starts at its tick and repeats nothing."""

    def __init__(self, fleet: Fleet, joints: int, window: float) -> None:
        self._supervision, self.window = fleet.view(Supervision), round(window, 6)
        command, self._offsets = fleet.view(Command), fleet.view(Measured).clock_offset
        self._times, self._points = command.times, command.points[..., :joints]
        self._smoothing = fleet.view(Setup).smoothing
        self._curves: dict[int, Trajectory] = {}

    def curve(self, robot: int) -> Trajectory:
        """What the robot was last sent, before smoothing."""
        return self._curves[robot]

    def postpone(self, seconds: float) -> None:
        """The robots have stood for that long, where they should have gone on."""
        self._curves = {r: Trajectory(c.times + seconds, c.knots) for r, c in self._curves.items()}

    def next(self, now: float, moves: Mapping[int, Trajectory]) -> dict[int, Trajectory]:
        """The trajectories of the tick at `now`, for the robots that have one to send.

        `moves` are curves that take the place of some robots' commands.
        """
        due, start, supervision = {}, now + self.window, self._supervision
        flags = supervision.sending, supervision.leads, supervision.rejoin_time
        smoothing = self._smoothing.item(0)
        for robot, (sending, leads, rejoin_time) in enumerate(zip(*(f.tolist() for f in flags))):
            if not sending:
                continue
            if robot in moves:
                ahead = self._from(moves[robot], start)
            else:
                times = self._times[robot] + (start + round(rejoin_time, 6))
                ahead = Trajectory(times, self._points[robot].copy())
            if rejoin_time:
                due[robot] = ahead
                continue
            since, offset = now, self._offsets.item(robot)
            if self.window:
                since -= Trusting.CLOCK_TOLERANCE + (round(offset, 6) if covers(offset) else 0.0)
            past = self._curves[robot] if leads else Trajectory(np.array([since]), ahead.knots[:1])
            curve = self._curves[robot] = past.joined(ahead, since - smoothing)
            plain = curve if self.window else ahead
            due[robot] = averaged(curve, smoothing, since) if smoothing else plain
        return due

    def _from(self, curve: Trajectory, start: float) -> Trajectory:
        """From its first knot that is not before `start`; with no window, from `start` itself."""
        first = curve.times.searchsorted(start - SAME_TIME)
        rest = Trajectory(curve.times[first:], curve.knots[first:])
        if self.window:
            return rest
        return Trajectory(np.array([start]), np.array([state_at(curve, start)])).joined(rest, start)
