"""Reads MoveIt's `joint_limits.yaml`, and the keys that ros2_control adds to it."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model.files.notes import Inline, Notes, errors_in
from mink_warp_ros.model.metadata import RATE_LIMITS
from mink_warp_ros.spelling import meant

_KINDS = ("position", "effort", *(key for keys in RATE_LIMITS.values() for key in keys))
_SOFT_ENDS = ("soft_lower_limit", "soft_upper_limit")
# Every key that MoveIt or ros2_control reads. Another one is probably a misspelt limit.
_KEYS = {
    *(key for kind in _KINDS for key in (f"has_{kind}_limits", f"max_{kind}")),
    *("min_position", "has_soft_limits", *_SOFT_ENDS, "k_position", "k_velocity"),
    "angle_wraparound",
}
_BESIDE = ("default_velocity_scaling_factor", "default_acceleration_scaling_factor")


@dataclass(frozen=True)
class JointLimits:
    """The limits in one file, by joint name, in radians or metres and seconds.

    A joint for which the file states no limit of a kind is absent from that dictionary.

    Attributes:
        position: `(lower, upper)`. A side that the file leaves out is infinite.
        only_lower: For each joint, the kinds of limit that may lower the model's, but not raise it.
        velocity_scale: The file's `default_velocity_scaling_factor`, for planned moves.
        acceleration_scale: Its `default_acceleration_scaling_factor`.
    """

    velocity: dict[str, float] = field(default_factory=dict)
    acceleration: dict[str, float] = field(default_factory=dict)
    position: dict[str, tuple[float, float]] = field(default_factory=dict)
    jerk: dict[str, float] = field(default_factory=dict)
    only_lower: dict[str, list[str]] = field(default_factory=dict)
    velocity_scale: float | None = field(default=None, compare=False)
    acceleration_scale: float | None = field(default=None, compare=False)

    @property
    def joints(self) -> list[str]:
        """The names of the joints that have any limit."""
        return [*{**self.velocity, **self.acceleration, **self.position, **self.jerk}]

    def over(self, kind: str, of_model: dict[str, float]) -> dict[str, float]:
        """Returns the model's limits of one kind, such as "velocity", overridden by this file's."""
        limits = dict(of_model)
        for joint, value in getattr(self, kind).items():
            lowers = kind in self.only_lower.get(joint, ())
            limits[joint] = min(value, limits.get(joint, value)) if lowers else value
        return limits


def refuse_repeated_keys(node: yaml.MappingNode) -> None:
    """Raises `ModelError` for a key that is given twice. YAML itself would keep the last."""
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise ModelError(f"'{key.value}' is given twice (line {key.start_mark.line + 1})")
            seen.add(key.value)


class StrictLoader(yaml.SafeLoader):
    """A YAML loader that reads `!degrees` and `!radians`, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        refuse_repeated_keys(node)
        return super().construct_mapping(node, deep)


StrictLoader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
StrictLoader.add_constructor("!radians", lambda _, node: float(node.value))


def read_joint_limits(path: str | os.PathLike[str] | Inline) -> JointLimits:
    """Reads the `joint_limits` section of a file, also from inside a ROS parameter file.

    A limit counts unless its `has_..._limits` is false. A position limit counts even then, as in
    MoveIt. Where `max_deceleration` is stated, the acceleration limit is the smaller of the two.

    Raises:
        ModelError: The file is missing or malformed, or a limit is not a positive number.

    Warns:
        ModelWarning: A key is unknown, or MoveIt or ros2_control would read it differently.
    """
    notes = Notes()
    with errors_in(path, yaml.YAMLError, ValueError, TypeError, RecursionError):
        sections = list(_sections(_document(path)))
        if len(sections) != 1 or not isinstance(sections[0]["joint_limits"], dict):
            raise ModelError("expected one section 'joint_limits', with an entry for each joint")
        limits = JointLimits(
            velocity_scale=_scale(sections[0], "default_velocity_scaling_factor"),
            acceleration_scale=_scale(sections[0], "default_acceleration_scaling_factor"),
        )
        for key in sections[0].keys() - _BESIDE:
            if right := meant(str(key), _BESIDE):
                raise ModelError(f"there is no key '{key}': did you mean '{right}'?")
        for joint, entry in sections[0]["joint_limits"].items():
            _read_joint(limits, str(joint), entry, notes)
    notes.warn(path, stacklevel=2)
    return limits


def _document(path: str | os.PathLike[str] | Inline) -> Any:
    if isinstance(path, Inline):
        return path.content
    return yaml.load(Path(path).expanduser().read_bytes(), StrictLoader)


