"""Converts between the messages of the `Move` action and the controller's goals and plans."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.action import Move
from mink_warp_ros.control.moves.given.reading import read_given
from mink_warp_ros.control.moves.goal import LEAD_IN, GivenTrajectory, Goal, straight_lines
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, choices
from mink_warp_ros.model import units
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.targets import by_joint
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.nodes.messages.trajectory import read_points
from mink_warp_ros.planning.arguments import read_tilt
from mink_warp_ros.planning.sequence.segments import TOOL_SPEED, Segment, ToJoints, ToPose
from mink_warp_ros.pose.inputs import read_number
from mink_warp_ros.transforms import WxyzXyz, check_numbers, checked, compose, rotate

MAX_POSES = 1000  # Each is a Python object, and is read between two ticks.
_FASTEST_TOOL = 15.0  # m/s; more can only be meant in mm/s


def read_goal(context: Context, robot: int, request: Move.Goal) -> Goal:
    """Returns the goal in the model's coordinates. Raises `MinkWarpError` if it is malformed."""
    joints, trajectory = request.joints, request.trajectory
    given = len(request.poses), len(joints.name) + len(joints.position), len(trajectory.points)
    if np.count_nonzero(given) != 1:
        count = "more than one" if any(given) else "none"
        raise InvalidArgument(f"it has {count} of poses, joints and a trajectory")
    if request.straight and not request.poses:
        raise InvalidArgument("'straight' needs poses")
    options, speed = (
        read_options(request),
        read_speed(request.tool_speed or TOOL_SPEED, "tool_speed"),
    )
    segments: list[Segment | GivenTrajectory]
    if request.straight:
        segments = [*straight_lines(read_poses(context, robot, request.poses), speed)]
    elif request.poses:
        first, *others = read_poses(context, robot, request.poses)
        if others:
            raise InvalidArgument("several poses for one frame need 'straight'")
        segments = [ToPose(first)]
    elif not trajectory.points:
        segments = [ToJoints(read_joints(context, robot, joints.name, joints.position))]
    elif request.keep_level:
        raise InvalidArgument("'keep_level' cannot be applied to a given trajectory")
    else:
        segments = [read_trajectory(context, robot, trajectory)]
    return Goal(segments, up=read_up(context, robot), **options)


def read_options(message: Any) -> dict[str, Any]:
    """Returns the scales and `keep_level` of a goal or a segment, unless they were left at 0."""
    scales = {field: getattr(message, field) for field in ("speed_scale", "acceleration_scale")}
    options = {name: read_number(x, name, 1e-3, 1.0) for name, x in scales.items() if x}
    return options | ({"keep_level": read_tilt(message.keep_level)} if message.keep_level else {})


def read_speed(speed: float, field: str) -> float:
    """Returns a tool's speed in m/s."""
    if _FASTEST_TOOL < speed < math.inf:
        raise units.millimetres(f"{field} is {speed:g} m/s", speed)
    return read_number(speed, field, 1e-4)


def read_up(context: Context, robot: int) -> tuple[float, float, float]:
    """Returns the world frame's z axis, in the model's axes."""
    x, y, z = rotate(context.locator.locate(robot, ""), (0.0, 0.0, 1.0))
    return x, y, z


def read_origin(context: Context, robot: int, frame_id: str) -> WxyzXyz:
    """Returns the present pose of a frame that a goal is given in."""
    origin = context.locator.locate(robot, frame_id)
    context.controller.check_base_joints(robot, context.locator.body(robot, frame_id))
    return origin


def read_poses(
    context: Context, robot: int, poses: Sequence[PoseStamped], frame: int = 0
) -> list[dict[str, WxyzXyz]]:
    """Returns rows of poses, by frame name. A lone pose is for frame number `frame`."""
    frames = len(context.frames)
    if len(poses) > MAX_POSES:
        raise InvalidArgument(f"it has {len(poses)} poses, and {MAX_POSES} is the most")
    if len(poses) > 1 and len(poses) % frames:
        raise InvalidArgument(f"it needs a pose for each of {choices(context.frames)}")
    names = {pose.header.frame_id for pose in poses}
    origins = {name: read_origin(context, robot, name) for name in names}
    placed = [compose(origins[p.header.frame_id], checked(pose_fields(p.pose))) for p in poses]
    if len(placed) == 1:
        return [{context.frames[frame]: placed[0]}]
    return [
        dict(zip(context.frames, placed[i : i + frames])) for i in range(0, len(placed), frames)
    ]


def read_joints(
    context: Context, robot: int, names: Sequence[str], positions: Sequence[float]
) -> dict[str, float]:
    """Returns the positions of commanded joints and grippers. Others must be where they are."""
    robot_model, q = context.robot_model, context.controller.q[robot]
    grippers = context.controller.roster.grippers[robot]
    given = by_joint(context, names, positions, "positions", grippers)
    check_numbers(list(positions))
    for name, position in zip(names, positions):
        joint = robot_model.tree.named(name)
        follows = joint.leader and joint.leader.name in given
        is_there = abs(position - q[joint.qpos]) <= LEAD_IN
        if not (name in given or follows or is_there):
            raise InvalidJoint(
                f"'{name}' is not one of {choices([*robot_model.joints, *grippers])}"
            )
    return given


def read_trajectory(context: Context, robot: int, message: JointTrajectory) -> GivenTrajectory:
    """Returns the segment that runs a trajectory."""
    controller, names = context.controller, list(message.joint_names)
    grippers, q = controller.roster.grippers[robot], controller.reported_q[robot]
    return read_given(context.robot_model, grippers, q, names, read_points(message))
