"""Converts the goal of the `Sequence` action to the controller's.

A field that a segment's type does not take is refused, so that nothing is silently ignored.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, Vector3

from mink_warp_ros import action, msg
from mink_warp_ros.control.moves.goal import Goal, blaming, check_count
from mink_warp_ros.control.scene import cameras
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, InvalidJoint, choices
from mink_warp_ros.model import units
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages import move_goal
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.planning.sequence import segments
from mink_warp_ros.pose.inputs import read_number
from mink_warp_ros.transforms import WxyzXyz, check_numbers, checked, compose, rotate

MAX_POSES = 30_000  # in one goal. Each is a Python object, and is read between two ticks.
_WIDEST = 1.0  # metres of a blend or a margin; more can only be meant in millimetres
_LONGEST_WAIT = 3600.0  # seconds

_MOVING = {"blend", "speed", "speed_scale", "acceleration_scale", "keep_level", "margin"}
_POSED = {*_MOVING, "frame_id", "frames", "poses", "part", "position_axes", "orientation_axes"}
_FIELDS = {  # that each type takes
    msg.Segment.TO_POSE: _POSED,
    msg.Segment.TO_JOINTS: {*_MOVING, "joints", "positions", "state"},
    msg.Segment.LINE: {*_POSED, "shift", "along_tool"},
    msg.Segment.ARC: {*_POSED, "via", "via_orientation"},
    msg.Segment.GRIP: {"joints", "positions", "seconds"},
    msg.Segment.ATTACH: {"part", "link", "touching"},
    msg.Segment.DETACH: {"part"},
    msg.Segment.WAIT: {"seconds"},
}
_ALL_FIELDS = sorted(set[str]().union(*_FIELDS.values()))

States = Mapping[str, Mapping[str, float]]  # by name, and then by joint


def read_sequence(
    context: Context, robot: int, request: action.Sequence.Goal, states: States
) -> Goal:
    """Returns the goal in the model's coordinates. Raises `MinkWarpError` if it is malformed."""
    check_count(len(request.segments))
    if (count := sum(len(each.poses) + len(each.via) for each in request.segments)) > MAX_POSES:
        raise InvalidArgument(f"it has {count:,} poses, and {MAX_POSES:,} is the most")
    reader, read = _Reader(context, robot, states), []
    for index, message in enumerate(request.segments):
        with blaming(index):
            read.append(reader.read(message))
    return Goal(read, up=move_goal.read_up(context, robot), **move_goal.read_options(request))


def read_start(context: Context, request: action.Sequence.Goal) -> dict[str, float]:
    """Returns the positions of the independent joints that `start` names."""
    start, tree = request.start, context.robot_model.tree
    if (start.name or start.position) and not request.plan_only:
        raise InvalidArgument("'start' needs 'plan_only': a robot starts from where it is")
    if any(start.velocity):
        raise InvalidArgument("'start' must be at rest, with no velocities")
    given = _by_name(start.name, start.position)
    for name, position in given.items():
        if not (joint := tree.named(name)).is_scalar:
            raise InvalidJoint(f"'start' names '{name}', which is no hinge or slide")
        units.check_position("'start'", joint, position)
    return {name: x for name, x in given.items() if not tree.named(name).leader}