def _sections(document: Any, depth: int = 5) -> Iterator[dict[Any, Any]]:
    """Yields the mappings that have the key `joint_limits`, at most `depth` levels down."""
    if isinstance(document, dict) and depth:
        for key, value in document.items():
            yield from [document] if key == "joint_limits" else _sections(value, depth - 1)


def _scale(section: dict[Any, Any], key: str) -> float | None:
    """Returns a scaling factor, or None if it is absent or, as in MoveIt, 0."""
    if not 0 <= (value := _number("", key, section.get(key, 0))) <= 1:
        raise ModelError(f"{key} must be a share of at most 1, such as 0.1, not {value:g}")
    return value or None


def _read_joint(limits: JointLimits, joint: str, entry: Any, notes: Notes) -> None:
    if not isinstance(entry, dict):
        raise ModelError(f"'{joint}' must be a joint, with its limits indented below it")
    for key in entry:
        if key not in _KEYS:
            notes.add(joint, f"the unknown key '{key}' is ignored")
    for kind, keys in RATE_LIMITS.items():
        if stated := [value for key in keys if (value := _maximum(joint, entry, key, notes))]:
            getattr(limits, kind)[joint] = min(stated)
            if not _switch(joint, entry, kind):  # MoveIt would keep the model's limit.
                limits.only_lower.setdefault(joint, []).append(kind)
    lower, upper = _range(joint, entry, notes)
    if _switch(joint, entry, "soft"):  # Only ros2_control has these.
        soft = _ends(joint, entry, *_SOFT_ENDS)
        lower, upper = max(lower, soft[0]), min(upper, soft[1])
        if not lower < upper:
            raise ModelError(f"{joint}: the soft limits leave no range to move in")
    if (lower, upper) != (-math.inf, math.inf):
        limits.position[joint] = (lower, upper)


def _switch(joint: str, entry: dict[str, Any], kind: str) -> bool | None:
    """Returns the value of `has_<kind>_limits`, or None if it is absent."""
    flag = entry.get(f"has_{kind}_limits")
    if flag is not None and flag not in (True, False):
        raise ModelError(f"{joint}: has_{kind}_limits must be true or false, not '{flag}'")
    return None if flag is None else bool(flag)


def _maximum(joint: str, entry: dict[str, Any], kind: str, notes: Notes) -> float | None:
    """Returns the limit `max_<kind>`, or None if it is absent or switched off."""
    key, switch = f"max_{kind}", _switch(joint, entry, kind)
    if switch is False or (switch is None and key not in entry):
        return None
    value = _number(joint, key, entry[key]) if key in entry else None
    if value and kind == "deceleration":  # Written negative by Pilz, and positive by ros2_control.
        value = abs(value)
    if value is None or not 0 < value < math.inf:
        cause = f"has_{kind}_limits is true, but {key} is missing"
        if value is not None:
            cause = f"{key} must be above 0, or has_{kind}_limits false"
        if kind != "jerk":
            raise ModelError(f"{joint}: {cause}")
        notes.add(joint, cause)  # A jerk limit is optional, so an unusable one is only a warning.
        return None
    if switch is None:
        notes.add(joint, f"{key} is read here, but MoveIt needs has_{kind}_limits: true for it")
    return value


def _range(joint: str, entry: dict[str, Any], notes: Notes) -> tuple[float, float]:
    """Returns a joint's position range, which is infinite where the entry states none."""
    switch = _switch(joint, entry, "position")
    lower, upper = _ends(joint, entry, "min_position", "max_position")
    if not entry.keys() & {"min_position", "max_position"}:
        if switch:
            raise ModelError(f"{joint}: has_position_limits is true, but max_position is missing")
    elif not lower < upper:
        if switch is not False:
            raise ModelError(f"{joint}: min_position must be below max_position")
        notes.add(joint, "the empty position range is ignored; MoveIt would lock the joint")
        return -math.inf, math.inf
    elif switch is False:
        notes.add(
            joint, "as in MoveIt, the position range counts despite has_position_limits: false"
        )
    return lower, upper


def _ends(joint: str, entry: dict[str, Any], lower: str, upper: str) -> tuple[float, float]:
    return (
        _number(joint, lower, entry.get(lower, -math.inf)),
        _number(joint, upper, entry.get(upper, math.inf)),
    )


def _number(joint: str, key: str, value: Any) -> float:
    try:
        return float(str(value) if isinstance(value, bool) else value)  # YAML reads 1e3 as text.
    except (TypeError, ValueError):
        name = f"{joint}: {key}" if joint else key
        raise ModelError(f"{name} must be a number, such as 0.5") from None
