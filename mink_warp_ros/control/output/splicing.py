"""Joins each robot's commands into trajectories on which consecutive messages agree.

A controller takes a message up at a moment that the sender cannot know. So a tick changes the curve
only from `window` seconds ahead, and its message repeats the curve from a little before the tick up
to there. Whenever in that time the controller changes over, it samples the same curve.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.inputs.joint_states import CLOCK_TOLERANCE, FRESH_AGE
from mink_warp_ros.control.output.jerk_filter import averaged
from mink_warp_ros.control.records import Command, Fleet, Measured, Setup, Supervision
from mink_warp_ros.trajectory import SAME_TIME, Trajectory


def covers(clock_offset: float) -> bool:
    """Whether messages reach back far enough for a controller whose clock is that far behind.

    So small an offset may as well be a delay of the joint states, and the same messages suit both.
    """
    return 0 <= clock_offset <= FRESH_AGE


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


class _Draft(NamedTuple):
    """A message, kept from its proof until it is sent."""

    move: Trajectory | None  # that it was made from; None for the stages' command
    curve: Trajectory  # before smoothing
    message: Trajectory


class Stream:
    """Makes the messages. With a `window` of 0, each starts at its tick and repeats nothing."""

    def __init__(self, fleet: Fleet, joints: int, window: float) -> None:
        self._supervision, self.window = fleet.view(Supervision), round(window, 6)
        command, self._offsets = fleet.view(Command), fleet.view(Measured).clock_offset
        self._times, self._points = command.times, command.points[..., :joints]
        self._smoothing = fleet.view(Setup).smoothing
        self._curves: dict[int, Trajectory] = {}
        self._drafts: dict[int, _Draft] = {}

    @property
    def smoothing(self) -> float:
        """The seconds over which messages are averaged. They run half of that late."""
        return float(self._smoothing.item(0))

    def curve(self, robot: int) -> Trajectory:
        """What the robot was last sent, before smoothing."""
        return self._curves[robot]

    def postpone(self, seconds: float) -> None:
        """The robots have stood for that long, where they should have gone on."""
        self._curves = {r: Trajectory(c.times + seconds, c.knots) for r, c in self._curves.items()}

    def draft(self, robot: int, now: float, move: Trajectory | None = None) -> Trajectory | None:
        """The part of the robot's next message that is new, or None if it is to get none.

        Args:
            move: A curve that is to take the place of its command.
        """
        if not self._supervision.sending[robot] or self._supervision.rejoin_time[robot]:
            return None
        draft = self._drafts[robot] = self._drafted(robot, now, move)
        return _onwards(draft.message, now + self.window)

    def discard_drafts(self, robots: Iterable[int]) -> None:
        """Call it when these robots' commands change."""
        for robot in robots:
            self._drafts.pop(robot, None)

    def next(self, now: float, moves: Mapping[int, Trajectory]) -> dict[int, Trajectory]:
        """The trajectories of the tick at `now`, for the robots that have one to send.

        `moves` are curves that take the place of some robots' commands.
        """
        due, supervision = {}, self._supervision
        flags = supervision.sending.tolist(), supervision.rejoin_time.tolist()
        for robot, (sending, rejoin_time) in enumerate(zip(*flags)):
            if not sending:
                continue
            move = moves.get(robot)
            if rejoin_time:
                due[robot] = self._ahead(robot, now + self.window + round(rejoin_time, 6), move)
                continue
            draft = self._drafts.get(robot)
            if draft is None or draft.move is not move:
                draft = self._drafted(robot, now, move)
            _, self._curves[robot], due[robot] = draft
        self._drafts.clear()
        return due

    def _drafted(self, robot: int, now: float, move: Trajectory | None) -> _Draft:
        ahead, smoothing = self._ahead(robot, now + self.window, move), self.smoothing
        since, offset = now, self._offsets.item(robot)
        if self.window:
            since -= CLOCK_TOLERANCE + (round(offset, 6) if covers(offset) else 0.0)
        if self._supervision.continues.item(robot):
            past = self._curves[robot]
        else:
            past = Trajectory(np.array([since]), ahead.knots[:1])
        curve = past.joined(ahead, since - smoothing)
        plain = curve if self.window else ahead
        return _Draft(move, curve, averaged(curve, smoothing, since) if smoothing else plain)

    def _ahead(self, robot: int, start: float, move: Trajectory | None) -> Trajectory:
        """The command from `start` on. With a window, a move's is from its next knot on."""
        if move is None:
            return Trajectory(self._times[robot] + start, self._points[robot].copy())
        if self.window:
            return _onwards(move, start)
        first = Trajectory(np.array([start]), np.array([state_at(move, start)]))
        return first.joined(_onwards(move, start), start)


def _onwards(curve: Trajectory, start: float) -> Trajectory:
    """The curve from its first knot that is not before `start`."""
    first = curve.times.searchsorted(start - SAME_TIME)
    return Trajectory(curve.times[first:], curve.knots[first:])
