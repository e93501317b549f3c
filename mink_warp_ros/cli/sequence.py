"""Reads a sequence from YAML, for `plan`. What could mean two things is refused."""

import dataclasses
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import yaml

from mink_warp_ros.cli.files import Input
from mink_warp_ros.cli.problem import Problem
from mink_warp_ros.control.moves.goal import blaming, check_count
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.model import units
from mink_warp_ros.model.files.joint_limits_yaml import refuse_repeated_keys
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.planning.sequence import segments
from mink_warp_ros.ros_parameters.files import Loader, reading
from mink_warp_ros.ros_parameters.specs import NAMES, NUMBERS, POSE, TEXT, number
from mink_warp_ros.spelling import meant
from mink_warp_ros.transforms import WxyzXyz, checked, compose, rotate

HELP = """a sequence is a list of segments; a pose is [x, y, z, roll, pitch, yaw] in m and rad:
  [{to_pose: [0.5, 0, 0.3, 3.1416, 0, 0], blend: 0.05}, {line: {shift: [0, 0, -0.1]}}, {wait: 1}]
segments: to_pose, to_joints, line, arc, grip, attach, detach, wait"""

_KINDS: dict[str, tuple[type, str]] = {  # the class, and the field that a bare value is for
    "to_pose": (segments.ToPose, "poses"),
    "to_joints": (segments.ToJoints, "goal"),
    "line": (segments.Line, "pose"),
    "arc": (segments.Arc, "pose"),
    "grip": (segments.Grip, "positions"),
    "attach": (segments.Attach, "part"),
    "detach": (segments.Detach, "part"),
    "wait": (segments.Wait, "seconds"),
}
_PLAIN = {  # the fields that need no robot to be read
    "blend": number(0, 1, unit="metres"),
    "margin": number(1e-3, 1, unit="metres"),
    "speed": number(0, 10, above=True, unit="m/s"),
    "speed_scale": number(1e-3, 1),
    "acceleration_scale": number(1e-3, 1),
    "keep_level": number(1e-3, 3.15, unit="radians"),
    "seconds": number(0, 3600),
    "touching": NAMES,
    **dict.fromkeys(("part", "link", "position_axes", "orientation_axes"), TEXT),
}
_POSITION, _ANGLES, _QUATERNION = (
    ("x", "y", "z"),
    ("roll", "pitch", "yaw"),
    ("qw", "qx", "qy", "qz"),
)
_POSE_KEYS = {*_POSITION, *_ANGLES, *_QUATERNION}
_POSE_FORMS = "[x, y, z], [x, y, z, roll, pitch, yaw] or {x: , y: , z: , qw: , qx: , qy: , qz: }"
_PART = object()  # stands for the frame of a held part's poses
_COMMENT = re.compile(r"#.*|^%.*", re.M)  # or a directive
_OPENING = re.compile(r"""([\s{"']*segments|\s*[-[][-\s[{"']*[a-z][-\w]*)["']?:""", re.I)
_DEEPEST, _MOST_VALUES = 12, 1_000_000  # YAML's aliases can make a short file endless.


