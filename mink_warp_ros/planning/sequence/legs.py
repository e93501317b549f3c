"""Checks the segments of a sequence, and converts each to a *leg*: its values, ready to plan."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...collision.obstacles import read_margin
from ...collision.snapshot.placement import Hold
from ...exceptions import InvalidArgument, InvalidJoint, InvalidTarget, MinkWarpError, choices
from ...lie.se3 import pose_values
from ...model.frames import frame_names
from ...model.group import JointGroup
from ...pose.inputs import read_number
from ...runtime.inputs import numbers
from ...transforms import LARGEST
from .. import arguments as args
from ..space import Space
from . import segments as s
from .tooling import Toolbox, Tooling

_LONGEST_STOP = 3600.0  # seconds


@dataclass(slots=True, eq=False)
class Leg:
    """A checked segment. An option that is None is the call's.

    Attributes:
        kind: The segment's class.
        goal: By kind: (k, frames, 7) poses; a dict of the joints' positions, or all of q; a line's
            (frames, 3) shift; a `Goal`; or a `Grip`'s joints, with their positions.
        given: (frames,) flags for the tools that the segment moves.
        choices: The index of each of the poses among those that the user gave.
    """

    kind: type
    goal: Any = None
    given: Any = None
    index: int = 0
    blend: float = 0.0
    speed: float = math.inf
    scales: tuple[float | None, float | None] = (None, None)  # of velocity, and of the others
    level: float | None = None  # as in `Conditions`
    margin: float | None = None
    tooling: Any = None
    choices: range = range(1)
    is_relative: bool = False
    in_tool: bool = False  # whether a relative line is in the tool's axes
    via: np.ndarray | None = None  # (frames, 7); a quaternion of zeros is none
    part: str | None = None
    hold: Hold | None = None
    seconds: float = 0.0
    is_straight: bool = False  # as in `ToGoal`
    # `contacts.py` fills in the rest.
    carrier: int | None = None  # the frame with which `part` moves
    touching: tuple[tuple[str, int], ...] = ()  # as in `Assumed`
    lifts: tuple[str, ...] = ()  # the parts that may rest on something at its start
    sets_down: tuple[str, ...] = ()  # and at its end

    @property
    def is_free(self) -> bool:
        """Whether its way is planned."""
        return self.kind in (s.ToPose, s.ToJoints, s.ToGoal)

    @property
    def may_stray(self) -> bool:
        """Whether a blend may change its course beyond the radius."""
        return self.is_free and not self.is_straight

    @property
    def is_dictated(self) -> bool:
        return self.kind in (s.Line, s.Arc)

    @property
    def is_stop(self) -> bool:
        return not issubclass(self.kind, s.Moving)

    @property
    def label(self) -> str:
        return f"segment {self.index} ({self.kind.__name__})"


def read_legs(toolbox: Toolbox, segments: Any) -> list[Leg]:
    """Returns a leg for each segment. An error has the index of its segment as `segment`."""
    if not isinstance(segments, Iterable) or isinstance(segments, str | Mapping):
        raise InvalidArgument(f"segments must be a list, not {type(segments).__name__}")
    listed = list(islice(segments, s.MAX_SEGMENTS + 1))
    if not 0 < len(listed) <= s.MAX_SEGMENTS:
        raise InvalidArgument(f"a sequence must have from 1 to {s.MAX_SEGMENTS:,} segments")
    legs = []
    for index, segment in enumerate(listed):
        try:
            legs.append(_read(toolbox, segment))
        except MinkWarpError as error:
            raise in_segment(error, index, type(segment)) from None
        legs[-1].index = index
    for leg, after in zip(legs, [*legs[1:], None]):
        if after is None or after.is_stop:
            leg.blend = 0.0
    return legs


def check_other_joints(space: Space, q0: np.ndarray, legs: Iterable[Leg]) -> None:
    """Raises for a `ToJoints` whose configuration would move a joint that is not planned.

    The joints that a `Grip` has set before it are left as they are.
    """
    gripped: list[int] = []
    for leg in legs if space.held else ():
        if leg.kind is s.Grip:
            gripped = sorted({*gripped, *leg.goal[0].entries} - {*space.entries.tolist()})
        elif leg.kind is s.ToJoints and not isinstance(leg.goal, Mapping):
            leg.goal[gripped] = q0[gripped]
            try:
                args.read_goal(space, q0, leg.goal)
            except MinkWarpError as error:
                raise in_segment(error, leg.index, leg.kind) from None


def in_segment(error: MinkWarpError, index: int, kind: type) -> MinkWarpError:
    """Returns an error, changed to name its segment."""
    error.args, error.segment = (f"segment {index} ({kind.__name__}): {error}",), index
    return error


def _read(toolbox: Toolbox, segment: Any) -> Leg:
    scene = toolbox.launcher.scene
    match segment:
        case s.ToJoints():
            return _with_options(toolbox, segment, Leg(s.ToJoints, _joints(toolbox, segment.goal)))
        case s.ToGoal(goal, straight):
            return _with_options(toolbox, segment, Leg(s.ToGoal, goal, is_straight=straight))
        case s.ToPose() | s.Line() | s.Arc():
            return _with_options(toolbox, segment, _posed(toolbox, segment))
        case s.Attach(part, link, touching):
            part = _part(toolbox, part)
            assert scene
            return Leg(s.Attach, part=part, hold=scene.hold(link, touching))
        case s.Detach(part):
            return Leg(s.Detach, part=_part(toolbox, part))
        case s.Grip(positions, seconds):
            return Leg(s.Grip, _grip(toolbox, positions), seconds=_seconds(seconds))
        case s.Wait(seconds):
            return Leg(s.Wait, seconds=_seconds(seconds))
    kinds = ", ".join(kind.__name__ for kind in s.Segment.__args__)
    raise InvalidArgument(f"it is not a segment; valid kinds: {kinds}")


def _with_options(toolbox: Toolbox, segment: s.Moving, leg: Leg) -> Leg:
    leg.blend = read_number(segment.blend, "blend", 0.0, LARGEST)
    if segment.speed is not None:
        leg.speed = read_number(segment.speed, "speed", 1e-5)
    elif leg.is_dictated:
        leg.speed = s.TOOL_SPEED
    speed, rest = segment.speed_scale, segment.acceleration_scale
    leg.scales = (
        None if speed is None else args.read_scale(speed, "speed_scale"),
        None if rest is None else args.read_scale(rest, "acceleration_scale"),
    )
    if segment.keep_level is not None:
        leg.level = args.read_level(segment.keep_level)
    if segment.margin is not None:
        leg.margin = read_margin(segment.margin)
        if not toolbox.launcher.scene:
            raise InvalidArgument("no margin can be kept, since the planner checks no collisions")
    return leg


def _posed(toolbox: Toolbox, segment: s.ToPose | s.Line | s.Arc) -> Leg:
    tooling = toolbox.tooling(segment.position_axes, segment.orientation_axes)
    kind = next(kind for kind in (s.ToPose, s.Line, s.Arc) if isinstance(segment, kind))
    leg = Leg(kind, tooling=tooling)
    leg.part = None if segment.part is None else _part(toolbox, segment.part)
    if isinstance(segment, s.Line):
        ends = [x for x in (segment.pose, segment.along_tool, segment.shift) if x is not None]
        if len(ends) != 1:
            raise InvalidArgument("give exactly one of pose, along_tool and shift")
        if segment.pose is None:
            if leg.part:
                raise InvalidArgument("part says whose pose is given, so it needs a pose")
            leg.is_relative, leg.in_tool = True, segment.shift is None
            name = "along_tool" if leg.in_tool else "shift"
            leg.goal, leg.given = _by_frame(tooling, ends[0], name, (3,))
            return leg
    poses = segment.poses if isinstance(segment, s.ToPose) else segment.pose
    if leg.part:  # It stands for whichever frame carries the part.
        if isinstance(poses, Mapping):
            raise InvalidTarget("the poses of a part are not given by frame")
        poses = dict.fromkeys(tooling.solver.frames, poses)
    leg.goal, leg.given = args.read_poses(poses, tooling.solver)
    most, leg.choices = s.MAX_POSES if kind is s.ToPose else 1, range(len(leg.goal))
    if len(leg.goal) > most:
        raise InvalidTarget(f"it has {len(leg.goal):,} poses, and takes at most {most:,}")
    if isinstance(segment, s.Arc):
        via, given = _by_frame(tooling, segment.via, "via", (3, 7))
        if (given != leg.given).any():
            raise InvalidTarget("via and pose must be for the same frames")
        leg.via = np.zeros((len(via), 7))
        leg.via[given, -via.shape[1] :] = via[given]
        if via.shape[1] == 7:
            norms = np.linalg.norm(via[given, :4], axis=1, keepdims=True)
            if not norms.min() > 1e-6:
                raise InvalidTarget("the quaternion of via is zero")
            leg.via[given, :4] /= norms
    return leg


def _by_frame(
    tooling: Tooling, value: Any, name: str, widths: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a row for each frame, and flags for those that were given. One row may serve all."""
    frames = tooling.solver.frames
    given = np.ones(len(frames), bool)
    if isinstance(value, Mapping):
        given = args.named_frames(value, frames)
        value = [pose_values(value.get(frame, next(iter(value.values())))) for frame in frames]
    rows = numbers(pose_values(value), name, InvalidTarget)
    is_row = rows.ndim and rows.shape[:-1] in ((), (1,), given.shape) and rows.shape[-1] in widths
    if not (is_row and abs(rows).max() <= LARGEST):
        count = " or ".join(map(str, widths))
        raise InvalidTarget(f"{name} must be {count} finite numbers, not {rows.tolist()!r:.200}")
    return rows * given[:, None], given


