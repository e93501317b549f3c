"""Ranks the solutions of a `ToPose` by a quick look at the legs that follow, for all of them at once.

Each solution is a row. The rows are taken to a few points of each line, and drop out where they
collide, tilt or lose the line. While a part is held that one of them has grasped, the look goes on
through later planned ways, with the best row of each pose. Nothing here is a proof, and a part
whose grasp differs between the rows is left out: this only decides what is tried first.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import arguments as args
from ..assumptions import RAISED, Assumed, Placed
from ..cartesian import pose_arrays as poses
from ..goals import Candidates
from ..launcher import NO_OFFSET, Conditions
from .job import Job, State
from .legs import Leg
from .paths import end_of
from .segments import Attach, Detach, Grip, ToJoints

_FIRST_ROWS, _MOST_ROWS = 192, 8192  # solutions to look for in the first round, and in any
_ATTEMPTS = 2, 64  # the least and the most for one pose, in the first round
_NUMBERS = 64  # attempts over which the starts spread from the robot to anywhere
_LATER_ATTEMPTS = 4  # for a pose of a later leg
_STRIDE, _POINTS = 0.08, 6  # metres between the points of a line, and their most
_HORIZON = 48  # legs
_JUMP = 1.5  # rad or m; a joint that moves more between two points has changed its branch


class Ranking(NamedTuple):
    """Solutions, the most promising first. The first `passed` of them got to the horizon."""

    x: np.ndarray
    poses: np.ndarray  # the index of the pose that each solves
    seconds: np.ndarray  # about how long the way to it takes
    costs: np.ndarray  # those seconds times the solution's weight, plus those of the later ways
    passed: int
    closest: np.ndarray  # the `misses` of the best attempt

    def offer(self, rows: list[int]) -> Candidates:
        """Returns some rows, weighted so that a search compares their whole costs."""
        costs, seconds = self.costs[rows], self.seconds[rows]
        return Candidates(self.x[rows], 1.0 + (costs - seconds - min(costs - seconds)) / seconds)


class _Rows(NamedTuple):
    """The robots that are still under way."""

    origins: np.ndarray  # the solution from which each stems
    costs: np.ndarray
    q: np.ndarray
    upright: np.ndarray  # (k, frames, 3): the direction in each tool that is to point up
    grasps: np.ndarray  # (k, parts, 7): where the parts that the rows grasp are in their frames

    def take(self, which: np.ndarray) -> "_Rows":
        return _Rows(*(column[which] for column in self))


def ranked(
    job: Job, legs: Sequence[Leg], first: int, state: State, conditions: Conditions, round_: int
) -> Ranking:
    """Returns the solutions that one round finds for the `ToPose` at `legs[first]`."""
    leg, look = legs[first], _Look(job, state, round_)
    each = min(max(_FIRST_ROWS // len(leg.goal), _ATTEMPTS[0]), _ATTEMPTS[1]) << min(round_, 3)
    each = min(each, _MOST_ROWS // len(leg.goal), 4 * _NUMBERS)
    rows, which, seconds, closest = look.branch(look.start(conditions), leg, each, True)
    x, costs = rows.q[:, job.space.entries], rows.costs.copy()
    rows = rows._replace(origins=np.arange(len(x)))
    look.depths = np.zeros(len(x))
    rows = look.checked(rows, leg, True)
    twins = None  # the rows that were left behind, each with the row that went on in its place
    for later in legs[first + 1 : first + _HORIZON]:
        if not len(rows.q):
            break
        if later.is_free:
            if later.kind is ToJoints:
                rows = look.with_way_home(rows, later)
            if later.kind is ToJoints or not look.holds_a_grasp():
                break
            best = _best(rows, which[rows.origins])
            if twins is None:
                costs[rows.origins] = rows.costs
                stand_ins = np.zeros(len(leg.goal), int)
                stand_ins[which[best.origins]] = best.origins
                twins = rows.origins, stand_ins[which[rows.origins]], costs.copy()
            each = min(_LATER_ATTEMPTS << round_, _MOST_ROWS // (len(best.q) * len(later.goal)))
            rows = look.checked(look.branch(best, later, max(each, 1), False)[0], later, True)
        elif later.is_dictated:
            rows = look.follow(rows, later)
        elif later.kind is Attach and later.part in look.grasped:
            break
        else:
            rows = look.stop(rows, later)
    rows = _best(rows, rows.origins)
    depths = look.depths
    costs[rows.origins], depths[rows.origins] = rows.costs, math.inf
    if twins is not None:
        own, other, before = twins
        costs[own], depths[own] = before[own] + (costs - before)[other], depths[other]
    order = np.lexsort((costs, -depths))
    return Ranking(
        x[order],
        which[order],
        seconds[order],
        costs[order],
        len(depths[depths == math.inf]),
        closest,
    )


def _best(rows: _Rows, groups: np.ndarray) -> _Rows:
    """Returns the row of least cost in each group."""
    order = rows.costs.argsort(kind="stable")
    return rows.take(order[np.unique(groups[order], return_index=True)[1]])


class _Look:
    """Takes rows through legs.

    Attributes:
        depths: For each origin, how many checks the furthest of its rows has passed.
        grasped: The parts that the rows have grasped, with their columns in `_Rows.grasps`.
    """

    def __init__(self, job: Job, state: State, round_: int) -> None:
        self._job, self._state, self._round = job, state, round_
        self._parts, self._checks = {each.name: each for each in state.parts}, 0
        self._released = set[str]()
        self.depths, self.grasped = np.zeros(1), dict[str, int]()

    def start(self, conditions: Conditions) -> _Rows:
        upright = self._ups(conditions.upright[None])
        q, no_grasps = self._state.q[None], np.zeros((1, 0, 7))
        return _Rows(np.zeros(1, int), np.zeros(1), q, upright, no_grasps)

    def holds_a_grasp(self) -> bool:
        return bool(self.grasped.keys() - self._released)

    def branch(
        self, rows: _Rows, leg: Leg, each: int, weighs: bool
    ) -> tuple[_Rows, np.ndarray, np.ndarray, np.ndarray]:
        """Returns a row for each solution that `each` attempts find for each row and pose.

        Also returns their poses' indices, the seconds of their ways, and the closest misses.
        """
        conditions, offsets = self._conditions(leg), self._offsets(rows, leg)
        row, pose, attempt = np.indices((len(rows.q), len(leg.goal), each)).reshape(3, -1)
        targets = leg.goal[pose]
        if not leg.given.all():
            targets = np.where(leg.given[:, None], targets, self._tools(rows, offsets)[row])
        targets = np.concatenate([targets, poses.as_rows(offsets)[row]], axis=-1)
        numbers = attempt * max(_NUMBERS // each, 1)
        found = leg.tooling.attempts(conditions, rows.q[row], targets, numbers, self._round, weighs)
        met = np.flatnonzero(found.is_met)
        rows = rows.take(row[met])
        seconds = _seconds(found.x[met] - rows.q[:, self._job.space.entries], conditions)
        rows = self._at(rows, found.x[met])._replace(
            costs=rows.costs + found.weights[met] * seconds
        )
        return rows, pose[met], seconds, found.misses[found.costs.argsort()[0]]

    def with_way_home(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows with the cost of a `ToJoints`."""
        space = self._job.space
        if isinstance(leg.goal, Mapping):
            x1 = args.read_goal(space, np.full(space.nq, math.nan), leg.goal)[0]
        else:
            x1 = leg.goal[space.entries]
        way = np.nan_to_num(x1 - rows.q[:, space.entries])
        return rows._replace(costs=rows.costs + _seconds(way, self._conditions(leg)))

    def follow(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows that get to the end of a line or an arc."""
        conditions, offsets = self._conditions(leg), self._offsets(rows, leg)
        start = self._tools(rows, offsets)
        end, offsets = end_of(leg, start), poses.as_rows(offsets)
        way = end[..., 4:] - start[..., 4:]
        length = max(
            poses.lengths(way).max(), 0.2 * poses.angles(start[..., :4], end[..., :4]).max()
        )
        count = 2 if leg.via is not None else min(math.ceil(length / _STRIDE + 1e-9), _POINTS)
        left = np.arange(len(start))
        for i in range(1, count + 1):
            targets = np.concatenate([end, offsets], axis=-1)
            if i < count:
                targets[..., :4] = poses.slerp(start[..., :4], end[..., :4], i / count)
                targets[..., 4:7] = start[..., 4:] + i / count * way
                if leg.via is not None:
                    targets[:, leg.given, 4:7] = leg.via[leg.given, 4:]
            if leg.sets_down and i == count:
                targets[:, leg.given, 4:7] += RAISED * np.array(conditions.up)
            found = leg.tooling.attempts(conditions, rows.q, targets[left])
            moved = abs(found.x - rows.q[:, self._job.space.entries]).max(axis=1)
            rows = self._at(rows, found.x)
            goes_on = found.is_met & ((moved < _JUMP) | (leg.via is not None))
            goes_on = self._passes(rows, leg, goes_on, False)
            rows, left = rows.take(goes_on), left[goes_on]
            if not len(left):
                break
        return self._after(rows, leg)

    def checked(self, rows: _Rows, leg: Leg, is_goal: bool) -> _Rows:
        """Returns the rows that are level and touch nothing."""
        if len(rows.q):
            rows = rows.take(self._passes(rows, leg, np.ones(len(rows.q), bool), is_goal))
        return self._after(rows, leg)

    def stop(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows after a leg in which the arm stands."""
        job, name = self._job, leg.part
        if leg.kind is Grip:
            group, goal = leg.goal
            moved = [joint.qpos for joint in group.joints + group.followers]
            rows.q[:, moved] = group.configurations(goal[None], rows.q[0])[:, moved]
        if not name:
            return rows
        self._parts[name] = Placed(name, None)
        if leg.kind is Detach:
            self._released.add(name)
        elif leg.carrier is not None:
            frames = self._tools(rows, None)[:, leg.carrier]
            grasps = poses.composed(
                poses.inverted(frames), np.array(job.part_pose(self._state, name))
            )
            self.grasped[name] = rows.grasps.shape[1]
            rows = rows._replace(grasps=np.concatenate([rows.grasps, grasps[:, None]], axis=1))
        return rows

    def _passes(self, rows: _Rows, leg: Leg, so_far: np.ndarray, is_goal: bool) -> np.ndarray:
        """Returns which rows pass the next check, of those that have passed so far."""
        job, level = self._job, self._conditions(leg).level
        if level < 2.0:
            turns = job.toolbox.tools(rows.q, job.base.offsets)[..., :4]
            tilts = poses.lengths(poses.rotated(turns, rows.upright) - job.base.up)
            so_far &= tilts.max(axis=1) <= level
        if scene := job.launcher.scene:
            # A part that is set down at a solution of its pose touches there.
            parts = self._parts | {name: Placed(name, None) for name in leg.sets_down if is_goal}
            with job.seeing(Assumed(tuple(parts.values()), leg.touching)):
                so_far[so_far] = scene.is_free(rows.q[so_far])
        self._checks += 1
        self.depths[rows.origins[so_far]] = self._checks
        return so_far

    def _after(self, rows: _Rows, leg: Leg) -> _Rows:
        """Returns the rows at the end of a leg, where a later `keep_level` may begin."""
        is_level = self._conditions(leg).level < 2.0
        return rows if is_level or not len(rows.q) else rows._replace(upright=self._ups(rows.q))

    def _ups(self, q: np.ndarray) -> np.ndarray:
        turns = self._job.toolbox.tools(q, self._job.base.offsets)[..., :4]
        return poses.rotated(poses.conjugate(turns), np.array(self._job.base.up))

    def _conditions(self, leg: Leg) -> Conditions:
        return self._job.conditions(leg, self._state, offsets=self._job.base.offsets)

    def _at(self, rows: _Rows, x: np.ndarray) -> _Rows:
        q = self._job.space.group.configurations(x, rows.q[0]) if len(x) else rows.q
        return rows._replace(q=q)

    def _offsets(self, rows: _Rows, leg: Leg) -> np.ndarray:
        """Returns the (k, frames, 7) offsets at which a leg's poses apply."""
        job = self._job
        if leg.part not in self.grasped:
            return job.offsets_in(leg, self._state)[None].repeat(len(rows.q), axis=0)
        offsets = job.offsets[None].repeat(len(rows.q), axis=0)
        offsets[:, leg.carrier] = rows.grasps[:, self.grasped[leg.part]]
        return offsets

    def _tools(self, rows: _Rows, offsets: np.ndarray | None) -> np.ndarray:
        """Returns the (k, frames, 7) poses at some offsets, or for None those of the frames."""
        frames = self._job.toolbox.tools(rows.q, np.resize(NO_OFFSET, self._job.base.offsets.shape))
        return frames if offsets is None else poses.composed(frames, offsets)


def _seconds(ways: np.ndarray, conditions: Conditions) -> np.ndarray:
    """Returns about how long (k, n) displacements take, from rest to rest."""
    velocity, acceleration, _ = conditions.limits
    ways = abs(ways)
    peaks = np.minimum(np.sqrt(ways * acceleration), velocity) + 1e-12
    return (ways / peaks + peaks / acceleration).max(axis=1) + 0.01 * ways.sum(axis=1) + 1e-3
