"""Joins each robot's commands into trajectories on which consecutive messages agree.

A controller takes a message up at a moment that the sender cannot know. So a tick changes the curve
only from `window` seconds ahead, and its message repeats the curve from a little before the tick up
to there. Whenever in that time the controller changes over, it samples the same curve.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.inputs.joint_states import CLOCK_TOLERANCE, FRESH_AGE
from mink_warp_ros.control.output.jerk_filter import averaged, unaveraged
from mink_warp_ros.control.records import Command, Fleet, Measured, Setup, Supervision
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

_STILL = 1e-9  # rad/s or m/s that are only rounding


def covers(clock_offset: float) -> bool:
    """Returns whether messages cover a controller whose clock is that many seconds behind.

    So small an offset may as well be a delay of the joint states, and the same messages suit both.
    """
    return 0 <= clock_offset <= FRESH_AGE


def state_at(curve: Trajectory, time: float) -> np.ndarray:
    """Returns (3, n): a quick `Trajectory.at` for one time, on a command that ends at rest.

    It rounds times to whole microseconds, as a message does.
    """
    piece = int(curve.times.searchsorted(time + SAME_TIME)) - 1
    if not 0 <= piece < len(curve.times) - 1:
        return np.array([[1.0], [0.0], [0.0]]) * curve.knots[max(piece, 0), 0]
    begin, end = curve.times[piece : piece + 2].tolist()
    span = round(end - begin, 6)
    s = round(time - begin, 6) / span
    r = 1.0 - s
    # The Hermite weights of the first velocity, the displacement and the last velocity.
    weights = [
        [span * s * r * r, s * s * (1.0 + 2.0 * r), -span * s * s * r],
        [r * (r - 2.0 * s), 6.0 * s * r / span, s * (s - 2.0 * r)],
        [(2.0 * s - 4.0 * r) / span, 6.0 * (r - s) / span**2, (4.0 * s - 2.0 * r) / span],
    ]
    ends = curve.knots[piece : piece + 2].reshape(4, -1).copy()
    ends[2] -= ends[0]
    state: np.ndarray = np.dot(weights, ends[1:])
    state[0] += ends[0]
    return state


class _Draft(NamedTuple):
    """A message, and what it was made from."""

    message: Trajectory
    move: Trajectory | None  # None for tracking
    before_averaging: Trajectory | None  # None unless it is an average


class Splicer:
    """Makes the robots' messages. With a `window` of 0, each starts at its tick."""

    def __init__(self, fleet: Fleet, joints: int, window: float) -> None:
        self._supervision, self.window = fleet.view(Supervision), round(window, 6)
        command, self._offsets = fleet.view(Command), fleet.view(Measured).clock_offset
        self._times, self._points = command.times, command.points[..., :joints]
        self._smoothing = fleet.view(Setup).smoothing
        self._sent: dict[int, _Draft] = {}
        self._drafts: dict[int, _Draft] = {}  # kept from their proof until they are sent

    @property
    def smoothing(self) -> float:
        """The seconds over which tracking is averaged. It runs half of that late."""
        return float(self._smoothing.item(0))

    def curve(self, robot: int) -> Trajectory:
        """Returns what the robot was last sent."""
        return self._sent[robot].message

    def is_settling(self, robot: int, start: float) -> bool:
        """Returns whether an average that the robot was sent still moves after that time."""
        sent = self._sent.get(robot)
        if sent is None or sent.before_averaging is None or not self._supervision.continues[robot]:
            return False
        piece = max(sent.message.times.searchsorted(start + SAME_TIME) - 1, 0)
        return bool(abs(sent.message.knots[piece:, 1]).max() > _STILL)

    def rest(self, robot: int, now: float, position: np.ndarray) -> None:
        """Notes that a robot stands there, where no message of ours has taken it."""
        knots = np.array([[position, 0.0 * position]])
        self._sent[robot] = _Draft(Trajectory(np.array([now - 2 * FRESH_AGE]), knots), None, None)

    def postpone(self, seconds: float) -> None:
        """Notes that robots which are sent only positions have stood for that long.

        An average goes on from where it was. A move has lost its place, and stands.
        """
        for robot, (message, move, raw) in self._sent.items():
            if move:
                message = Trajectory(message.times[:1], message.knots[:1] * [[1.0], [0.0]])
            raw = raw and Trajectory(raw.times + seconds, raw.knots)
            later = Trajectory(message.times + seconds, message.knots)
            self._sent[robot] = _Draft(later, move, raw)

    def draft(self, robot: int, now: float, move: Trajectory | None = None) -> Trajectory | None:
        """Returns the new part of the robot's next message, or None if it is to get none.

        Args:
            move: A curve that is to take the place of the command of tracking.
        """
        if not self._supervision.sending[robot] or self._supervision.rejoin_time[robot]:
            return None
        draft = self._drafts[robot] = self._drafted(robot, now, move)
        return onwards(draft.message, now + self.window)

    def discard_drafts(self, robots: Iterable[int]) -> None:
        """Forgets the drafts of robots whose commands have changed."""
        for robot in robots:
            self._drafts.pop(robot, None)

    def next(self, now: float, moves: Mapping[int, Trajectory]) -> dict[int, Trajectory]:
        """Returns the messages of the tick at `now`, for the robots that have one to send.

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
            self._sent[robot], due[robot] = draft, draft.message
        self._drafts.clear()
        return due

    def _drafted(self, robot: int, now: float, move: Trajectory | None) -> _Draft:
        start, continues = now + self.window, self._supervision.continues.item(robot)
        ahead, raw = self._ahead(robot, start, move), None
        if move is None and (time := self.smoothing):
            raw = self._history(robot, start).joined(ahead, start - time) if continues else ahead
            ahead = averaged(raw, time, start)
        if not self.window:
            return _Draft(ahead, move, raw)
        offset = self._offsets.item(robot)
        since = now - CLOCK_TOLERANCE - (round(offset, 6) if covers(offset) else 0.0)
        past = self.curve(robot) if continues else Trajectory(np.array([since]), ahead.knots[:1])
        return _Draft(past.joined(ahead, since), move, raw)

    def _history(self, robot: int, start: float) -> Trajectory:
        """Returns a curve whose average at `start` is in the state that the robot was sent."""
        sent, time = self._sent[robot], self.smoothing
        if sent.before_averaging:
            return sent.before_averaging
        parabola = unaveraged(state_at(sent.message, start), time)
        return Trajectory(np.array([start - time, start]), parabola)

    def _ahead(self, robot: int, start: float, move: Trajectory | None) -> Trajectory:
        """Returns the command from `start` on. With a window, a move's begins at its next knot."""
        if move is None:
            return Trajectory(self._times[robot] + start, self._points[robot].copy())
        return onwards(move, start) if self.window else beginning_at(move, start)


def beginning_at(curve: Trajectory, start: float) -> Trajectory:
    """Returns a command from exactly that time on."""
    first = Trajectory(np.array([start]), state_at(curve, start)[None, :2])
    later = onwards(curve, start)
    return first.joined(later, start) if len(later.times) else first


def onwards(curve: Trajectory, start: float) -> Trajectory:
    """Returns the curve from its first knot that is not before `start`."""
    first = curve.times.searchsorted(start - SAME_TIME)
    return Trajectory(curve.times[first:], curve.knots[first:])
