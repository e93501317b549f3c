"""Converts MoveIt's constraints and requests into records, with their frames looked up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose
from moveit_msgs import msg
from moveit_msgs.srv import GetCartesianPath

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning import cartesian
from mink_warp_ros.control.move_group.planning.arms import Arms
from mink_warp_ros.control.move_group.planning.constraints import (
    Constraints,
    JointWindow,
    Orientation,
    Position,
    read_tolerances,
)
from mink_warp_ros.control.move_group.planning.kinematics import IkRequest
from mink_warp_ros.control.move_group.planning.links import Link
from mink_warp_ros.control.move_group.planning.pilz import POSE_TOLERANCES
from mink_warp_ros.control.move_group.planning.regions import Region
from mink_warp_ros.control.move_group.planning.requests import (
    Request,
    Scaling,
    ThirdPoint,
    Way,
    read_time,
)
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.nodes.messages.geometry import pose_fields, rotation_fields
from mink_warp_ros.nodes.move_group.scene_messages import PRIMITIVES
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, check_numbers, checked, compose

MAX_CONSTRAINTS = 4096  # in one request, with each region counted as one
MAX_GOALS = 256

_UNIT = 0.01  # by which a quaternion's norm may differ from 1


class Reader:
    """Reads the messages of one request, in its scene and at its start. Raises `Refusal`.

    Args:
        now: The scene with the robot where it is, if the request has stamped poses.
    """

    def __init__(self, arms: Arms, view: SceneView, now: SceneView | None = None) -> None:
        self._arms, self._links, self._view, self._now = arms, arms.links, view, now or view
        self._frames: dict[str, WxyzXyz] = {}
        self._count = 0

    def request(self, message: msg.MotionPlanRequest, default_pipeline: str = "") -> Request:
        self._arms.group(message.group_name)
        way = Way.of(message.pipeline_id or default_pipeline, message.planner_id)
        if any(map(_holds_any, message.trajectory_constraints.constraints)):
            raise Refusal(ErrorCode.INVALID_MOTION_PLAN, "trajectory_constraints cannot be kept")
        if len(message.goal_constraints) > MAX_GOALS:
            raise Refusal(
                ErrorCode.INVALID_GOAL_CONSTRAINTS, f"a request may have {MAX_GOALS} goals"
            )
        is_pilz, path, third = way is not Way.FREE, message.path_constraints, None
        goals = [self.constraints(each, "a goal", is_pilz) for each in message.goal_constraints]
        if way is Way.CIRC and path.name in ("center", "interim"):
            third = self._third_point(path)
        on_path = self.constraints(path, "the path", has_positions=not third)
        time = read_time(message.allowed_planning_time)
        return Request(message.group_name, goals, on_path, self._scaling(message), time, way, third)

    def cartesian(self, message: GetCartesianPath.Request) -> cartesian.CartesianRequest:
        name, frame = message.group_name, message.header.frame_id
        link = self._link_or_tip(name, message.link_name)
        if len(message.waypoints) > cartesian.MAX_WAYPOINTS:
            raise Refusal(
                ErrorCode.FAILURE, f"a path may have {cartesian.MAX_WAYPOINTS:,} waypoints"
            )
        is_relative = frame.lstrip("/") == link.name  # As in MoveIt: each, to the one before.
        waypoints = list[WxyzXyz]()
        origin = self._frame(frame) if is_relative else self.stamped(frame)
        for i, pose in enumerate(message.waypoints):
            with _reading(f"waypoint {i}", ErrorCode.FAILURE):
                waypoints.append(_placed(origin, _pose(pose)))
            if is_relative:
                origin = waypoints[-1]
        path, scaling = (
            self.constraints(message.path_constraints, "the path"),
            self._scaling(message),
        )
        step, avoids = message.max_step, message.avoid_collisions
        return cartesian.CartesianRequest(name, link, waypoints, step, avoids, path, scaling)

    def ik(self, message: msg.PositionIKRequest, position_only: bool) -> IkRequest:
        group, poses = message.group_name, message.pose_stamped_vector
        names = message.ik_link_names if poses else [message.ik_link_name]
        if not names and len(poses) == len(tips := self._arms.group(group).tips):
            names = [tip.name for tip in tips]
        if len(names) != len(poses := poses or [message.pose_stamped]):
            cause = f"there are {len(poses)} poses, and {len(names)} ik_link_names"
            raise Refusal(ErrorCode.INVALID_LINK_NAME, cause)
        targets = []
        for name, pose in zip(names, poses):
            link, origin = self._link_or_tip(group, name), self.stamped(pose.header.frame_id)
            with _reading(f"the pose of '{link.name}'", ErrorCode.NO_IK_SOLUTION):
                targets.append((link, _placed(origin, _pose(pose.pose))))
        constraints = self.constraints(message.constraints, "the request")
        seconds, avoids = (
            message.timeout.sec + 1e-9 * message.timeout.nanosec,
            message.avoid_collisions,
        )
        return IkRequest(group, targets, avoids, constraints, seconds, position_only)

    def constraints(
        self,
        message: msg.Constraints,
        whose: str,
        is_pilz: bool = False,
        has_positions: bool = True,
    ) -> Constraints:
        """Returns the constraints. For Pilz, which reads no shapes, a region may be a bare pose."""
        if not _holds_any(message):
            return Constraints()
        with _reading(f"a constraint of {whose}", ErrorCode.INVALID_GOAL_CONSTRAINTS):
            if message.visibility_constraints:
                raise InvalidArgument("visibility_constraints cannot be kept")
            positions = message.position_constraints if has_positions else ()
            self._spend(len(message.joint_constraints) + len(message.orientation_constraints))
            return Constraints(
                [self._joint(each) for each in message.joint_constraints],
                [self._position(each, is_pilz) for each in positions],
                [self._orientation(each) for each in message.orientation_constraints],
            )

    def stamped(self, frame: str) -> WxyzXyz:
        """Returns the frame of a stamped pose. As in TF, a link is where it is now.

        So a seed or a start state does not move what a camera on the wrist has seen. They place
        only the frames that are not known otherwise.
        """
        try:
            return self._now.frame(frame)
        except Refusal:
            return self._frame(frame)

    def _joint(self, message: msg.JointConstraint) -> JointWindow:
        values = message.position, message.tolerance_below, message.tolerance_above
        return JointWindow.of(self._links.joints, message.joint_name, *values, _weight(message))

    def _position(self, message: msg.PositionConstraint, is_pilz: bool) -> Position:
        link = self._links.find(self._view, message.link_name)
        frame, volume = message.header.frame_id, message.constraint_region
        self._spend(len(volume.primitive_poses) + len(volume.mesh_poses))
        poses, mesh_poses = (
            [_placed(self._frame(frame), _pose(each, may_be_zero=True)) for each in given]
            for given in (volume.primitive_poses, volume.mesh_poses)
        )
        if len(poses) < len(volume.primitives) or len(mesh_poses) < len(volume.meshes):
            raise InvalidArgument(f"a region of '{link.name}' has no pose")
        regions = [
            Region.primitive(PRIMITIVES.get(each.type, f"type {each.type}"), each.dimensions, pose)
            for each, pose in zip(volume.primitives, poses)
        ]
        for mesh, pose in zip(volume.meshes, mesh_poses):
            regions.append(Region.mesh(np.array([(p.x, p.y, p.z) for p in mesh.vertices]), pose))
        if not regions and not (is_pilz and poses):
            raise InvalidArgument(f"the position of '{link.name}' has no region")
        offset = message.target_point_offset
        check_numbers(point := (offset.x, offset.y, offset.z))
        regions = regions or [Region(poses[0], radius=POSE_TOLERANCES[0])]
        return Position(link, regions, point, self._carrier(frame), _weight(message))

    def _orientation(self, message: msg.OrientationConstraint) -> Orientation:
        link = self._links.find(self._view, message.link_name)
        if message.parameterization not in (message.XYZ_EULER_ANGLES, message.ROTATION_VECTOR):
            raise InvalidArgument(f"there is no parameterization {message.parameterization}")
        origin = self._frame(frame := message.header.frame_id)
        target = _placed(origin, _unit(rotation_fields(message.orientation)))
        tolerances = read_tolerances(
            [getattr(message, f"absolute_{a}_axis_tolerance") for a in "xyz"]
        )
        is_euler = message.parameterization == message.XYZ_EULER_ANGLES
        return Orientation(
            link, target, tolerances, is_euler, origin, self._carrier(frame), _weight(message)
        )

    def _third_point(self, path: msg.Constraints) -> ThirdPoint:
        with _reading(f"CIRC's {path.name}", ErrorCode.INVALID_MOTION_PLAN):
            given = path.position_constraints
            if len(given) != 1 or len(poses := given[0].constraint_region.primitive_poses) != 1:
                raise InvalidArgument("it must be one position constraint, with one primitive pose")
            pose = _placed(self._frame(given[0].header.frame_id), _pose(poses[0], may_be_zero=True))
        link = self._links.find(self._view, given[0].link_name) if given[0].link_name else None
        return ThirdPoint(tuple(pose[4:]), path.name == "center", link)

    def _scaling(self, message: Any) -> Scaling:
        name, speed = message.cartesian_speed_limited_link, message.max_cartesian_speed
        link = self._links.find(self._view, name) if name and speed > 0.0 else None
        factors = message.max_velocity_scaling_factor, message.max_acceleration_scaling_factor
        return Scaling.of(*factors, speed, link)

    def _link_or_tip(self, group: str, name: str) -> Link:
        tips = self._arms.group(group).tips
        if not name and len(tips) != 1:
            message = f"group '{group}' has {len(tips)} tips, so the request must name a link"
            raise Refusal(ErrorCode.INVALID_LINK_NAME, message)
        return self._links.find(self._view, name) if name else tips[0]

    def _frame(self, name: str) -> WxyzXyz:
        if name not in self._frames:
            self._frames[name] = self._view.frame(name)
        return self._frames[name]

    def _carrier(self, frame: str) -> int:
        return self._links.carrier(self._view, frame)

    def _spend(self, count: int) -> None:
        self._count += count
        if self._count > MAX_CONSTRAINTS:
            raise InvalidArgument(f"a request may have {MAX_CONSTRAINTS:,} constraints and regions")


def _holds_any(message: msg.Constraints) -> bool:
    on_links = message.position_constraints or message.orientation_constraints
    return bool(message.joint_constraints or on_links or message.visibility_constraints)


def _weight(message: Any) -> float:
    return message.weight if message.weight > 0.0 else 1.0


def _pose(message: Pose, may_be_zero: bool = False) -> WxyzXyz:
    """Returns a pose. A region's may have no quaternion at all, as programs for ROS 1 leave it."""
    fields = pose_fields(message)
    return _unit((1.0, *fields[1:]) if may_be_zero and not any(fields[:4]) else fields)


def _unit(fields: tuple[float, ...]) -> WxyzXyz:
    pose = checked(fields)
    if abs((norm := sum(a * b for a, b in zip(fields[:4], pose))) - 1.0) > _UNIT:
        raise InvalidArgument(f"its quaternion has the norm {norm:.4g}, and not 1")
    return pose


def _placed(origin: WxyzXyz, pose: WxyzXyz) -> WxyzXyz:
    return pose if origin == IDENTITY else compose(origin, pose)


@contextmanager
def _reading(what: str, code: ErrorCode) -> Iterator[None]:
    """Turns a plain error into a `Refusal` that says what was being read."""
    try:
        yield
    except Refusal:
        raise
    except MinkWarpError as error:
        raise Refusal(code, f"{what} is refused: {error}") from None
