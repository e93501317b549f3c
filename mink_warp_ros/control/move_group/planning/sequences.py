"""Pilz's sequences: requests in a row, for one group or several, with blends between them.

Each item is planned from the end of the one before. Those that blend into each other are then
planned again as one motion.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.arms import Group
from mink_warp_ros.control.move_group.planning.moves import Moves, Step, joined, motion_of
from mink_warp_ros.control.move_group.planning.requests import Motion, Request
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.planning import point_to_point
from mink_warp_ros.planning.goals import JointGoal
from mink_warp_ros.planning.sequence.segments import ToGoal
from mink_warp_ros.runtime.cancel import is_stopped
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import LARGEST

MAX_ITEMS = 1000
_SAME = 1e-6  # rad or m between two items' links, or their path constraints


class Item(NamedTuple):
    """One request of a sequence.

    Attributes:
        request: Makes it, from the scene with the robot at its start.
        blend: Metres from its goal within which the motion may pass on to the next item.
    """

    group: str
    request: Callable[[SceneView], Request]
    blend: float = 0.0


def plan_sequence(moves: Moves, items: Sequence[Item], view: SceneView) -> list[Motion]:
    """Returns a motion for each run of items of one group, or raises a `Refusal`."""
    if len(items) > MAX_ITEMS:
        message = f"a sequence may have {MAX_ITEMS:,} items, and this has {len(items):,}"
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
    for index, item in enumerate(items):
        if not 0.0 <= item.blend < LARGEST or item.blend and index + 1 == len(items):
            message = f"item {index}: a blend_radius must be 0 or more, and the last must be 0"
            raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
        moves.arms.group(item.group).require_known(view)
    motions = []
    for name, run in groupby(range(len(items)), lambda index: items[index].group):
        indices, parts, remarks, first = list(run), [], [], 0
        for i, index in enumerate(indices):
            if not items[index].blend or index == indices[-1]:  # As in Pilz, groups do not blend.
                part, remark = _blended(moves, items, indices[first : i + 1], view)
                view, first = view.at(part.knots[-1, 0]), i + 1
                parts.append(part)
                remarks.append(remark)
        whole = point_to_point.joined(parts)
        motions.append(motion_of(moves.arms.group(name), whole, joined(*remarks)))
    return motions


def check_start(group: Group, stated: SceneView, reached: SceneView) -> None:
    """Raises a `Refusal` if a later item states a start other than the end of the one before."""
    for joint in group.joints.joints:
        if abs(stated.q[joint.qpos] - reached.q[joint.qpos]) > point_to_point.START_TOLERANCE:
            message = f"its start_state has joint '{joint.name}' elsewhere than the items before it"
            raise Refusal(ErrorCode.INVALID_ROBOT_STATE, f"{message} leave it: leave that empty")


def _blended(
    moves: Moves, items: Sequence[Item], indices: Sequence[int], view: SceneView
) -> tuple[Trajectory, str]:
    """Returns one motion from rest to rest through some items, and a remark."""
    steps, start = list[Step](), view
    for index in indices:
        with _naming(f"item {index}"):
            if is_stopped():
                raise Refusal(ErrorCode.PREEMPTED, "the planning was stopped")
            step, motion = moves.step(items[index].request(start), start)
            if len(indices) == 1:
                return moves.finished([step], motion), step.remark
            _check_blend(step, steps)
        start, segment = start.at(motion.knots[-1, 0]), step.segment
        if isinstance(segment, ToGoal):  # What follows was planned from this very end.
            goal = JointGoal(step.arm.space, start.q[step.arm.space.entries])
            segment = replace(segment, goal=goal)
        steps.append(step._replace(segment=replace(segment, blend=items[index].blend)))
    with _naming(f"items {indices[0]} to {indices[-1]}"):
        motion, remark = moves.through(steps, view)
        return moves.finished(steps, motion), joined(*(step.remark for step in steps), remark)


def _check_blend(step: Step, earlier: Sequence[Step]) -> None:
    """Raises a `Refusal` unless a step can be one motion with those before it."""
    if not earlier:
        return
    offsets = next((each.offsets for each in earlier if each.offsets), None)
    is_other_link = step.offsets and offsets and _differ(step.offsets, offsets)
    if step.arm is not earlier[0].arm or is_other_link:
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, "items that blend must be for the same link")
    own, before = step.corridor, earlier[0].corridor
    if (own or before) and not (own and before and not any(map(_differ, own, before))):
        message = "items that blend must have the same path constraints"
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)


def _differ(a: object, b: object) -> bool:
    return bool(abs(np.asarray(a) - np.asarray(b)).max() > _SAME)


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{what}: {refusal}") from None