class _Reader:
    """Reads the segments of one goal. Each frame is looked up once."""

    def __init__(self, context: Context, robot: int, states: States) -> None:
        self._context, self._robot, self._states = context, robot, states
        self._origin = cache(partial(move_goal.read_origin, context, robot))

    def read(self, message: msg.Segment) -> segments.Segment:
        if (kind := message.type.strip().lower()) not in _FIELDS:
            raise InvalidArgument(
                f"its type is {message.type!r:.40}, not one of {choices(_FIELDS)}"
            )
        given = {field for field in _ALL_FIELDS if _is_set(getattr(message, field))}
        if unused := given - _FIELDS[kind]:
            raise InvalidArgument(f"the type {kind} does not take {choices(sorted(unused))}")
        seconds = read_number(message.seconds, "seconds", 0.0, _LONGEST_WAIT)
        match kind:
            case msg.Segment.TO_POSE:
                poses = self._poses(message, "poses", segments.MAX_POSES)
                return segments.ToPose(poses, **self._posed(message))
            case msg.Segment.TO_JOINTS:
                return segments.ToJoints(self._joint_goal(message), **_moving(message))
            case msg.Segment.LINE:
                return segments.Line(**self._line_end(message, given), **self._posed(message))
            case msg.Segment.ARC:
                via, pose = self._poses(message, "via"), self._poses(message, "poses")
                return segments.Arc(via, pose, **self._posed(message))
            case msg.Segment.GRIP:
                return segments.Grip(self._grip_goal(message), seconds)
            case msg.Segment.ATTACH:
                link, *touching = map(self._link, (message.link, *message.touching))
                return segments.Attach(_part(message), link, touching)
            case msg.Segment.DETACH:
                return segments.Detach(_part(message))
        return segments.Wait(seconds)

    def _frames(self, message: msg.Segment) -> list[str]:
        known = self._context.frames
        if message.frames and message.part:
            raise InvalidFrame("a part moves with the frame that holds it, so leave out 'frames'")
        frames = list(message.frames) or known[:1]
        if len(set(frames).intersection(known)) < len(frames):
            raise InvalidFrame(f"'frames' must be different ones of {choices(known)}")
        return frames

    def _poses(self, message: msg.Segment, field: str, most: int = 1) -> Any:
        """Returns a part's pose, or each frame's. If there may be several, they are (k, 7)."""
        frames, given = self._frames(message), getattr(message, field)
        rows, rest = divmod(len(given), len(frames))
        if rest or not 1 <= rows <= most:
            count = f"1 to {most:,} poses" if most > 1 else "one pose"
            raise InvalidArgument(
                f"'{field}' needs {count} for {choices(frames)}, not {len(given):,}"
            )
        placed = [self._placed(message.frame_id, pose) for pose in given]
        if field == "via" and not message.via_orientation:
            placed = [pose[4:] for pose in placed]
        own: list[Any] = (
            placed
            if most == 1
            else [np.array(placed[i :: len(frames)]) for i in range(len(frames))]
        )
        return own[0] if message.part else dict(zip(frames, own))

    def _placed(self, frame_id: str, pose: Pose) -> WxyzXyz:
        placed = compose(self._origin(frame_id), checked(pose_fields(pose)))
        units.check_place("a pose", placed[4:], self._context.reach)
        return placed

    def _line_end(self, message: msg.Segment, given: set[str]) -> dict[str, Any]:
        if len(ends := given & {"poses", "shift", "along_tool"}) != 1:
            raise InvalidArgument("a line needs exactly one of poses, shift and along_tool")
        if (field := ends.pop()) == "poses":
            return {"pose": self._poses(message, field)}
        check_numbers(vector := _vector(getattr(message, field)))
        if field == "shift":
            vector = rotate(self._origin(message.frame_id), vector)
        elif message.frame_id:
            raise InvalidArgument("'along_tool' is in the tool's axes, so it takes no frame_id")
        return {field: dict.fromkeys(self._frames(message), vector)}

    def _posed(self, message: msg.Segment) -> dict[str, Any]:
        options = _moving(message) | {"part": message.part or None}
        for field in ("position_axes", "orientation_axes"):
            if axes := getattr(message, field).strip().lower():
                if axes != "none" and len(set(axes) & set("xyz")) < len(axes):
                    raise InvalidArgument(f"{field} must be some of xyz, or none, not {axes!r:.20}")
                options[field] = axes.replace("none", "")
        return options

    def _joint_goal(self, message: msg.Segment) -> dict[str, float]:
        """Returns positions of commanded joints. A state's gripper is left as it is."""
        context, commanded = self._context, self._context.robot_model.joints
        if not message.state:
            given = move_goal.read_joints(context, self._robot, message.joints, message.positions)
            for name in given.keys() - commanded:
                raise InvalidJoint(
                    f"'{name}' is a gripper's joint, which a segment of type grip moves"
                )
            return given
        if message.joints or message.positions:
            raise InvalidArgument("give either a state, or joints and positions")
        if message.state not in self._states:
            raise InvalidArgument(
                f"there is no state {message.state!r:.40}; names: {choices(self._states)}"
            )
        given = {name: x for name, x in self._states[message.state].items() if name in commanded}
        if not given:
            raise InvalidJoint(f"the state '{message.state}' names none of {choices(commanded)}")
        return given

    def _grip_goal(self, message: msg.Segment) -> dict[str, float]:
        """Returns the positions. A lone one with no name is for the robot's only gripper."""
        grippers = self._context.controller.roster.grippers[self._robot]
        names = message.joints or (list(grippers) if len(grippers) == 1 else [])
        if not names:
            raise InvalidJoint("'joints' must name the gripper's joint")
        return _by_name(names, message.positions)

    def _link(self, name: str) -> str:
        locator = self._context.locator
        if not locator.body(self._robot, name):
            raise InvalidFrame(f"the robot has no link {name!r:.100}")
        return locator.link(self._robot, name)


def _moving(message: msg.Segment) -> dict[str, Any]:
    options = move_goal.read_options(message)
    if message.speed:
        options["speed"] = move_goal.read_speed(message.speed, "speed")
    for field, least in (("blend", 0.0), ("margin", 1e-3)):
        if (length := getattr(message, field)) > _WIDEST:
            raise units.millimetres(f"its {field} is {length:g} m", length)
        if length:
            options[field] = read_number(length, field, least)
    return options


def _part(message: msg.Segment) -> str:
    if not message.part:
        raise InvalidArgument("'part' must name an obstacle")
    cameras.refuse_holding(message.part)
    return str(message.part)


def _by_name(names: Sequence[str], positions: Sequence[float]) -> dict[str, float]:
    if len(set(names)) != len(names) or len(names) != len(positions):
        counts = f"{len(names)} names and {len(positions)} positions"
        raise InvalidArgument(f"each joint needs one name and one position, but there are {counts}")
    check_numbers(list(positions))
    return dict(zip(names, positions))


def _vector(vector: Vector3) -> tuple[float, ...]:
    return vector.x, vector.y, vector.z


def _is_set(value: Any) -> bool:
    return any(_vector(value)) if isinstance(value, Vector3) else bool(value)
