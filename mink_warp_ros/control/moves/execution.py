"""The move that a robot makes: what fires each transition of `move.py`, stage by stage.

The command itself is made by a `PathFollower` or a `Dispatcher`, and a `StepRunner` does the steps.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mink_warp_ros.control.drivers.projection import locate
from mink_warp_ros.control.moves.follower import HAND_OVER_TIME, HandOver, PathFollower
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, GivenTrajectory, Goal, Outcome, Stage
from mink_warp_ros.control.moves.move import (
    ACTING,
    ARRIVING,
    BRAKING,
    COMPILING,
    FOLLOWING,
    PLANNING,
    WAITING,
    Move,
)
from mink_warp_ros.control.moves.plans import Aside, Plan, PlanRequest
from mink_warp_ros.control.moves.steps.runner import StepFailed, StepRunner
from mink_warp_ros.control.moves.time_scaling import Leg, Route
from mink_warp_ros.control.moves.turn import Turn
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.planning.result import PlanStatus
from mink_warp_ros.planning.sequence.segments import Grip, ToJoints
from mink_warp_ros.transforms import WxyzXyz, compose

ARRIVAL_TIME = 3.0  # seconds that the robot gets to catch up with the end of its command
STEADY = 0.5  # seconds after a driver's success, from which an error at rest counts as steady
MAX_CORRECTIONS = 5  # further plans, if the end of a plan is no longer on the goal
# A fault with joint states older than STALE_STATE_AGE may only be a computer that stalled. The
# robot then gets STALE_STATE_WAIT to brake, rest and be trusted again. Both are in seconds.
STALE_STATE_AGE = 0.05
STALE_STATE_WAIT = 4.0
MAX_STALE_WAITS = 3  # in one move

_BAD_START = (PlanStatus.CANNOT_STOP, PlanStatus.OUT_OF_RANGE, PlanStatus.START_COLLIDES)
_UNREACHABLE = (PlanStatus.OUT_OF_RANGE, PlanStatus.OUT_OF_REACH, PlanStatus.NOT_LEVEL)
_UNDECIDED = (PlanStatus.NO_WAY_FOUND, PlanStatus.CANNOT_FOLLOW)  # They show no obstacle.
_IN_JOINTS = ToJoints | Grip | GivenTrajectory  # Their goals are no poses.
_SLACK = 0.1  # seconds of a plan by which the robot may be ahead of where it was last known to be
_LONGEST_LAG = 0.5  # seconds of a plan by which the measured state may be behind the command


class MoveExecution(Move):
    """A move that the robot makes. `show` is called with it whenever its `reason` may have changed.

    Each tick calls `update`, and then `drive` or `follower.brake`. Once the command is sent, it
    calls `review` if the robot may move, and otherwise `wait`.

    Attributes:
        route: The present stage's part of the plan. None until the robot has started on it.
        end_poses: Those of the tools at the end of that, as far as they count for arriving.
        awaited: While the robot stands and waits for other arms, a sentence that names them.
    """

    def __init__(
        self,
        goal: Goal,
        follower: PathFollower,
        steps: StepRunner,
        turn: Turn,
        now: float,
        show: Callable[["MoveExecution"], None],
    ) -> None:
        super().__init__(follower.robot, goal, follower.planner, now)
        self.steps, self.turn = steps, turn
        self.use(follower)
        self.route: Route | None = None
        self.end_poses: Mapping[str, WxyzXyz] = {}
        self._stages = iter(goal.stages(follower.planner.joints))
        self._stage = self._next_stage()
        self._show = show
        self._aside: Aside | None = None  # The last plan only made room for other arms.
        self.awaited = ""
        self._has_waited = False  # The plan of `_job` is ready, and has waited for its space.
        self._began = now  # when the robot started on its first plan
        self._measured_time = 0.0  # of `route`, at which the measured state was last found
        self._first_q = follower.q.copy()
        self._first_fraction = 0.0  # the share of the move that was done before the latest plan
        self._hand_over: HandOver  # that of `_job`
        self._lead = HAND_OVER_TIME  # seconds from a request until its plan takes over
        self._success = "The move is done."
        self._corrections = self._stale_waits = 0
        self._is_stale = False  # The present wait is for old joint states.
        show(self)
        self.update(now)

    @property
    def reason(self) -> Reason:
        """The robot's status, unless a fault or a pause overrides it."""
        if self.outcome is not None:
            return self._last_reason
        if self.awaited:
            return Reason.GIVING_WAY
        may_touch = self._stage.steps or self.goal.has_own_scene
        arriving = Reason.AT_STOP if may_touch else Reason.ARRIVING
        by_state = {COMPILING: Reason.COMPILING, ARRIVING: arriving}
        return by_state.get(self.state, Reason.MOVING if self.trajectory else Reason.PLANNING)

    @property
    def is_over(self) -> bool:
        """Whether the result is due. The scene must first say what the robot holds."""
        return super().is_over and self.steps.is_settled

    def use(self, follower: PathFollower) -> None:
        """Has that follower make the command, within the space that the move is granted."""
        self.follower = follower
        follower.edge, follower.monitor.assume = self.turn.edge, self.turn.assumed

    def end(self, outcome: Outcome, sentence: str, reason: Reason = Reason.MOVE_ENDED) -> None:
        if self.outcome is None:
            self.steps.close(self._time)
            self.turn.close()
        super().end(outcome, sentence, reason)

    def progress(self, measured: np.ndarray) -> tuple[int, float]:
        """Returns the segment that these joint positions are in, and the metres along it."""
        course, route, stage = self.course, self.route, self._stage
        index = min(len(self.times), len(self.goal.segments) - 1)
        if not (course and course.motion and route and index in stage.moves):
            return index, 0.0
        since, until = self._span
        low, high = max(self._measured_time, since - _LONGEST_LAG), until + _SLACK
        if low < (high := min(high, route.duration)):
            self._measured_time = locate(route.plan, measured[None], low, high, low)[0]
        return course.progress(stage, self._measured_time)

    def drive(self, start: float) -> None:
        """Makes the command from the time `start` on, for a robot that may move."""
        if self.state is WAITING and self.route and not self._job:
            self._fire("resumed at stop" if self.steps.has_begun else "resumed")
        elif self.state is WAITING:
            self._fire("ready")
        if self.state in (PLANNING, FOLLOWING) and (failure := self.turn.update()):
            self.end(Outcome.BLOCKED, f"The move cannot go on: {failure}.", Reason.NO_WAY)
        if self.state is PLANNING and self._job and (plan := self._job.result()):
            self._take_plan(plan, start)
        if self.state is FOLLOWING:
            self._follow(start)
        elif self.state is PLANNING:
            self.follower.keep_clear(start)
        if self.state is PLANNING and self.turn.is_revoked:
            self.follower.brake(start)
        if self.state is PLANNING and not self._job:
            self._request_plan(start)
        elif self.state in (COMPILING, BRAKING):
            self.follower.brake(start)
        is_waiting = self.state in (PLANNING, FOLLOWING) and self.follower.curve is None
        if (awaited := self.turn.sentence * is_waiting) != self.awaited:
            self.awaited = awaited
            self._show(self)

    def review(
        self, reason: Reason, status: Callable[[], tuple[Code, str]], errors: np.ndarray | None
    ) -> None:
        """Checks for arrival and does the steps, given the assessed reason and the status.

        `errors` are the (2, frames) distances and angles from the goal, if the arm is at rest.
        """
        if self.state is ARRIVING:
            self._check_arrival(reason, status, errors)
        if self.state is ACTING:
            self.turn.note_progress()
            self._act()

    def _check_arrival(
        self, reason: Reason, status: Callable[[], tuple[Code, str]], errors: np.ndarray | None
    ) -> None:
        if reason in (Reason.REACHED, Reason.AT_STOP):
            self._arrive()
        elif reason == Reason.BLOCKED:  # Something touches the robot at its goal.
            self.end(Outcome.BLOCKED, status()[1], Reason.NO_WAY)
        elif reason == Reason.OFF_GOAL and self._waited[ARRIVING]:  # A tick has seen its end.
            self._corrections += 1
            can_return = self.steps.has_begun or self._is_free_at(math.inf)
            if can_return and self._corrections <= MAX_CORRECTIONS:
                self._fire("off goal")
            else:
                self.end(Outcome.FAULT, status()[1])
        elif self.follower.is_remote and errors is not None and self._waited[ARRIVING] > STEADY:
            distance, angle = 1e3 * errors.max(axis=1)
            off = f"The robot rests {distance:.1f} mm and {angle:.1f} mrad from the goal"
            self._arrive(f" {off}, which its controller accepts.")
        elif self._waited[ARRIVING] > ARRIVAL_TIME:
            cause = "the command is on the goal, but the robot stays outside the tolerances"
            self.end(Outcome.FAULT, f"The move has failed: {cause}.")

    def wait(self, code: Code, sentence: str, state_age: float) -> None:
        """Holds the move of a robot that has this status, or ends it if that has lasted too long.

        `state_age` is the seconds since the robot's joint states were last complete.
        """
        if self.state is not WAITING or code == Code.PAUSED:
            self._waited[WAITING], self._is_stale = 0.0, False
        if self.state in (PLANNING, FOLLOWING, ARRIVING, ACTING):
            self.steps.hold()
            self.turn.hold()
            self._fire("held")
        if self.state is not WAITING or code == Code.PAUSED:
            return
        if self.trajectory and state_age > STALE_STATE_AGE and not self._is_stale:
            self._stale_waits += 1
            self._is_stale = self._stale_waits <= MAX_STALE_WAITS
        if code == Code.WAITING or not self.trajectory:
            is_overdue = self._waited[WAITING] > LONGEST_WAIT
        else:
            is_overdue = not self._is_stale or self._waited[WAITING] > STALE_STATE_WAIT
        if is_overdue:
            self.end(Outcome.FAULT, sentence)

    def carry(self, shift: WxyzXyz, base_joints: dict[int, float]) -> None:
        """Shifts the goal with the arm's base, whose joints have these positions by address."""
        self._first_q = self._first_q.copy()  # A worker may be reading it.
        self._first_q.put(list(base_joints), list(base_joints.values()))
        self.goal = self.goal.shifted(shift)
        self.end_poses = {frame: compose(shift, pose) for frame, pose in self.end_poses.items()}

    def _fire(self, event: str) -> None:
        super()._fire(event)
        if self.outcome is not None:
            self.follower.monitor.drop_proof()
        self._show(self)

    @property
    def _span(self) -> tuple[float, float]:
        """`PathFollower.span` on `route`, which the robot may have left in order to make room."""
        if not self.route:
            return 0.0, 0.0
        place = self._aside and self._aside.place
        return (place.progress, place.progress) if place else self.follower.span

    def _next_stage(self) -> Stage:
        stage = next(self._stages)
        self.turn.begin_stage(not all(isinstance(self.goal.segments[i], Grip) for i in stage.moves))
        return stage

    def _segment_at(self, time: float) -> int:
        """Returns the index of the segment at that time of the present stage."""
        return self.course.segment_at(self._stage, time) if self.course else 0

    def _is_free_at(self, time: float) -> bool:
        """Whether the way on from there may be planned anew. A step ties the arm to its stop."""
        if not self.course:
            return self.goal.is_free(0)
        return self.course.is_free_at(self._stage, time) and not self.steps.has_acted

    def _request_plan(self, start: float) -> None:
        if not self.turn.may_plan():
            return
        follower, route, since = self.follower, self.route, self._span[0]
        # A plan takes over in motion only if the robot will still be in the same, free segment.
        times = since, since + self._lead + _SLACK
        free = {index for index in map(self._segment_at, times) if self.goal.is_free(index)}
        in_motion = len(free) == 1 and all(map(self._is_free_at, times))
        in_motion &= bool(route or not self.course) and not self.turn.sentence
        if (hand_over := follower.hand_over(start, self._lead, in_motion)) is None:
            return
        self._hand_over, q, rates = hand_over, hand_over.q, hand_over.rates
        if not (self.course or self._aside):
            self._first_q = q
        time = since if rates is not None else self._span[1]
        is_free = self._is_free_at(time)
        starts_over = is_free and self._segment_at(time) == 0 and self.goal.is_free(0)
        request = PlanRequest(
            self.robot,
            self.goal,
            self._stage,
            q,
            self._first_q,
            rates,
            course=None if starts_over else self.course,
            place=Leg(route, time) if route else None,
            is_free=is_free,
            points=follower.most_points,
        )
        self._job = self.turn.submit(request)

    def _take_plan(self, plan: Plan, start: float) -> None:
        """Starts on a plan that joins the command. Otherwise it plans again, or ends the move."""
        follower, hand_over = self.follower, self._hand_over
        if plan.legs and follower.is_too_early(hand_over, start):
            return
        fits, in_motion = follower.fits(hand_over, start), hand_over.rates is not None
        is_booked = not (plan.legs and fits) or self.turn.book(plan)
        awaits = bool(plan.legs and fits and is_booked) and follower.awaits_space(plan)
        if awaits and not in_motion:
            self._has_waited = True
            return
        if self._has_waited:  # A driver would run ahead of the proof of a plan that is old.
            follower.monitor.notice_changes()
            is_booked &= hand_over.findings is follower.monitor.findings
        self._job, self._has_waited = None, False
        if not is_booked:
            self._fire("plan missed")
        elif plan.legs and fits and not awaits and follower.enter(plan, hand_over, start):
            self.turn.enter()
            self._adopt(plan)
            self._lead = HAND_OVER_TIME
            self._waited.clear()
            self._fire("plan fits")
        elif in_motion and (fits if plan.legs else plan.status in _BAD_START):
            follower.brake(start)  # The next plan starts from a slower state.
            self._lead *= 2
            self._fire("plan missed")
        elif plan.legs or not (fits or in_motion):
            if plan.legs and start > hand_over.time:  # Allow twice the time that it took.
                self._lead = 2 * (self._lead + start - hand_over.time)
            self._fire("plan missed")
        else:
            self._fail(plan)

    def _adopt(self, plan: Plan) -> None:
        """Notes the plan that the follower has started on."""
        self._aside = plan.aside
        if plan.aside:
            course, place = plan.aside
            if not (course and place):
                return
            plan = plan._replace(course=course, legs=[place])
        assert plan.course
        if not self.course:
            self._success += plan.message
            self._began, self.segment = self._time, 0
        if plan.course is not self.course:
            self._first_fraction = self.fraction
        self.course, (self.route, self._measured_time) = plan.course, plan.legs[-1]
        moves, steps = self._stage
        stated = self.goal.end_poses(moves[-1], plan.course.choices[moves[-1]]) if moves else {}
        if not stated and (steps or not isinstance(self.goal.segments[-1], _IN_JOINTS)):
            stated = self._planner.tool_poses(self.follower.q, self.route.plan.knots[-1, 0])
        self.end_poses = stated

    def _fail(self, plan: Plan) -> None:
        by_obstacle = plan.is_blocked or self.follower.monitor.is_blocked
        reason = Reason.NO_SOLUTION if plan.status in _UNREACHABLE else Reason.NO_WAY
        if plan.failed_segment is not None:
            self.segment = plan.failed_segment
        if self.course and (by_obstacle or plan.status not in _UNDECIDED):
            self.end(Outcome.BLOCKED, f"The move cannot go on: {plan.message}.", reason)
        else:
            self.is_blocked = plan.is_blocked
            self._refuse(plan.message, reason)

    def _follow(self, start: float) -> None:
        follower, course, stage = self.follower, self.course, self._stage
        if not follower.is_on_path or follower.is_through:
            self._fire("path ends" if follower.is_on_path and not self._aside else "off path")
            return
        if self.turn.has_lapsed:
            self._fire("path blocked")
            return
        is_blocked = follower.look_ahead()
        ahead = range(len(self.times), stage.moves.stop)
        if is_blocked and not any(map(self.goal.is_free, ahead)):
            sentence = "Stopped: an obstacle is in the way of the path."
            self.end(Outcome.BLOCKED, sentence, Reason.NO_WAY)
            return
        if follower.advance(start) or self.turn.sentence:
            self._waited[FOLLOWING] = 0.0
        if course and self.route:
            time, done = self._span[0], self._first_fraction
            self._reach(course.segment_at(stage, time))
            self.fraction = max(done + (1 - done) * course.share(stage, time), self.fraction)
        if self._waited[FOLLOWING] > LONGEST_WAIT:
            self.end(Outcome.FAULT, "The move cannot go on: its path was not proved clear in time.")
        elif is_blocked:
            self._fire("path blocked")

    def _reach(self, index: int) -> None:
        """Notes that the segments before that one are done."""
        if index > len(self.times):
            self.times += [self._time - self._began] * (index - len(self.times))
            self.segment = index
        if self.segment in self._stage.moves:
            self.steps.note_motion(len(self.times))

    def _arrive(self, remark: str = "") -> None:
        """Goes on from the end of a stage's motion, where the robot is measured to be."""
        if self._stage.steps:
            self._reach(self._stage.moves.stop - 1)
            self._fire("at stop")
        else:
            self._succeed(remark)

    def _act(self) -> None:
        assert self.course
        steps = self._stage.steps
        try:
            is_clear = partial(self._planner.is_step_clear, self.course)
            index = self.steps.advance(steps, self._time, is_clear)
        except StepFailed as failure:
            self._reach(self.steps.index)
            self.end(failure.outcome, str(failure))
            return
        self._reach(index)
        if index == len(self.goal.segments):
            self._succeed()
        elif index == steps.stop:
            self._stage, self.route, self._corrections = self._next_stage(), None, 0
            self._fire("steps done")
            self._request_plan(self.follower.own_time(self._time))  # ahead of the next tick

    def _succeed(self, remark: str = "") -> None:
        self._reach(len(self.goal.segments))
        self.steps.note_motion(len(self.goal.segments))  # No edit is left in doubt.
        self.fraction, self.segment = 1.0, None
        self.end(Outcome.SUCCEEDED, self._success + remark, Reason.MOVED)
