"""MoveIt's `joint_limits.yaml`."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mink_warp_ros.exceptions import ModelError


@dataclass(frozen=True)
class JointLimits:
    """Limits by joint name, in radians or metres and seconds. Absent means not stated.

    Attributes:
        position: `(lower, upper)`. A side that the file leaves out is infinite.
    """

    velocity: dict[str, float] = field(default_factory=dict)
    acceleration: dict[str, float] = field(default_factory=dict)
    position: dict[str, tuple[float, float]] = field(default_factory=dict)


class _Loader(yaml.SafeLoader):
    """Knows the two unit tags of xacro, and refuses a repeated key, which would hide a limit."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise ModelError(
                        f"'{key.value}' is given twice (line {key.start_mark.line + 1})"
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_Loader.add_constructor("!radians", lambda _, node: float(node.value))


def read_joint_limits(path: str | os.PathLike[str]) -> JointLimits:
    """Reads the `joint_limits` section of a file, also from inside a ROS parameter file.

    A limit counts unless its `has_..._limits` is false. Where `max_deceleration` is stated, the
    acceleration limit is the smaller of the two.

    Raises:
        ModelError: The file is missing or malformed, or a limit is not a positive number.
    """
    limits = JointLimits()
    try:
        sections = list(_sections(yaml.load(Path(path).expanduser().read_bytes(), _Loader)))
        if len(sections) != 1 or not isinstance(sections[0], dict):
            raise ModelError("expected one section 'joint_limits', with an entry for each joint")
        for joint, entry in sections[0].items():
            _read_joint(limits, str(joint), entry)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise ModelError(f"{path}: {' '.join(str(error).split())}") from None
    return limits


def _sections(document: Any, depth: int = 5) -> Iterator[Any]:
    if isinstance(document, dict) and depth:
        for key, value in document.items():
            yield from [value] if key == "joint_limits" else _sections(value, depth - 1)


def _read_joint(limits: JointLimits, joint: str, entry: Any) -> None:
    if not isinstance(entry, dict):
        raise ModelError(f"'{joint}' must be a joint, with its limits indented below it")

    def stated(kind: str, *keys: str) -> dict[str, float]:
        flag = entry.get(f"has_{kind}_limits")
        if flag is not None and flag not in (True, False):
            raise ModelError(f"{joint}: has_{kind}_limits must be true or false, not '{flag}'")
        if flag is not None and not flag:
            return {}
        values = {key: _number(joint, key, entry[key]) for key in keys if key in entry}
        if flag and not values:
            raise ModelError(f"{joint}: has_{kind}_limits is true, but {keys[-1]} is missing")
        return values

    def top(kind: str) -> list[float]:
        values = list(stated(kind, f"max_{kind}").values())
        if kind == "deceleration":  # Written negative by Pilz, and positive by ros2_control.
            values = [abs(value) for value in values]
        if not all(0 < value < math.inf for value in values):
            raise ModelError(f"{joint}: max_{kind} must be above 0, or has_{kind}_limits false")
        return values

    if speeds := top("velocity"):
        limits.velocity[joint] = speeds[0]
    if accelerations := top("acceleration") + top("deceleration"):
        limits.acceleration[joint] = min(accelerations)
    if ends := stated("position", "min_position", "max_position"):
        lower, upper = ends.get("min_position", -math.inf), ends.get("max_position", math.inf)
        if not lower < upper:
            raise ModelError(f"{joint}: min_position must be below max_position")
        limits.position[joint] = (lower, upper)


def _number(joint: str, key: str, value: Any) -> float:
    try:
        return float(str(value) if isinstance(value, bool) else value)  # YAML reads 1e3 as text.
    except (TypeError, ValueError):
        raise ModelError(f"{joint}: {key} must be a number, such as 2.5") from None
