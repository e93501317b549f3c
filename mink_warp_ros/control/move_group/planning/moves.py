"""Plans one request: freely, or as one of Pilz's planners would."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning import pacing, pilz
from mink_warp_ros.control.move_group.planning.arms import Arm, Arms, Group
from mink_warp_ros.control.move_group.planning.bounds import path_corridor
from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.goals import Alternative, AnyOf
from mink_warp_ros.control.move_group.planning.links import Link, Poses
from mink_warp_ros.control.move_group.planning.margins import MOST_PAIRS, with_any_margin
from mink_warp_ros.control.move_group.planning.pacing import Pace
from mink_warp_ros.control.move_group.planning.requests import (
    Motion,
    Request,
    Way,
    refusal,
    remark_of,
)
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.planning.corridor import Corridor
from mink_warp_ros.planning.goals import Goal, JointGoal
from mink_warp_ros.planning.kernel.corridor import WINDOW_SLACK
from mink_warp_ros.planning.result import MotionResult
from mink_warp_ros.planning.sequence.segments import Moving, ToGoal
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import WxyzXyz

_PACINGS = 4  # plans of a line or an arc, each with lower limits than the last


class Step(NamedTuple):
    """A request, as the planner is asked for it.

    Attributes:
        goals: The end must meet one of these.
        offsets: The pose in each tool of the link that the segment is about, if there is one.
        limit: A link and the most that its pace may be, if the request limits that.
        excuse: A clause on why the end may miss the request's own goals.
        remark: One on all that differs from the request, once the step is planned.
    """

    request: Request
    arm: Arm
    segment: Moving
    corridor: Corridor | None
    goals: Sequence[Constraints]
    offsets: list[WxyzXyz] | None = None
    limit: tuple[Link, Pace] | None = None
    excuse: str = ""
    remark: str = ""


class Moves:
    """Plans requests, on the caller's thread. A `Stop` ends that as a timeout would.

    Args:
        cartesian: Pilz's limits for lines and arcs.
    """

    def __init__(self, arms: Arms, cartesian: Pace = pilz.DEFAULT_LIMITS) -> None:
        self.arms, self._cartesian = arms, cartesian

    def plan(self, request: Request, view: SceneView) -> Motion:
        """Returns a motion from the view's q that meets the request, or raises a `Refusal`."""
        step, motion = self.step(request, view)
        return motion_of(step.arm.group, self.finished([step], motion), step.remark)

    def step(self, request: Request, view: SceneView) -> tuple[Step, Trajectory]:
        """Returns how a request was planned, and its motion of all of q before `finished`."""
        group = self.arms.group(request.group)
        view.require_complete()
        group.require_known(view)
        if not (request.goals and all(request.goals)):
            message = "the request has no goal, or a goal with no constraints"
            raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
        start = self.arms.links.at(view.q)
        if request.way is not Way.FREE:
            pilz.check_ranges(request, group, start)
        is_curve = request.way in (Way.LIN, Way.CIRC)
        step = (self._curve if is_curve else self._move)(request, group, start)
        motion, remark = self.through([step], view)
        for _ in range(_PACINGS - 1 if is_curve else 0):
            assert step.limit
            if not (gentler := pilz.turning_slower(step.arm, step.segment, motion, *step.limit)):
                break
            motion, remark = self.through([step := step._replace(segment=gentler)], view)
        if step.excuse:
            end = self.arms.links.at(motion.knots[-1, 0])
            if all(goal.broken(end) for goal in request.goals):
                remark = joined(step.excuse, remark)
        return step._replace(remark=remark), motion

    def through(self, steps: Sequence[Step], view: SceneView) -> tuple[Trajectory, str]:
        """Returns the motion through steps that share their arm and corridor, and a remark."""
        first, timeout = steps[0], max(step.request.timeout for step in steps)
        offsets = next((step.offsets for step in steps if step.offsets), None)
        ramp = min((step.limit[1].acceleration for step in steps if step.limit), default=math.inf)
        ramps = ramp, ramp * self._cartesian.turning / self._cartesian.speed  # as Pilz relates them
        are_free = [step.request.way is Way.FREE for step in steps]

        def plan(snapshot: Snapshot | None) -> MotionResult:
            segments: list[Any] = [step.segment for step in steps]
            if view.snapshot and snapshot is not view.snapshot:  # Free ways keep the whole margin.
                whole = partial(replace, margin=view.snapshot.contents.margin)
                segments = [whole(x) if is_free else x for x, is_free in zip(segments, are_free)]
            with first.arm.planning(snapshot, timeout, first.corridor, offsets, ramps) as planner:
                return planner.through(view.q, segments)

        # A pair's own margin would hold on the free ways too.
        most_pairs = 0 if any(are_free) else MOST_PAIRS
        result, remark = with_any_margin(plan, view.snapshot, first.arm.group.apart, most_pairs)
        if result.trajectory is None:
            raise refusal(result)
        # Pilz's speeds are limits, so falling short of one is worth no remark.
        return result.trajectory, remark_of(result) if all(are_free) else remark

    def finished(self, steps: Sequence[Step], motion: Trajectory) -> Trajectory:
        """Returns the motion of `through`, checked, and no faster than asked."""
        last, links = steps[-1], self.arms.links
        end = links.at(motion.knots[-1, 0])
        if all(broken := [goal.broken(end) for goal in last.goals]):
            assert broken[0]
            message = f"the plan ends outside {broken[0].label} of the goal"
            raise Refusal(ErrorCode.GOAL_CONSTRAINTS_VIOLATED, message)
        check_path(self.arms, last.request.path, motion)
        # A line or an arc that blends keeps its own limits, which are not those of the others.
        whole = (step for step in steps if len(steps) == 1 or isinstance(step.segment, ToGoal))
        limits = {step.limit for step in whole if step.limit and motion.duration}
        factors = (pacing.pace_of(last.arm, link, motion).slowing(most) for link, most in limits)
        return pacing.slowed(motion, max(factors, default=1.0))

    def _move(self, request: Request, group: Group, start: Poses) -> Step:
        """Returns the step of a free move, or of a PTP."""
        on_links = [each for x in (*request.goals, request.path) for each in x.on_links]
        arm = self.arms.arm(group, [each.link for each in on_links])
        corridor, scaling = path_corridor(arm, request.path, start), request.scaling
        alternatives, refusals = [], []
        for each in request.goals:
            try:
                alternatives.append(Alternative(arm, each, request.path, start))
            except Refusal as unmet:
                refusals.append(unmet)
        if not alternatives:
            raise refusals[0]
        goals = [each.constraints for each in alternatives]
        goal: Goal = JointGoal(arm.space, start.q[arm.space.entries])
        if all(each.broken(start) for each in goals):
            goal = AnyOf(arm, alternatives)
        segment = ToGoal(
            goal,
            request.way is Way.PTP,
            speed_scale=scaling.velocity,
            acceleration_scale=scaling.acceleration,
        )
        link = scaling.link or [*(each.link for each in on_links), *group.tips, *arm.tools][0]
        limit = (link, Pace(scaling.speed)) if scaling.speed < math.inf else None
        excuse = joined(*(each.remark for each in alternatives))
        return Step(request, arm, segment, corridor, goals, limit=limit, excuse=excuse)

    def _curve(self, request: Request, group: Group, start: Poses) -> Step:
        """Returns the step of a LIN or a CIRC."""
        link, target = pilz.target_of(request, group, self.arms.links, start)
        arm = curve_arm(self.arms, group, link, request.path)
        most = pilz.scaled(self._cartesian, request.scaling)
        segment = pilz.segment_of(request, start.of(link), target, most)
        offsets = [arm.links.between(arm.tools[0], link, start.q)]
        corridor, goal = path_corridor(arm, request.path, start), pilz.pose_goal(link, target)
        excuse = f"{request.way.name} aims for a pose, and ends outside the goal's tolerances"
        return Step(request, arm, segment, corridor, [goal], offsets, (link, most), excuse)


