"""Each robot's targets, from their topics to the controller."""

import math
import re
from collections.abc import Collection, Sequence
from functools import partial

from geometry_msgs.msg import PointStamped, PoseStamped, TwistStamped
from sensor_msgs.msg import JointState

from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.model import units
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages.geometry import pose_fields, topic
from mink_warp_ros.transforms import IDENTITY, checked, compose, rotate

_TARGET_QOS = 10  # Reliable, or a pose sent once could be lost while the two sides connect.


class TargetTopics:
    """Subscribes to those topics. A refused message changes nothing but the status."""

    def __init__(self, context: Context) -> None:
        names = [f"target_pose/{_token(frame)}" for frame in context.frames]
        if len(set(names)) < len(names):
            raise InvalidArgument(f"two frames would share a topic: {choices(context.frames)}")
        for index, robot in enumerate(context.robots):
            inputs = [
                (TwistStamped, "target_twist", partial(_on_twist, context, index)),
                (JointState, "target_joints", partial(_on_target_joints, context, index)),
                (PoseStamped, "target_pose", partial(aim_at_pose, context, index, 0)),
            ]
            for frame, name in enumerate(names):
                inputs.append((PoseStamped, name, partial(aim_at_pose, context, index, frame)))
            if context.robot_model.com:
                inputs.append((PointStamped, "target_com", partial(_on_com, context, index)))
            for kind, name, callback in inputs:
                context.node.create_subscription(kind, topic(robot, name), callback, _TARGET_QOS)


def aim_at_pose(context: Context, robot: int, frame: int, message: PoseStamped) -> None:
    """Makes a pose the target of a robot's frame. Both are given by index."""
    _set_pose(context, robot, frame, message.header.frame_id, pose_fields(message.pose))


def _on_com(context: Context, robot: int, message: PointStamped) -> None:
    pose = (*IDENTITY[:4], message.point.x, message.point.y, message.point.z)
    _set_pose(context, robot, len(context.frames), message.header.frame_id, pose)


def _set_pose(
    context: Context, robot: int, frame: int, frame_id: str, pose: Sequence[float]
) -> None:
    """Sets a pose target. The `frame` after the last stands for the centre of mass."""
    try:
        origin = context.locator.locate(robot, frame_id)
        pose = checked(pose) if origin is IDENTITY else compose(origin, checked(pose))
        units.check_place("it", pose[4:], context.reach)
        context.controller.set_pose(robot, frame, pose, context.locator.body(robot, frame_id))
    except MinkWarpError as error:
        context.statuses.reject(robot, f"A target was refused: {error}.")
    else:
        context.loop.accepted(robot)


def _on_twist(context: Context, robot: int, message: TwistStamped) -> None:
    frame_id, twist = message.header.frame_id, message.twist
    parts = [(part.x, part.y, part.z) for part in (twist.linear, twist.angular)]
    in_tool = context.locator.link(robot, frame_id) == context.frames[0]
    try:
        origin = IDENTITY if in_tool else context.locator.locate(robot, frame_id)
        linear, angular = (part if origin is IDENTITY else rotate(origin, part) for part in parts)
        body = context.locator.body(robot, frame_id)
        context.controller.set_twist(robot, [*linear, *angular], in_tool, body)
    except MinkWarpError as error:
        context.statuses.reject(robot, f"A twist was refused: {error}.")
    else:
        context.loop.accepted(robot)


def _on_target_joints(context: Context, robot: int, message: JointState) -> None:
    jog = not len(message.position)
    given = (message.velocity, "velocities") if jog else (message.position, "positions")
    try:
        values = by_joint(context, message.name, *given)
        for name, position in () if jog else values.items():
            if abs(position) < math.inf:  # The controller names the fault of any other.
                units.check_position("the position", context.robot_model.tree.named(name), position)
        context.controller.set_joints(robot, values, jog)
    except MinkWarpError as error:
        context.statuses.reject(robot, f"A joint target was refused: {error}.")
    else:
        context.loop.accepted(robot)


def by_joint(
    context: Context,
    names: Sequence[str],
    values: Sequence[float],
    kind: str,
    more: Collection[str] = (),
) -> dict[str, float]:
    """Returns the values of commanded joints and of `more`. Raises for a name the model lacks."""
    robot_model = context.robot_model
    if len(names) != len(values):
        raise InvalidArgument(f"it has {len(names)} names and {len(values)} {kind}")
    if len(set(names)) < len(names):
        raise InvalidArgument("it names a joint twice")
    given = dict(zip(names, values))
    for name in given.keys() - robot_model.joints - set(more):
        robot_model.tree.named(name)
        del given[name]
    if not given:
        raise InvalidArgument(f"it names none of {choices([*robot_model.joints, *more])}")
    return given


def _token(name: str) -> str:
    """Returns a name fit for a topic: letters, digits and single underscores, no digit first."""
    return re.sub(r"^(?=\d)|[\W_]+", "_", name, flags=re.ASCII)
