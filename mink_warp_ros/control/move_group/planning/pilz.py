"""Pilz's LIN and CIRC as the planner's lines and arcs, under `pilz_cartesian_limits.yaml`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.arms import Arm, Group
from mink_warp_ros.control.move_group.planning.bounds import Windows
from mink_warp_ros.control.move_group.planning.constraints import (
    Constraints,
    Orientation,
    Position,
)
from mink_warp_ros.control.move_group.planning.links import Link, Links, Poses
from mink_warp_ros.control.move_group.planning.pacing import Pace, pace_of
from mink_warp_ros.control.move_group.planning.regions import Region
from mink_warp_ros.control.move_group.planning.requests import LEAST_FACTOR, Request, Scaling, Way
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.planning.sequence.segments import Arc, Line, Moving
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose

DEFAULT_LIMITS = Pace(1.0, 1.57, 2.25)
"""The limits of a configuration that states none: those that the Setup Assistant writes."""

POSE_TOLERANCES = 1e-4, 1e-3  # metres and radians, to which a line or an arc meets its end
_SECTION = "robot_description_planning.cartesian_limits"
_KEYS = "max_trans_vel", "max_rot_vel", "max_trans_acc", "max_trans_dec"
_RADII_DIFFER = 1e-2  # metres by which start and goal may differ in their distances from a centre
_CLOSE_ENOUGH = 1.02  # times its limit, below which a pace is mended by slowing the whole motion
_UNDER = 0.97  # of a limit, which a new plan aims for
_ONLY_TURNS = 2e-3  # metres for each radian, below which the joints alone set a line's pace


def read_limits(given: Mapping[str, Any]) -> Pace:
    """Returns the Cartesian limits among MoveIt's parameters. A lower deceleration counts too.

    Raises:
        InvalidArgument: Some are stated, and one is missing, unknown or no number.
    """
    stated = {name: value for name, value in given.items() if name.startswith(_SECTION)}
    if not stated:
        return DEFAULT_LIMITS
    names = [f"{_SECTION}.{key}" for key in _KEYS]
    for name in stated.keys() - names:
        raise InvalidArgument(f"'{name}' is none of the limits {choices(_KEYS)}")
    stated.setdefault(names[3], stated.get(names[2]))
    for name in names:
        value: Any = stated.get(name)
        if type(value) not in (int, float) or not 0.0 < abs(value) < math.inf:
            raise InvalidArgument(f"'{name}' must be a number other than 0, not {value!r}")
    speed, turning, *ramps = (abs(stated[name]) for name in names)
    return Pace(speed, turning, min(ramps))


def scaled(limits: Pace, scaling: Scaling) -> Pace:
    """Returns the limits of one request. As in Pilz, its factor scales its own speed limit too."""
    speed, turning = min(limits.speed, scaling.speed), limits.turning
    factor, acceleration = scaling.velocity, scaling.acceleration * limits.acceleration
    return Pace(factor * speed, factor * turning, acceleration)


def check_ranges(request: Request, group: Group, start: Poses) -> None:
    """Raises a `Refusal` for a goal past a joint's limit, which Pilz does not put on the limit."""
    for goal in request.goals:
        windows = Windows.of(group, goal.joints, start.q)
        for (joint, lower, upper, _), low, high, wanted in zip(group.joints.ranges, *windows):
            here = start.q.item(joint.qpos)
            if low > max(upper, here) or high < min(lower, here):
                message = f"{wanted:.6g} is outside the limits [{lower:.6g}, {upper:.6g}] of joint"
                raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, f"{message} '{joint.name}'")