def _joints(toolbox: Toolbox, goal: Any) -> dict[str, float] | np.ndarray:
    """Returns positions by joint name, or a configuration. A name gives only the planned joints."""
    space, scene = toolbox.launcher.space, toolbox.launcher.scene
    model, names = space.group.model, space.group.names
    if isinstance(goal, str):
        states = scene.named_states if scene else {}
        keys = [model.key(i).name for i in range(model.nkey)]
        if goal in states:
            if not (goal := {name: x for name, x in states[goal].items() if name in names}):
                raise InvalidJoint(f"that state names none of the planned joints: {choices(names)}")
        elif goal and goal in keys:
            goal = dict(zip(names, model.key(goal).qpos[space.entries].tolist()))
        else:
            valid = choices([*states, *filter(None, keys)])
            raise InvalidArgument(f"there is no SRDF state or keyframe {goal!r}; names: {valid}")
    if not isinstance(goal, Mapping):
        return args.read_q(space, goal, "the goal").copy()
    args.read_goal(space, model.qpos0, goal)
    return dict(goal)


def _grip(toolbox: Toolbox, positions: Any) -> tuple[JointGroup, np.ndarray]:
    if not (isinstance(positions, Mapping) and positions):
        raise InvalidArgument(f"positions must be a dict by joint name, not {positions!r}")
    arm, goals = toolbox.launcher.space.group, {}
    for name, position in positions.items():
        joint = arm.tree.named(name)
        if joint.leader:
            raise InvalidJoint(f"{name!r} is a mimic joint: name its leader, {joint.leader.name!r}")
        if not joint.is_scalar or joint in arm.tree.moving(
            tool.body for tool in toolbox.launcher.space.tools
        ):
            raise InvalidJoint(f"{name!r} is not a gripper's hinge or slide: it moves the arm")
        goals[joint] = read_number(position, f"the position of {name!r}", -LARGEST, LARGEST)
    return arm.with_joints(goals), np.array([*goals.values()])


def _part(toolbox: Toolbox, name: Any) -> str:
    if not toolbox.launcher.scene:
        raise InvalidArgument("a part is an obstacle of a scene, and this planner has none")
    if not isinstance(name, str) or not name:
        raise InvalidArgument(f"part must be the name of an obstacle, not {name!r}")
    if name in frame_names(toolbox.launcher.scene.model, "body"):
        raise InvalidArgument(f"{name!r} is a link; part must be the name of an obstacle")
    return name


def _seconds(seconds: Any) -> float:
    return read_number(seconds, "seconds", 0.0, _LONGEST_STOP)
