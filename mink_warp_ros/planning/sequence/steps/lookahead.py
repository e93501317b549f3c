"""Ranks the solutions of a `ToPose` by a quick look, for all at once, at the legs that follow.

Each solution is a row. The rows are taken to some points of each line, and drop out where they
collide, lose a margin, tilt or leave the line. While a part is held that they have grasped, the
look goes on through later planned ways, with the best row of each pose. Nothing here is a proof,
and a part whose grasp differs between the rows is left out: this only decides what is tried first.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...assumptions import RAISED, Assumed
from ...cartesian import pose_arrays as poses
from ...goals import Candidates
from ...launcher import Conditions
from ..job import Job
from ..kernel.rows import Room
from ..legs import Leg
from ..pieces import State
from ..segments import Attach, Detach, Grip, ToJoints
from .paths import end_of

_FIRST_ROWS, _MOST_ROWS = 192, 8192  # attempts in the first round, and in any
_ATTEMPTS = 2, 32  # the least and the most for one pose, in the first round
_NUMBERS = 64  # attempts over which the starts spread from the robot to anywhere
_LATER_ATTEMPTS = 4  # for a pose of a later leg
_STRIDE, _POINTS = 0.16, 4  # metres of a line that one step covers, and its points
_METRES_PER_RADIAN = 0.2  # that a turn counts in that
_MOST_STEPS = 8  # of one line
_HORIZON = 48  # legs
_JUMP = 1.0  # rad or m; a joint that moves more between two points has changed its branch
_CROWDED = 0.5  # seconds that it costs to end a leg inside a margin


class Ranking(NamedTuple):
    """Solutions, the most promising first. The first `passed` of them got to the horizon."""

    x: np.ndarray
    poses: np.ndarray  # the index of the pose that each solves
    seconds: np.ndarray  # about how long the way to it takes
    costs: np.ndarray  # those seconds times the solution's weight, plus what the later legs cost
    passed: int
    closest: np.ndarray  # the `misses` of the best attempt

    def offer(self, rows: list[int]) -> Candidates:
        """Returns some rows, weighted so that a search compares their whole costs."""
        seconds = self.seconds[rows]
        rest = self.costs[rows] - seconds
        return Candidates(self.x[rows], 1.0 + (rest - rest.min()) / seconds)


class _Rows(NamedTuple):
    """The robots that are still under way."""

    origins: np.ndarray  # the solution from which each stems
    costs: np.ndarray
    q: np.ndarray
    tools: np.ndarray  # (k, frames, 7)
    upright: np.ndarray  # the same where `keep_level` is measured from
    grasps: np.ndarray  # (k, parts, 7): where the parts that the rows have grasped are in the tools
    is_crowded: np.ndarray  # whether a pair is inside its margin

    def take(self, which: np.ndarray) -> "_Rows":
        return _Rows(*(column[which] for column in self))

    def best(self, groups: np.ndarray) -> "_Rows":
        """Returns the row of least cost in each group."""
        order = self.costs.argsort(kind="stable")
        return self.take(order[np.unique(groups[order], return_index=True)[1]])


def ranked(job: Job, legs: Sequence[Leg], first: int, state: State, round_: int) -> Ranking:
    """Returns the solutions that one round finds for the `ToPose` at `legs[first]`."""
    leg, look = legs[first], _Look(job, state, round_)
    each = min(max(_FIRST_ROWS // len(leg.goal), _ATTEMPTS[0]), _ATTEMPTS[1]) << min(round_, 3)
    rows, which, seconds, closest = look.branch(look.start(), leg, each, weighs=True)
    x, costs = rows.q[:, job.space.entries], rows.costs.copy()
    look.depths = depths = np.zeros(len(x))
    rows = look.arrived(rows._replace(origins=np.arange(len(x))), leg)
    later = iter(legs[first + 1 : first + _HORIZON])
    rows, free = look.until_free(rows, later)
    costs[rows.origins], followed = rows.costs, rows.origins

    # The best row of each pose goes on for all of that pose's.
    rows = rows.best(which[followed])
    sent = np.zeros(len(leg.goal), int)
    sent[which[rows.origins]] = rows.origins
    rows, further = rows._replace(costs=np.zeros(len(rows.q))), np.zeros(len(x))
    while free:
        rows = look.branch(rows.best(rows.origins), free, _LATER_ATTEMPTS << min(round_, 3))[0]
        rows, free = look.until_free(look.arrived(rows, free), later)
    rows = rows.best(rows.origins)
    further[rows.origins], depths[rows.origins] = rows.costs, math.inf
    costs[followed] += further[sent[which[followed]]]
    depths[followed] = depths[sent[which[followed]]]

    order, passed = np.lexsort((costs, -depths)), int(np.isinf(depths).sum())
    return Ranking(x[order], which[order], seconds[order], costs[order], passed, closest)


class _Look:
    """Takes rows through legs.

    Attributes:
        depths: For each origin, how many points the furthest of its rows has passed.
    """

    def __init__(self, job: Job, state: State, round_: int) -> None:
        self._job, self._state, self._round = job, state, round_
        self._entries, self._up = job.space.entries, np.array(job.base.up)
        self._parts = {each.name: each for each in state.parts}
        self._grasped = dict[str, int]()  # each part's column in `_Rows.grasps`
        self._released, self._points = set[str](), 0
        self.depths = np.zeros(0)

    def start(self) -> _Rows:
        job, (q, upright, *_) = self._job, self._state
        tools = job.toolbox.tools(
            np.array([q, q if upright is None else upright]), job.base.offsets
        )
        none = np.zeros(1, int), np.zeros(1)
        return _Rows(*none, q[None], tools[:1], tools[1:], np.zeros((1, 0, 7)), np.zeros(1, bool))

    def until_free(self, rows: _Rows, legs: Iterator[Leg]) -> tuple[_Rows, Leg | None]:
        """Returns the rows at the next `ToPose` that their grasps matter for, and that leg."""
        for leg in legs:
            if (
                not len(rows.q)
                or leg.kind is Attach
                and leg.part in {*self._released, *self._grasped}
            ):
                break
            if leg.kind is ToJoints:
                return self._with_way(rows, leg), None
            if leg.is_free:
                return rows, leg if self._grasped.keys() - self._released else None
            rows = self._follow(rows, leg) if leg.is_dictated else self._stop(rows, leg)
        return rows, None

    def branch(
        self, rows: _Rows, leg: Leg, each: int, weighs: bool = False
    ) -> tuple[_Rows, np.ndarray, np.ndarray, np.ndarray]:
        """Returns a row for each solution that `each` attempts find for each row and pose.

        Also returns their poses' indices, the seconds of their ways, and the closest misses.
        """
        each = max(min(each, _MOST_ROWS // (len(rows.q) * len(leg.goal))), 1)
        row, pose, attempt = np.indices((len(rows.q), len(leg.goal), each)).reshape(3, -1)
        conditions, (start, offsets) = self._conditions(leg), self._posed(rows, leg)
        targets = np.where(leg.given[:, None], leg.goal[pose], start[row])
        numbers = attempt * max(_NUMBERS // each, 1)
        found = leg.tooling.attempts(
            conditions, rows.q[row], targets, offsets[row], numbers, self._round, weighs
        )
        met = np.flatnonzero(found.is_met)
        rows, q = rows.take(row[met]), found.q[met]
        seconds = _seconds((q - rows.q)[:, self._entries], conditions)
        costs = rows.costs + found.weights[met] * seconds
        rows = rows._replace(costs=costs, q=q, tools=found.tools[met])
        return rows, pose[met], seconds, found.misses[found.costs.argsort()[0]]

    def arrived(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows at the end of a planned way that are level and touch nothing."""
        is_level = self._is_level(leg, rows.tools, rows.upright)
        rooms = self._rooms(leg, rows.q, is_level, without=leg.sets_down)
        self._passed(rows.origins, (rooms > Room.NONE)[None])
        return self._ended(rows, leg, rooms).take(rooms > Room.NONE)

    def _with_way(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows with the cost of a `ToJoints`."""
        x = rows.q[:, self._entries]
        if isinstance(leg.goal, Mapping):
            goal = np.array([leg.goal.get(name, math.nan) for name in self._job.space.group.names])
            ways = np.nan_to_num(goal - x)
        else:
            ways = leg.goal[self._entries] - x
        return rows._replace(costs=rows.costs + _seconds(ways, self._conditions(leg)))

    def _follow(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows that get to the end of a line or an arc."""
        conditions, (start, offsets) = self._conditions(leg), self._posed(rows, leg)
        targets, left = self._points_of(leg, start), np.arange(len(start))
        is_roomy, rooms = np.ones(len(start), bool), np.zeros(len(start))
        for step in targets:
            count, shape = len(step), (len(step), len(left))
            q0, own = np.tile(rows.q, (count, 1)), np.tile(offsets[left], (count, 1, 1))
            found = leg.tooling.attempts(conditions, q0, step[:, left].reshape(own.shape), own)
            q, tools = found.q.reshape(*shape, -1), found.tools.reshape(*shape, -1, 7)
            passes = found.is_met.reshape(shape) & self._is_level(leg, tools, rows.upright)
            if leg.via is None:
                passes &= (abs(q - np.concatenate([rows.q[None], q[:-1]])) < _JUMP).all(axis=2)
            found_rooms = self._rooms(leg, found.q, passes.ravel()).reshape(shape)
            goes_on = self._passed(rows.origins, found_rooms > Room.NONE)
            is_roomy[left] &= (found_rooms == Room.MARGINS).all(axis=0)
            rooms[left] = found_rooms[-1]
            rows, left = rows._replace(q=q[-1], tools=tools[-1]).take(goes_on), left[goes_on]
            if not len(left):
                return rows
        # A pair may be inside its margin on the way only if it is so at an end.
        goes_on = is_roomy[left] | rows.is_crowded | (rooms[left] < Room.MARGINS)
        self._passed(rows.origins, goes_on[None])
        return self._ended(rows, leg, rooms[left]).take(goes_on)

    def _points_of(self, leg: Leg, start: np.ndarray) -> np.ndarray:
        """Returns (steps, points, rows, frames, 7) poses along a line or an arc."""
        end = end_of(leg, start)
        way = end[..., 4:] - start[..., 4:]
        turn = 0.0 if leg.is_relative else poses.angles(start[..., :4], end[..., :4]).max()
        length = max(poses.lengths(way).max(), _METRES_PER_RADIAN * turn) + 1e-9
        steps = min(math.ceil(length / _STRIDE), _MOST_STEPS)
        count = min(math.ceil(_POINTS * length / (steps * _STRIDE)), _POINTS)
        steps, count = (steps, count) if leg.via is None else (2, 1)
        shares = (np.arange(1, steps * count + 1) / (steps * count)).reshape(steps, count, 1, 1)
        points = np.empty((steps, count, *start.shape))
        points[..., :4] = (
            poses.slerp(start[..., :4], end[..., :4], shares) if turn else end[..., :4]
        )
        points[..., 4:] = start[..., 4:] + shares[..., None] * way
        if leg.via is not None:
            via = np.where(
                leg.via[:, :4].any(axis=1, keepdims=True), leg.via[:, :4], points[0, ..., :4]
            )
            points[0, ..., :4], points[0, ..., 4:] = (
                via,
                np.where(leg.given[:, None], leg.via[:, 4:], start[..., 4:]),
            )
        if leg.sets_down:  # The part touches there.
            points[-1, -1, ..., 4:] += RAISED * leg.given[:, None] * self._up
        return points

    def _stop(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows after a leg in which the arm stands."""
        job, name = self._job, leg.part
        if leg.kind is Grip:
            group, goal = leg.goal
            moved = [joint.qpos for joint in group.joints + group.followers]
            rows.q[:, moved] = group.configurations(goal[None], rows.q[0])[:, moved]
        if not name:
            return rows
        self._parts[name] = job.parts.absent(name)
        if leg.kind is Detach:
            self._released.add(name)
        elif leg.carrier is not None:
            part = np.array(job.parts.pose(self._state, name))
            grasps = poses.composed(poses.inverted(rows.tools[:, leg.carrier]), part)
            self._grasped[name] = rows.grasps.shape[1]
            rows = rows._replace(grasps=np.concatenate([rows.grasps, grasps[:, None]], axis=1))
        return rows

    def _is_level(self, leg: Leg, tools: np.ndarray, upright: np.ndarray) -> np.ndarray:
        if (level := self._conditions(leg).level) >= 2.0:
            return np.ones(tools.shape[:-2], bool)
        turns = poses.product(tools[..., :4], poses.conjugate(upright[..., :4]))
        return poses.lengths(poses.rotated(turns, self._up) - self._up).max(axis=-1) <= level

    def _rooms(
        self, leg: Leg, q: np.ndarray, wanted: np.ndarray, without: Sequence[str] = ()
    ) -> np.ndarray:
        """Returns the `Room` of the rows of q that are wanted, and `Room.NONE` for the others."""
        job, rooms = self._job, np.zeros(len(q))
        parts = self._parts | {name: job.parts.absent(name) for name in without}
        present = [
            pair for pair in leg.touching if pair[0] not in parts or parts[pair[0]].placement
        ]
        with job.seeing(Assumed(tuple(parts.values()), tuple(present), (), leg.margin)):
            rooms[wanted] = job.toolbox.rooms(q[wanted])
        return rooms

    def _passed(self, origins: np.ndarray, passes: np.ndarray) -> np.ndarray:
        """Note how far each row gets along (points, rows) flags. Returns which pass them all."""
        passes = np.logical_and.accumulate(passes, axis=0)
        np.maximum.at(self.depths, origins, self._points + passes.sum(axis=0, dtype=float))
        self._points += len(passes)
        return passes[-1]

    def _ended(self, rows: _Rows, leg: Leg, rooms: np.ndarray) -> _Rows:
        """Returns the rows at the end of a leg, where a later `keep_level` may begin."""
        is_crowded = rooms < Room.MARGINS
        upright = rows.upright if self._conditions(leg).level < 2.0 else rows.tools
        costs = rows.costs + _CROWDED * is_crowded
        return rows._replace(costs=costs, upright=upright, is_crowded=is_crowded)

    def _conditions(self, leg: Leg) -> Conditions:
        return self._job.conditions(leg, self._state, offsets=self._job.base.offsets)

    def _posed(self, rows: _Rows, leg: Leg) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (k, frames, 7) poses of the tools or of a leg's part, and their offsets."""
        job, tools = self._job, rows.tools
        offsets = job.parts.offsets[None].repeat(len(tools), axis=0)
        if leg.part:
            if leg.part in self._grasped:
                grasps = rows.grasps[:, self._grasped[leg.part]]
            else:
                grasps = job.parts.grasp(leg, self._state)
            tools = tools.copy()
            for column in (tools, offsets):
                column[:, leg.carrier] = poses.composed(column[:, leg.carrier], grasps)
        return tools, offsets


def _seconds(ways: np.ndarray, conditions: Conditions) -> np.ndarray:
    """Returns about how long (k, n) displacements take, from rest to rest."""
    velocity, acceleration, _ = conditions.limits
    ways = abs(ways)
    peaks = np.minimum(np.sqrt(ways * acceleration), velocity) + 1e-12
    return (ways / peaks + peaks / acceleration).max(axis=1) + 0.01 * ways.sum(axis=1) + 1e-3