def curve_arm(arms: Arms, group: Group, link: Link, path: Constraints) -> Arm:
    """Returns the arm whose one tool takes a link along lines and arcs, or raises a `Refusal`."""
    if not (mount := group.mount(link.body)):
        message = f"group '{group.name}' does not move '{link.name}'"
        raise Refusal(ErrorCode.INVALID_LINK_NAME, message)
    for each in path.on_links:
        if group.mount(each.link.body) not in (None, mount):
            message = f"{each.label} cannot be kept on a line or an arc of '{link.name}'"
            raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
    return arms.arm(group, [link], exactly=True)


def check_path(arms: Arms, path: Constraints, motion: Trajectory) -> None:
    """Raises a `Refusal` if any knot breaks a path constraint. The kernel has proved the rest."""
    slack = 2.0 * WINDOW_SLACK  # with float32's rounding
    wider = [x._replace(below=x.below + slack, above=x.above + slack) for x in path.joints]
    for q in motion.knots[:, 0] if path else ():
        if broken := path._replace(joints=wider).broken(arms.links.at(q)):
            message = f"the plan does not keep {broken.label} of the path"
            raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)


def motion_of(group: Group, whole: Trajectory, remark: str) -> Motion:
    """Returns the group's own columns of a motion of all of q."""
    own = Trajectory(whole.times, whole.knots[..., group.joints.entries])
    return Motion(group.name, group.joints.names, own, remark)


def joined(*remarks: str) -> str:
    """Returns the different ones among some clauses, as one."""
    return ", and ".join(dict.fromkeys(filter(None, remarks)))