class _Loader(Loader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        refuse_repeated_keys(node)
        return super().construct_mapping(node, deep)


def is_yaml(given: Input) -> bool:
    """Whether the input is a sequence: by its name's ending, or else by how it begins."""
    ending = given.name.rpartition(".")[2].lower()
    if ending in ("yaml", "yml", "json", "csv"):
        return ending != "csv"
    return bool(_OPENING.match(_COMMENT.sub("", given.text[:10_000])))


def read(given: Problem, joints: Sequence[str]) -> list[segments.Segment]:
    """Returns the segments, in the model's coordinates. `joints` are those that are planned."""
    name, text = given.input
    with reading(name, text):
        _check_size(text)
        entries = yaml.load(text, _Loader)
    if isinstance(entries, dict) and [*entries] == ["segments"]:
        entries = entries["segments"]
    try:
        if not isinstance(entries, list):
            found = (
                f"the keys {choices(map(str, entries))}" if isinstance(entries, dict) else "none"
            )
            raise InvalidArgument(
                f"expected a list of segments, each after '- ', and found {found:.200}"
            )
        check_count(len(entries))
        reader, result = _Reader(given, joints), []
        for index, entry in enumerate(entries):
            with blaming(index):
                result.append(reader.segment(entry))
    except MinkWarpError as error:
        raise InvalidArgument(f"{name}: {error}") from None
    return result


def _check_size(text: str) -> None:
    """Raises `ValueError` if the YAML is too deep or, with its aliases written out, too long."""
    count, sizes, opened = 0, dict[str, int](), list[tuple[str, int]]()
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > _DEEPEST or count > _MOST_VALUES:
            raise ValueError(
                f"it is nested over {_DEEPEST} deep, or has over {_MOST_VALUES:,} values"
            )


class _Reader:
    """Makes segments of YAML's values."""

    def __init__(self, given: Problem, joints: Sequence[str]) -> None:
        self._given, self._joints = given, joints
        self._tree, self._reach = Joints(given.model), given.reach
        self._states = robot.named_states(given.model, given.values)

    def segment(self, entry: Any) -> segments.Segment:
        """Returns `{kind: value, option: ...}`. The value may itself hold the fields by name."""
        keys = {_word(key): key for key in entry} if isinstance(entry, dict) else {}
        if len(kinds := [kind for kind in _KINDS if _word(kind) in keys]) != 1:
            found = choices(map(str, entry)) if isinstance(entry, dict) else repr(entry)
            raise InvalidArgument(
                f"it needs exactly one of the keys {choices(_KINDS)}, and has {found:.200}"
            )
        (kind,), written = kinds, dict(entry)
        (made, main), value = _KINDS[kind], written.pop(keys[_word(kind)])
        fields = {field.name: field.default for field in dataclasses.fields(made)}
        if not (isinstance(value, dict) and self._holds_fields(value, main)):
            value = {} if value is None else {main: value}
        for key in written.keys() & value.keys():
            raise InvalidArgument(f"'{key}' is given twice")
        written |= value
        if kind == "to_pose" and "pose" in written and main not in written:
            written[main] = written.pop("pose")
        _check_keys(kind, written, fields)
        frames = [_PART] if "part" in written else self._given.frames
        options = {key: self._field(key, value, frames) for key, value in written.items()}
        self._free_orientation(options)
        options |= {k: x[_PART] for k, x in options.items() if isinstance(x, dict) and _PART in x}
        return made(**options)

    def _holds_fields(self, value: dict, main: str) -> bool:
        """Whether a mapping has a segment's fields, and is not itself its joints or its pose."""
        if main in ("goal", "positions"):
            return main in value
        return not value.keys() <= _POSE_KEYS | {*self._given.frames}

    def _field(self, key: str, value: Any, frames: Sequence[Any]) -> Any:
        if key.endswith("_axes") and value == "none":  # As in the node's goals.
            return ""
        if key in _PLAIN:
            return _PLAIN[key].read(f"'{key}'", value)
        if key in ("goal", "positions"):
            return self._joint_positions(key, value)
        read = {"poses": self._poses, "pose": self._pose, "via": self._pose}.get(key)
        read = read or partial(self._vector, key)
        if isinstance(value, dict) and value and value.keys() <= {*frames}:
            return {frame: read(each) for frame, each in value.items()}
        if len(frames) > 1:
            raise InvalidArgument(f"'{key}' must be given by frame name: {choices(frames)}")
        return {frames[0]: read(value)}

    def _free_orientation(self, options: dict[str, Any]) -> None:
        """Completes the ends that are positions alone, and leaves their orientation free."""
        for key in options.keys() & {"pose", "poses"}:
            rows = {f: each if key == "poses" else [each] for f, each in options[key].items()}
            if (widths := {len(row) for each in rows.values() for row in each}) == {7}:
                return
            if len(widths) > 1 or options.setdefault("orientation_axes", ""):
                raise InvalidArgument("a position alone is given where an orientation counts")
            for frame, each in rows.items():
                whole = [(*self._given.world[:4], *row) for row in each]
                options[key][frame] = whole if key == "poses" else whole[0]

    def _poses(self, value: Any) -> list[WxyzXyz]:
        is_list = isinstance(value, list) and any(isinstance(row, list | dict) for row in value)
        if is_list and len(value) > segments.MAX_POSES:
            raise InvalidArgument(
                f"it has {len(value):,} poses, and {segments.MAX_POSES:,} is the most"
            )
        return [self._pose(row) for row in (value if is_list else [value])]

    def _pose(self, value: Any) -> WxyzXyz:
        """Returns a pose, or three numbers if it has no orientation."""
        keys = value.keys() if isinstance(value, dict) else set()
        orders = _POSITION, _POSITION + _ANGLES, _QUATERNION + _POSITION
        order = next((each for each in orders if keys == {*each}), ())
        listed = NUMBERS.parse([value[key] for key in order] if order else value) or ()
        if len(listed) == len(order) == 7:
            pose = checked(listed)
        elif len(listed) in (3, 6):
            pose = POSE.read("a pose", listed).tolist()
        else:
            raise InvalidArgument(f"a pose must be {_POSE_FORMS}, not {value!r:.100}")
        pose = compose(self._given.world, pose)
        units.check_place("a pose", pose[4:], self._reach)
        return pose[4:] if len(listed) == 3 else pose

    def _vector(self, key: str, value: Any) -> WxyzXyz:
        is_named = isinstance(value, dict) and value and value.keys() <= {*_POSITION}
        vector = NUMBERS.parse([value.get(axis, 0) for axis in _POSITION] if is_named else value)
        if len(vector or ()) != 3:
            raise InvalidArgument(f"'{key}' must be [x, y, z] in metres, not {value!r:.100}")
        units.check_place(f"'{key}'", vector, self._reach)
        return rotate(self._given.world, vector) if key == "shift" else vector

    def _joint_positions(self, key: str, value: Any) -> dict[str, float]:
        joints = self._joints
        if key == "goal" and isinstance(value, str) and value in self._states:
            return {name: x for name, x in self._states[value].items() if name in joints}
        if key == "goal" and isinstance(value, list) and len(value) == len(joints):
            value = dict(zip(joints, value))
        if not (isinstance(value, dict) and value):
            more = f", a list for {choices(joints)}, or a state of {choices(self._states)}"
            forms = "{joint: position}" + more * (key == "goal")
            raise InvalidArgument(f"expected {forms}; not {value!r:.100}")
        for name, position in value.items():
            position = number(-1e6, 1e6).read(f"'{name}'", position)
            units.check_position("the position", self._tree.named(str(name)), position)
        return {str(name): float(position) for name, position in value.items()}


def _check_keys(kind: str, written: dict, fields: dict[str, Any]) -> None:
    """Refuses an unknown key, and a missing one. `fields` has the default of each."""
    for key in written:
        if key not in fields:
            guess = meant(str(key)[:100], fields)
            hint = f"did you mean '{guess}'?" if guess else f"it takes {choices(fields)}"
            raise InvalidArgument(f"{kind} has no key {key!r:.100}; {hint}")
    for key, default in fields.items():
        if default is dataclasses.MISSING and key not in written:
            raise InvalidArgument(f"{kind} needs '{key}'")


def _word(key: Any) -> str:
    """Returns a kind's name without case or separators: `ToPose` is `to_pose`."""
    return re.sub(r"[-_ ]", "", str(key)).lower()
