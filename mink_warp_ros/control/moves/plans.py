"""What a worker is asked to plan, and what it answers."""

from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.moves.goal import Goal, Stage
from mink_warp_ros.control.moves.time_scaling import Leg, Route
from mink_warp_ros.control.moves.whole import Whole
from mink_warp_ros.planning.assumptions import Assumed
from mink_warp_ros.planning.cell.sweep import Sweep
from mink_warp_ros.planning.result import MotionResult, PlanStatus
from mink_warp_ros.trajectory import Trajectory

_BEFORE = 1e-6  # seconds before the end of a stage, at which its last segment is still under way


class Course(NamedTuple):
    """The plan of a whole goal, or of what was left of it. The robot runs it stage by stage.

    Where a method takes a stage and a time, the time counts from the beginning of that stage.
    """

    trajectory: Trajectory  # of the commanded joints
    times: tuple[float, ...]  # at which each segment ends; 0 for those that were done already
    choices: tuple[int, ...]
    motion: MotionResult | None  # the planner's own result; None for a given trajectory

    def interval(self, stage: Stage) -> tuple[float, float]:
        """Returns the times at which a stage's motion begins and ends."""
        begin, end = (
            self.times[i - 1] if i else 0.0 for i in (stage.moves.start, stage.moves.stop)
        )
        return begin, end

    def time_at(self, stage: Stage, time: float) -> float:
        """Returns the time in the whole plan. It lies before the steps, which may take no time."""
        begin, end = self.interval(stage)
        return max(min(begin + time, end - _BEFORE), begin)

    def segment_at(self, stage: Stage, time: float) -> int:
        """Returns the index of the segment that is under way."""
        moves = stage.moves
        last = max(moves.stop - 1, moves.start)
        return bisect_right(self.times, self.time_at(stage, time), moves.start, last)

    def is_free_at(self, stage: Stage, time: float) -> bool:
        """Returns whether the robot is on a planned way, or in a blend that leads into one."""
        if not (self.motion and stage.moves):
            return False
        return self.motion.is_free_at(self.time_at(stage, time))

    def share(self, stage: Stage, time: float) -> float:
        """Returns the share of the plan's duration that is done."""
        return self.time_at(stage, time) / (self.times[-1] or 1.0)

    def progress(self, stage: Stage, time: float) -> tuple[int, float]:
        """Returns the segment that is under way, and the metres that the tool has come along it."""
        assert self.motion
        index, distance = self.motion.progress(self.time_at(stage, time))
        return (index, distance) if index in stage.moves else (self.segment_at(stage, time), 0.0)


def assumptions(route: Route, since: float, until: float) -> list[Assumed | None]:
    """Returns the different contacts and margins that a route has between two of its times."""
    last = len(route.stretches) - 1
    first, last = (
        bisect_left(route.stretches, time, hi=last, key=attrgetter("until"))
        for time in (since, until)
    )
    return [*dict.fromkeys(each.assumed for each in route.stretches[first : last + 1])]


class PlanRequest(NamedTuple):
    """What a worker is asked to plan."""

    robot: int
    goal: Goal
    stage: Stage | None  # the one that the robot is to run next; None if it is to run none
    q: np.ndarray  # the whole configuration at the start
    first_q: np.ndarray  # where the move began. What the goal leaves open is taken from there.
    rates: np.ndarray | None = None  # (2, nq) velocity and acceleration of a start in motion
    course: Course | None = None  # the plan to go on with. With None, the whole goal is planned.
    place: Leg | None = None  # how far the robot has got with the stage; None at its beginning
    is_free: bool = True  # whether the robot may leave the path there
    points: int = 0  # the most of the one trajectory that drivers are to get; 0 for a stream
    timeout: float | None = None  # seconds for the whole plan, if it is worth only that long


class Passage(NamedTuple):
    """How a plan stands among the other arms of a cell."""

    sweep: Sweep
    delay: float = 0.0  # seconds that it is expected to wait for them
    blockers: tuple[int, ...] = ()  # the neighbours that rest in its way. It must then not run.
    is_cornered: bool = False  # It was to make room for those, and found no way to.


class Aside(NamedTuple):
    """Where a move goes on from, after a plan that only makes room. See `PlanRequest`."""

    course: Course | None
    place: Leg | None


class Plan(NamedTuple):
    """A worker's answer. It has no course if planning failed."""

    course: Course | None
    legs: list[Leg]  # the way to the end of the request's stage
    message: str = ""  # why it failed, or else a remark to append to the sentence of success
    status: PlanStatus = PlanStatus.SUCCESS
    whole: Whole | None = None  # the legs as one trajectory, if the request asked for that
    failed_segment: int | None = None
    is_blocked: bool = False  # It failed after an obstacle was found on the path that it had.
    passage: Passage | None = None
    aside: Aside | None = None
