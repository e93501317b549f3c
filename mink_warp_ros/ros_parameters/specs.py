"""Described, validated parameters. A value is checked by the same code wherever it comes from."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from transforms3d.euler import euler2quat

from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model import units
from mink_warp_ros.model.files.notes import Inline
from mink_warp_ros.model.files.xml_reader import parse_xacro_args

Values = Mapping[str, Any]

# An unset value in a dump arrives as "null" from a file, and as "None" from `ros2 param load`.
_UNSET = (None, "null", "None")
_HIGH = 100.0  # Metres. A base that is higher is taken to be given in millimetres, ...
_GEOGRAPHIC = 1e4  # ... unless it is this many metres from the origin, as on a map with altitudes.


class ValueType(NamedTuple):
    """A kind of value.

    Attributes:
        parse: Returns the value to use, or None if it is not `expected`.
        check_unit: Is given a name and a value that parses. It raises if the unit must be wrong.
    """

    expected: str
    parse: Callable[[Any], Any]
    check_unit: Callable[[str, Any], None] = lambda name, value: None

    def read(self, name: str, value: Any) -> Any:
        """Returns the parsed value, or raises `InvalidArgument` about `name`."""
        parsed = self.parse(value)
        if parsed is None:
            shown = list(value) if _is_list(value) else value
            raise InvalidArgument(f"{name} must be {self.expected}, not {shown!r:.80}")
        self.check_unit(name, value)
        return parsed


class Spec(NamedTuple):
    """A parameter. A default of None leaves it unset. A `live` one can change while running."""

    name: str
    default: Any
    kind: ValueType
    description: str
    live: bool = False

    def read(self, value: Any) -> Any:
        """Returns the parsed value, or None if the parameter is unset."""
        if self.default is None and value in _UNSET:
            return None
        return self.kind.read(f"'{self.name}'", self.default if value is None else value)


class ParameterValues(dict[str, Any]):
    """The parsed values of the parameters that have been declared. An unset one is None.

    Attributes:
        written: What the user wrote, by dotted name.
        given: The same, without those that are written as unset.
    """

    def __init__(self, given: Values) -> None:
        super().__init__()
        self.given = {name: value for name, value in given.items() if value not in _UNSET}
        self.written = given

    def declare(self, *specs: Spec) -> None:
        for spec in specs:
            self[spec.name] = spec.read(self.written.get(spec.name))


def number(
    least: float = 0.0, most: float = math.inf, *, above: bool = False, unit: str = ""
) -> ValueType:
    """Returns the type of a finite number in a range, without `least` itself if `above`."""

    def parse(value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        fits = least <= value <= most and abs(value) < 1e308 and not (above and value == least)
        return float(value) if fits else None

    bounds = f"above {least:g}" if above else f"of at least {least:g}"
    bounds += f" and at most {most:g}" if most < math.inf else ""
    return ValueType(f"a number {bounds}" + (f", in {unit}" if unit else ""), parse)


def one_of(options: Collection[str]) -> ValueType:
    """Returns the type of one of these lower-case words. It may be written in any case."""

    def parse(value: Any) -> str | None:
        word = value.strip().lower() if isinstance(value, str) else None
        return word if word in options else None

    return ValueType(f"one of {choices(options)}", parse)


def whole(least: int, most: int) -> ValueType:
    return ValueType(
        f"a whole number from {least} to {most}",
        lambda value: value if type(value) is int and least <= value <= most else None,
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _numbers(value: Any) -> tuple[float, ...] | None:
    parsed = tuple(map(number(-math.inf).parse, value if _is_list(value) else [value]))
    return None if None in parsed else parsed


def _costs(value: Any) -> tuple[float, ...] | None:
    costs = _numbers(value) or ()
    fits = len(costs) in (1, 3) and all(0 <= cost <= 1e3 for cost in costs)
    return costs * (3 // len(costs)) if fits else None


def _pose(value: Any) -> np.ndarray | None:
    pose = _numbers(value) or ()
    if len(pose) not in (3, 6):
        return None
    return np.array([*euler2quat(*(pose[3:] or (0, 0, 0))), *pose[:3]])


def _check_pose(name: str, pose: Sequence[float]) -> None:
    units.check_angles(name, pose[3:])


def _check_tool_pose(name: str, pose: Sequence[float]) -> None:
    _check_pose(name, pose)
    units.check_tool(name, pose[:3])


def _check_base_pose(name: str, pose: Sequence[float]) -> None:
    """Checks the unit by the height alone, since a base may be anywhere on a map."""
    _check_pose(name, pose)
    if abs(pose[2]) >= _HIGH and math.hypot(*pose[:2]) < _GEOGRAPHIC:
        raise units.millimetres(f"{name} is at a height of {pose[2]:g} m", pose[2])


def _names(value: Any) -> tuple[str, ...] | None:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, Sequence) or not all(isinstance(item, str) for item in items):
        return None
    names = tuple(item.strip() for item in items if item.strip())
    return names if len(set(names)) == len(names) else None


POSITIVE = number(above=True)
NUMBERS = ValueType("a list of finite numbers", _numbers)
COSTS = ValueType("one number or three, each from 0 to 1000", _costs)
POSE = ValueType("[x, y, z] or [x, y, z, roll, pitch, yaw]", _pose, _check_pose)
TOOL_POSE = POSE._replace(check_unit=_check_tool_pose)
BASE_POSE = POSE._replace(check_unit=_check_base_pose)
NAMES = ValueType("a list of different names", _names)
TEXT = ValueType("text", lambda value: value if isinstance(value, str) else None)
FILE = ValueType("text", lambda value: value if isinstance(value, str | Inline) else None)
XACRO_ARGS = ValueType(
    "a list of name:=value",
    lambda value: parse_xacro_args(value) if isinstance(value, Sequence) else None,
)
FLAG = ValueType("true or false", lambda value: value if isinstance(value, bool) else None)
