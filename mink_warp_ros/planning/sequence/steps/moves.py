"""The steps whose way is planned: `ToJoints`, and `ToPose` with its choice among poses."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, takewhile

import numpy as np

from ....trajectory import Trajectory
from ... import arguments as args
from ...cartesian.pose_arrays import lengths
from ...goals import Candidates, ChosenGoal, Goal, JointGoal, PoseGoal, out_of_reach
from ...launcher import Conditions
from ...point_to_point import PROGRESS, check_goal_range
from ...result import NotPlanned, PlanStatus
from ...timing.straight import straight_move
from ...timing.timed_move import plan_move
from ..job import Change, Job, Ways
from ..legs import Leg
from ..pieces import Piece, State
from ..segments import Attach, Detach, ToGoal, ToPose
from .lookahead import Ranking, ranked

_ROUNDS = 6  # of solutions, after which a `Choice` gives up unless a way may still be found
_DOUBTFUL = 2  # solutions that are tried although the lookahead fails, in the first and last round
_OFFERED = 6  # solutions of one pose, in one search
_TRIES = 16  # the most ways that a `Choice` yields, or else twice its poses
_NO_WAYS = 3  # fruitless searches, after which an earlier choice gets its turn
_DISTINCT = 0.2  # rad or m between two solutions
_SLOWINGS = 8  # tries at lower limits, for a way on which the tool keeps to its speed
_SPEED_INTERVAL, _SPEED_SAMPLES = 2e-3, 2000  # seconds between the samples of that, and their most
_DEPEND_ON_THE_START = (PlanStatus.START_COLLIDES, PlanStatus.NO_WAY_FOUND)


class Move:
    """A way to joint positions, or to the last pose of all.

    Args:
        has_choice: Whether an earlier step could end elsewhere. The search is then kept short at
            first, and gets longer each time that the step is planned again.
    """

    def __init__(self, leg: Leg, has_choice: bool = False) -> None:
        self.legs, self._has_choice, self._patience = [leg], has_choice, 1

    def ways(self, job: Job, state: State) -> Ways:
        (leg,), space, held = self.legs, job.space, None
        try:
            if leg.kind is ToPose:
                x1 = state.q[space.entries]
                goal: Goal = PoseGoal(leg.tooling.solutions, leg.goal[0], leg.given)
            elif leg.kind is ToGoal:
                x1, goal = state.q[space.entries], leg.goal
            else:
                x1, held = _joint_goal(job, leg, state)
                check_goal_range(space.group, state.q[space.entries], x1)
                goal = JointGoal(space, x1)
            conditions = job.conditions(leg, state, held)
            if self._has_choice:
                conditions = conditions._replace(searches=self._patience)
            piece = _planned(job, leg, state, conditions, goal, x1)
        except NotPlanned as failure:
            _note(job, failure, leg, state)
            if failure.status is PlanStatus.NO_WAY_FOUND and self._has_choice:
                self._patience, job.was_cut_short = self._patience + 1, True
            if failure.status in _DEPEND_ON_THE_START:
                return Change.ANYTHING
            return _needs(job, leg, state)
        change = yield [piece]
        return min(change, _needs(job, leg, state))


class Choice:
    """A way to whichever pose and solution lets the later legs work. See `Move`."""

    def __init__(self, legs: Sequence[Leg], first: int, has_choice: bool) -> None:
        self.legs, self._all, self._first = [legs[first]], legs, first
        self._has_choice, self._patience = has_choice, 1
        later = (legs[i] for i in range(first + 1, len(legs)))
        block = [legs[first], *takewhile(lambda leg: not leg.is_free, later)]
        self._decides = {leg.part for leg in block if leg.kind in (Attach, Detach)}
        self._relies_on = {leg.part for leg in block if leg.part and not leg.is_stop}

    def ways(self, job: Job, state: State) -> Ways:
        (leg,), entries = self.legs, job.space.entries
        options = _Options(len(leg.goal))
        for round_ in count():
            ranking = ranked(job, self._all, self._first, state, round_)
            if not len(ranking.x):
                what = "the pose is" if len(leg.goal) == 1 else "all its poses are"
                _note(job, out_of_reach(ranking.closest, what), leg, state)
            for pose, offer in options.offers(ranking, round_):
                conditions = job.conditions(leg, state)._replace(searches=self._patience + round_)
                conditions = conditions._replace(seed=conditions.seed + round_)
                try:
                    goal = ChosenGoal(job.space, offer)
                    piece = _planned(job, leg, state, conditions, goal, offer.x[0], pose)
                except NotPlanned as failure:
                    _note(job, failure, leg, state)
                    if failure.status in (PlanStatus.START_COLLIDES, PlanStatus.CANNOT_STOP):
                        return Change.ANYTHING
                    options.failed(pose, offer.x, failure.status)
                else:
                    change = yield [piece]
                    if change is Change.PART and not self._decides & job.suspects:
                        return change
                    is_spent = change is not Change.ANYTHING and not leg.tooling.has_free_axes
                    options.taken(pose, piece.after.q[entries], is_spent)
                if job.is_late() or self._has_choice and options.no_ways >= _NO_WAYS:
                    break
            goes_on = options.no_ways and not self._has_choice
            if job.is_late() or not goes_on and (round_ + 1 >= _ROUNDS or options.is_spent()):
                break
        job.suspects |= self._relies_on
        if options.no_ways:
            self._patience, job.was_cut_short = self._patience + 1, True
            return Change.ANYTHING
        return _needs(job, leg, state)


class _Options:
    """Keeps count of what a `Choice` has tried from one state, and picks what to try next."""

    def __init__(self, poses: int) -> None:
        self.no_ways, self._poses = 0, poses
        self._tried = dict[int, list[np.ndarray]]()
        self._tries, self._spent = Counter[int](), set[int]()

    def is_spent(self) -> bool:
        tried_enough = self._tries.total() >= max(_TRIES, 2 * self._poses)
        return tried_enough or len(self._spent) == self._poses or self.no_ways >= _NO_WAYS

    def taken(self, pose: int, x: np.ndarray, is_spent: bool) -> None:
        """Note a solution that a later step could not use, and whether the pose has no better."""
        self._tried.setdefault(pose, []).append(x)
        self._tries[pose] += 1
        if is_spent or self._tries[pose] >= _TRIES:
            self._spent.add(pose)

    def failed(self, pose: int, x: np.ndarray, status: PlanStatus) -> None:
        """Note solutions to which no way was planned. A longer search may yet find one."""
        if status is PlanStatus.NO_WAY_FOUND:
            self.no_ways += 1
        else:
            self._tried.setdefault(pose, []).extend(x)

    def offers(self, ranking: Ranking, round_: int) -> Iterator[tuple[int, Candidates]]:
        """Yields poses with solutions for a search. Each pose has a turn before any has another."""
        passed = np.arange(ranking.passed)
        poses = ranking.poses[passed]
        turns = deque(dict.fromkeys(poses.tolist()))
        while turns and self._tries.total() < max(_TRIES, 2 * self._poses):
            pose, before = turns.popleft(), self.no_ways
            if rows := self._fresh(ranking, pose, passed[poses == pose], _OFFERED):
                yield pose, ranking.offer(rows)
                turns.extend([pose] if self.no_ways == before else [])
        left = _DOUBTFUL if round_ in (0, _ROUNDS - 1) else 0
        for row in range(ranking.passed, len(ranking.x)):
            if not left:
                break
            if self._fresh(ranking, pose := int(ranking.poses[row]), np.array([row]), 1):
                left -= 1
                yield pose, ranking.offer([row])

    def _fresh(self, ranking: Ranking, pose: int, rows: np.ndarray, most: int) -> list[int]:
        """Returns the first rows of a pose that differ from each other, and from those tried."""
        if pose in self._spent:
            return []
        for x in self._tried.get(pose, ()):
            rows = rows[abs(ranking.x[rows] - x).max(axis=1) > _DISTINCT]
        kept = list[int]()
        while len(rows) and len(kept) < most:
            kept.append(rows[0])
            rows = rows[abs(ranking.x[rows] - ranking.x[rows[0]]).max(axis=1) > _DISTINCT]
        return kept


def _joint_goal(job: Job, leg: Leg, state: State) -> tuple[np.ndarray, np.ndarray]:
    """Returns `read_goal`. A configuration says nothing of the joints that a `Grip` has set."""
    goal = leg.goal
    if state.joints and not isinstance(goal, Mapping):
        goal = goal.copy()
        for entry, position in state.joints:
            goal[entry] = position
    return args.read_goal(job.space, state.q, goal)


def _needs(job: Job, leg: Leg, state: State) -> Change:
    """Returns what must change before a leg, for its goal to be any different."""
    limbs, names = job.space.limbs, job.space.group.names
    if leg.kind is ToPose:
        keeps_joints = (limbs.held_for_frames(leg.given) & limbs.drives.any(axis=0)).any()
    else:
        keeps_joints = isinstance(leg.goal, Mapping) and len(leg.goal) < len(names)
    if keeps_joints:
        return Change.ANYTHING
    is_level = job.conditions(leg, state).level < 2.0
    return Change.POSE if is_level and state.upright is not job.base.upright else Change.PART


def _note(job: Job, failure: NotPlanned, leg: Leg, state: State) -> None:
    progress = PROGRESS.index(failure.status) if failure.status in PROGRESS else len(PROGRESS)
    job.note(failure, leg, state, progress)


def _planned(
    job: Job,
    leg: Leg,
    state: State,
    conditions: Conditions,
    goal: Goal,
    x1: np.ndarray,
    pose: int = 0,
) -> Piece:
    """Returns the piece of a way to a goal, of which x1 is a point. Raises `NotPlanned`."""
    assumed, own = job.assumed(leg, state, (state.q[job.space.entries], x1)), conditions
    with job.seeing(assumed):
        for _ in range(_SLOWINGS):
            motion, remark = (
                (straight_move(job.launcher, own, goal), "")
                if leg.is_straight
                else plan_move(job.launcher, own, goal, state.rates, job.most)
            )
            whole = job.whole(motion, state.q, assumed)
            if leg.speed == math.inf or (peak := _top_speed(job, whole, own)) <= leg.speed:
                break
            used = (motion.extremes().rates[0] / own.limits[0]).max()
            slower = 0.98 * min(used, 1.0) * leg.speed / peak
            own = own._replace(limits=own.limits * [[slower], [1.0], [1.0]])
        else:
            message = f"no way was found on which the tool stays below {leg.speed:g} m/s"
            raise NotPlanned(PlanStatus.NO_WAY_FOUND, message)
    if leg.lifts:
        job.parts.check_lift(assumed, leg, state.q, whole.knots[-1, 0])
    upright = conditions.upright if conditions.level < 2.0 else None
    aimed = leg.goal[pose] if leg.kind is ToPose else None
    after = State(whole.knots[-1, 0], upright, None, state.parts, state.joints, aimed)
    return Piece([leg], whole, [whole.duration], conditions, state, after, remark, pose)


def _top_speed(job: Job, motion: Trajectory, conditions: Conditions) -> float:
    """Returns the fastest tool's highest speed, once a start in motion has had time to brake."""
    (_, velocity, acceleration), limits = (
        abs(motion.knots[0][:, job.space.entries]),
        conditions.limits,
    )
    braking = (velocity / limits[1] + (2.0 * limits[1] + acceleration) / limits[2]).max()
    first = 2.0 * braking if velocity.any() else 0.0
    count = min(int(motion.duration / _SPEED_INTERVAL) + 2, _SPEED_SAMPLES)
    times, interval = np.linspace(first, max(motion.duration, first + 1e-3), count, retstep=True)
    positions = job.toolbox.tools(motion.at(times)[0], conditions.offsets)[..., 4:]
    return 1.002 * float(lengths(np.diff(positions, axis=0)).max() / interval)
