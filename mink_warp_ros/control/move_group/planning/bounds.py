"""Turns constraints into the bounds of an arm's tools and joints, which the kernels read."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.arms import Arm, Group
from mink_warp_ros.control.move_group.planning.constraints import (
    Constraints,
    JointWindow,
    Orientation,
    Position,
)
from mink_warp_ros.control.move_group.planning.links import Poses
from mink_warp_ros.model.kinematics import Pose
from mink_warp_ros.planning.corridor import FREE, Corridor, ToolBounds, TurnBound
from mink_warp_ros.transforms import WxyzXyz, compose, inverse

NARROWEST_PATH = 1e-4
"""The least metres or radians of room that a path constraint on a link may leave."""


class Windows(NamedTuple):
    """Where each of a group's n joints may be, and where in that it is wanted."""

    lower: list[float]
    upper: list[float]
    wanted: list[float]

    @staticmethod
    def of(group: Group, constraints: Iterable[JointWindow], q0: np.ndarray) -> "Windows":
        """Returns what all constraints allow. One on a mimic joint binds its leader.

        A joint with none is wanted where it is. If they contradict, `lower` is above `upper`.
        """
        joints = group.joints
        x0, named = [q0.item(entry) for entry in joints.entries], set[int]()
        lower, upper, wanted = [-math.inf] * len(x0), [math.inf] * len(x0), list(x0)
        for joint, position, below, above, _ in sorted(constraints, key=_is_on_mimic):
            i, ratio = joints.source.get(joint.dof, (0, 0.0))
            if not ratio:
                continue
            x = (position - joint.offset) / ratio if joint.leader else position
            if joints.ranges[i].continuous:
                x -= math.tau / ratio * round((x - wanted[i]) * ratio / math.tau)
            ends = sorted((x - below / ratio, x + above / ratio))
            lower[i], upper[i] = max(lower[i], ends[0]), min(upper[i], ends[1])
            wanted[i] = min(max(wanted[i] if i in named else x, lower[i]), upper[i])
            named.add(i)
        return Windows(lower, upper, wanted)

    def rows(self, group: Group) -> np.ndarray:
        """Returns them as `Corridor.windows`."""
        rows = []
        for lower, upper, r in zip(self.lower, self.upper, group.joints.ranges):
            if upper - lower >= math.tau if r.continuous else lower <= r.lower <= r.upper <= upper:
                rows.append((0.0, math.inf))
            else:  # A far end is brought in, so that float32 keeps the near one exact.
                lower, upper = max(lower, r.lower - 1.0, -1e3), min(upper, r.upper + 1.0, 1e3)
                rows.append((0.5 * (lower + upper), 0.5 * (upper - lower)))
        return np.array(rows).T


def _is_on_mimic(window: JointWindow) -> bool:
    return window.joint.leader is not None


class OnTool(NamedTuple):
    """The constraints that steer one tool. Each comes with its link's pose in the tool."""

    position: tuple[Position, WxyzXyz] | None = None
    orientation: tuple[Orientation, WxyzXyz] | None = None

    def bounds(self, region: int = 0, round_: int = 0) -> ToolBounds:
        """Returns the bounds for one of the position's regions. See `Region.bound`."""
        bounds = ToolBounds()
        if self.position:
            position, offset = self.position
            chosen = position.regions[region % len(position.regions)]
            bounds = bounds._replace(position=chosen.bound(position.where(offset), round_))
        return bounds._replace(turn=_turn_bound(*self.orientation)) if self.orientation else bounds


def on_tools(
    arm: Arm, constraints: Constraints, start: Poses
) -> tuple[list[OnTool], list[Position | Orientation]]:
    """Returns the first constraint of each kind on each tool, and any others on the tools."""
    tools, others = [OnTool()] * len(arm.tools), []
    for each in constraints.on_links:
        if (i := arm.index(each.link)) is None:
            continue
        offset = arm.links.between(arm.tools[i], each.link, start.q)
        if isinstance(each, Position) and not tools[i].position:
            tools[i] = tools[i]._replace(position=(each, offset))
        elif isinstance(each, Orientation) and not tools[i].orientation:
            tools[i] = tools[i]._replace(orientation=(each, offset))
        else:
            others.append(each)
    return tools, others


def _turn_bound(constraint: Orientation, offset: WxyzXyz) -> TurnBound:
    back = inverse(constraint.target)
    if constraint.is_euler:
        before, after, largest = back, offset, (math.pi, 0.5 * math.pi, math.pi)
    else:
        before, largest = inverse(constraint.frame), (math.pi,) * 3
        after = compose(compose(offset, back), constraint.frame)
    tolerances = [x if x < most else FREE for x, most in zip(constraint.tolerances, largest)]
    before_rows, after_rows = (Pose.from_wxyz_xyz(pose).rotation for pose in (before, after))
    return TurnBound(before_rows, after_rows, tolerances, float(constraint.is_euler))


def path_corridor(arm: Arm, path: Constraints, start: Poses) -> Corridor | None:
    """Returns the corridor that keeps some path constraints. Raises a `Refusal` if none can.

    Of several regions, the motion stays in the first that holds its start.
    """
    if not path:
        return None
    group, (tools, others) = arm.group, on_tools(arm, path, start)
    for each in others:
        raise _not_kept(each, "it is the second of its kind on links that move as one")
    for each in path.on_links:
        if group.mount(each.carrier):
            raise _not_kept(each, "the frame that it is given in moves with the group")
    if broken := path.broken(start):
        message = f"the start does not meet {broken.label} of the path"
        raise Refusal(ErrorCode.START_STATE_VIOLATES_PATH_CONSTRAINTS, message)
    bounds = []
    for tool in tools:
        index = 0
        if tool.position:
            position = tool.position[0]
            point = position.where(start.of(position.link))
            index = [region.holds(point) for region in position.regions].index(True)
            if position.regions[index].planes is not None:
                raise _not_kept(position, "its region is a mesh; give a box, sphere or cylinder")
            if position.regions[index].room < NARROWEST_PATH:
                raise _not_kept(position, f"it leaves under {NARROWEST_PATH:g} m to each side")
        if tool.orientation and min(tool.orientation[0].tolerances) < NARROWEST_PATH:
            raise _not_kept(tool.orientation[0], f"a tolerance is under {NARROWEST_PATH:g} rad")
        bounds.append(tool.bounds(index))
    return Corridor.of(bounds, Windows.of(group, path.joints, start.q).rows(group), arm.space.size)


def _not_kept(constraint: Position | Orientation, cause: str) -> Refusal:
    message = f"{constraint.label} cannot be kept along a path: {cause}"
    return Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
