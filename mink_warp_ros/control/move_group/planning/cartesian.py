"""`compute_cartesian_path`: straight lines through waypoints, as far as they can be followed."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning import pacing
from mink_warp_ros.control.move_group.planning.arms import Arms
from mink_warp_ros.control.move_group.planning.bounds import path_corridor
from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.links import Link
from mink_warp_ros.control.move_group.planning.margins import emptied, with_any_margin
from mink_warp_ros.control.move_group.planning.moves import check_path, curve_arm, joined, motion_of
from mink_warp_ros.control.move_group.planning.requests import Motion, Scaling, refusal, remark_of
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.planning.cartesian import pose_arrays
from mink_warp_ros.planning.cartesian.segments import METRES_PER_RADIAN
from mink_warp_ros.planning.result import MotionResult, PlanStatus
from mink_warp_ros.planning.timing.ticks import standing
from mink_warp_ros.transforms import WxyzXyz

MAX_WAYPOINTS = 10_000
_TIMEOUT = 20.0  # seconds for one try. The request has no field for it.
_TOP_SPEED = 2.0  # m/s of the link, where the joints' limits allow more
_SHORT_OF = 2e-3  # metres before a fault at which a partial path ends, at the least
_NOT_CLEAR = "it collides, so it will not be executed"


class CartesianRequest(NamedTuple):
    """Lines through poses of the model's world. `max_step` is the metres between two points."""

    group: str
    link: Link
    waypoints: Sequence[WxyzXyz]
    max_step: float
    avoid_collisions: bool = True
    path: Constraints = Constraints()
    scaling: Scaling = Scaling()


def plan_cartesian(arms: Arms, request: CartesianRequest, view: SceneView) -> tuple[Motion, float]:
    """Returns the motion, and the share of the lines that it covers. Each line counts alike.

    A path that is blocked ends a margin's length before that. The remark then says what blocks it.
    """
    group, link, scaling = arms.group(request.group), request.link, request.scaling
    if not request.max_step > 0.0:
        raise Refusal(ErrorCode.FAILURE, f"max_step must be above 0, not {request.max_step:g}")
    view.require_complete()
    group.require_known(view)
    arm, start = curve_arm(arms, group, link, request.path), arms.links.at(view.q)
    corridor = path_corridor(arm, request.path, start)
    offsets = [arms.links.between(arm.tools[0], link, view.q)]
    if not request.waypoints:
        return motion_of(group, standing(view.q), ""), 0.0
    limited = scaling.link or link
    speed = min(scaling.speed if limited == link else math.inf, _TOP_SPEED)
    scales = {"speed_scale": scaling.velocity, "acceleration_scale": scaling.acceleration}

    def along(poses: np.ndarray, snapshot: Snapshot | None) -> MotionResult:
        with arm.planning(snapshot, _TIMEOUT, corridor, offsets) as planner:
            return planner.along(view.q, poses, speed, **scales)  # type: ignore[arg-type]

    def follow(poses: np.ndarray) -> tuple[MotionResult, str]:
        result, remark = with_any_margin(partial(along, poses), view.snapshot, group.apart)
        is_blocked = result.failure is not None and result.failure.pair
        if is_blocked and view.snapshot and not request.avoid_collisions:
            return along(poses, emptied(view.snapshot.robot)), _NOT_CLEAR
        # Nobody asked for the top speed, so missing it is worth no remark.
        return result, remark if speed == _TOP_SPEED else joined(remark, remark_of(result))

    lines = _Lines(np.array([start.of(link), *request.waypoints]))
    (result, remark), reached, short_of = follow(lines.poses), float(len(request.waypoints)), 0.0
    cause = None if result.success else result.message
    while result.failure and reached:
        if result.status not in (PlanStatus.CANNOT_FOLLOW, PlanStatus.START_COLLIDES):
            raise refusal(result)
        margin = view.snapshot.contents.margin if view.snapshot and result.failure.pair else 0.0
        short_of = max(2.0 * short_of, _SHORT_OF, margin)
        last = math.ceil(reached) - 1  # That line may have been cut short before.
        fault = np.interp(result.failure.reached, [0, last, last + 1], [0, last, reached])
        if reached := lines.before(float(fault), short_of):
            result, remark = follow(lines.until(reached))
    motion = result.trajectory or standing(view.q)
    check_path(arms, request.path, motion)
    positions = pacing.poses_along(arm, link, motion.knots[:, 0])[:, 4:]
    steps = pose_arrays.lengths(np.diff(positions, axis=0)) / request.max_step
    motion = pacing.split(motion, steps)
    if scaling.speed < math.inf and len(motion.times) > 1:
        pace = pacing.pace_of(arm, limited, motion)
        motion = pacing.slowed(motion, pace.slowing(pacing.Pace(scaling.speed)))
    return motion_of(group, motion, cause or remark), reached / len(request.waypoints)


class _Lines:
    """The lines through (k, 7) poses. A *place* on them is a line's index plus a share of it."""

    def __init__(self, poses: np.ndarray) -> None:
        self.poses = poses
        turns = METRES_PER_RADIAN * pose_arrays.angles(poses[:-1, :4], poses[1:, :4])
        shifts = pose_arrays.lengths(np.diff(poses[:, 4:], axis=0))
        self._distances = np.append(0.0, np.maximum(turns, shifts).cumsum())

    def before(self, place: float, metres: float) -> float:
        """Returns the place that lies some metres earlier, or 0."""
        places = np.arange(len(self.poses))
        distance = np.interp(place, places, self._distances) - metres
        return float(np.interp(distance, self._distances, places)) if distance > 0.0 else 0.0

    def until(self, place: float) -> np.ndarray:
        """Returns the poses of the lines that end at a place."""
        line = math.ceil(place) - 1
        (a, b), share = self.poses[line : line + 2], place - line
        end = np.append(pose_arrays.slerp(a[:4], b[:4], share), a[4:] + share * (b - a)[4:])
        return np.vstack([self.poses[: line + 1], end])