def target_of(request: Request, group: Group, links: Links, start: Poses) -> tuple[Link, WxyzXyz]:
    """Returns the frame that is to follow a line or an arc, and its pose at the end.

    As in Pilz, a goal of joints stands for the pose that they give.
    """
    name, goal = request.way.name, request.goals[0]
    counts = len(request.goals), bool(goal.joints), len(goal.positions), len(goal.orientations)
    if counts == (1, True, 0, 0):
        given = request.third and request.third.link
        if not given and len(group.tips) != 1:
            message = f"{name} to joints needs a group with one tip, and '{group.name}' is none"
            raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
        link, wanted = given or group.tips[0], Windows.of(group, goal.joints, start.q).wanted
        end = links.at(group.joints.configurations(np.array([wanted]), start.q)[0])
        if broken := goal.broken(end):
            message = f"group '{group.name}' cannot meet {broken.label}"
            raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
        target = end.of(link)
    elif counts == (1, False, 1, 1) and goal.positions[0].link == goal.orientations[0].link:
        (position,), (orientation,) = goal.positions, goal.orientations
        offset = compose(position.link.offset, (*IDENTITY[:4], *position.point))
        link = position.link._replace(offset=offset)
        target = (*orientation.target[:4], *position.regions[0].pose[4:])
    else:
        message = f"{name} takes one goal: joints, or the position and orientation of one link"
        raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
    if request.scaling.link and request.scaling.link.name != link.name:
        message = f"{name} can limit the speed of '{link.name}' only, which it is planned for"
        raise Refusal(ErrorCode.INVALID_LINK_NAME, message)
    return link, target


def pose_goal(
    link: Link, pose: WxyzXyz, tolerances: tuple[float, float] = POSE_TOLERANCES
) -> Constraints:
    """Returns the constraints that put a link at a pose."""
    position = Position(link, [Region(pose, radius=tolerances[0])])
    return Constraints(
        (), [position], [Orientation(link, pose, (tolerances[1],) * 3, False, IDENTITY)]
    )


def segment_of(request: Request, start: WxyzXyz, target: WxyzXyz, most: Pace) -> Line | Arc:
    """Returns the line or the arc from one pose to another."""
    speed = max(most.speed, 1e-5)
    if request.way is Way.LIN:
        return Line(target, speed=speed)
    if not request.third:
        message = "CIRC needs path constraints named 'center' or 'interim', with one position"
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
    via = np.array(request.third.position)
    for each in request.goals[0].positions:  # Pilz takes the point for the link's origin too.
        via += compose((*target[:4], 0.0, 0.0, 0.0), (*IDENTITY[:4], *each.point))[4:]
    if request.third.is_centre:
        via = _half_way(np.array(start[4:]), np.array(target[4:]), via)
    return Arc(via, target, speed=speed)


def _half_way(start: np.ndarray, end: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Returns the middle of the shorter arc about a centre."""
    ways = np.array([start - centre, end - centre])
    radii = np.linalg.norm(ways, axis=1)
    if abs(radii[0] - radii[1]) > _RADII_DIFFER:
        message = f"CIRC's start is {radii[0]:.4g} m from its center, and its goal {radii[1]:.4g} m"
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
    if np.linalg.norm(np.cross(*ways)) <= 1e-3 * radii.prod():
        message = "CIRC's start, center and goal lie in a line: give an interim point instead"
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
    middle = (ways / radii[:, None]).sum(axis=0)
    return centre + radii.mean() * middle / math.hypot(*middle)


def turning_slower(
    arm: Arm, segment: Moving, motion: Trajectory, link: Link, most: Pace
) -> Moving | None:
    """Returns the segment with a lower speed, if the link turns too fast on its motion."""
    pace = pace_of(arm, link, motion) if motion.duration else Pace(0.0, 0.0, 0.0)
    if (excess := pace.turning / most.turning) <= _CLOSE_ENOUGH:
        return None
    if pace.speed > _ONLY_TURNS * pace.turning:
        return replace(segment, speed=max(_UNDER * pace.speed / excess, 1e-5))
    used = (motion.extremes().rates[0, arm.space.entries] / arm.planner.max_velocity).max()
    return replace(segment, speed_scale=max(_UNDER * float(used) / excess, LEAST_FACTOR))
