"""Described, validated parameters. A value is checked by the same code at start and when set."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter
from transforms3d.euler import euler2quat

from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.model.xml_files import parse_xacro_args

Values = Mapping[str, Any]


class ValueType(NamedTuple):
    """`parse` gives the value to use, or None if it is not `expected`."""

    expected: str
    parse: Callable[[Any], Any]


class Spec(NamedTuple):
    """A parameter. A default of None leaves it unset. A `live` one can change while running."""

    name: str
    default: Any
    kind: ValueType
    description: str
    live: bool = False


def number(least: float = 0.0, most: float = math.inf, *, above: bool = False) -> ValueType:
    """A finite number in a range. Whole numbers count: people type `rate:=100`."""

    def parse(value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        fits = math.isfinite(value) and least <= value <= most and not (above and value == least)
        return float(value) if fits else None

    bounds = f"above {least:g}" if above else f"of at least {least:g}"
    return ValueType(
        f"a number {bounds}" + (f" and at most {most:g}" if most < math.inf else ""), parse
    )


def _numbers(value: Any) -> tuple[float, ...] | None:
    items = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    parsed = tuple(map(number(-math.inf).parse, items))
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


def _names(value: Any) -> tuple[str, ...] | None:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, Sequence) or not all(isinstance(item, str) for item in items):
        return None
    names = tuple(item.strip() for item in items if item.strip())
    return names if len(set(names)) == len(names) else None


def one_of(options: Collection[str]) -> ValueType:
    return ValueType(f"one of {choices(options)}", lambda v: v if v in list(options) else None)


def whole(least: int, most: int) -> ValueType:
    return ValueType(
        f"a whole number from {least} to {most}",
        lambda value: value if type(value) is int and least <= value <= most else None,
    )


POSITIVE = number(above=True)
NUMBERS = ValueType("a list of finite numbers", _numbers)
COSTS = ValueType("one number or three, each from 0 to 1000", _costs)
POSE = ValueType("[x, y, z] or [x, y, z, roll, pitch, yaw]", _pose)
NAMES = ValueType("a list of different names", _names)
TEXT = ValueType("text", lambda value: value if isinstance(value, str) else None)
XACRO_ARGS = ValueType(
    "a list of name:=value",
    lambda value: parse_xacro_args(value) if isinstance(value, Sequence) else None,
)
FLAG = ValueType("true or false", lambda value: value if isinstance(value, bool) else None)


class Parameters(dict[str, Any]):
    """The parsed values of a node's parameters. An unset one is None."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node
        self._specs: dict[str, Spec] = {}
        self._given = {
            name for name, given in node._parameter_overrides.items() if given.value is not None
        }

    def declare(self, *specs: Spec) -> None:
        for spec in specs:
            descriptor = ParameterDescriptor(
                description=spec.description,
                additional_constraints=spec.kind.expected,
                read_only=not spec.live,
                dynamic_typing=True,
            )
            declared = self._node.declare_parameter(spec.name, spec.default, descriptor)
            self._specs[spec.name], self[spec.name] = spec, _parse(spec, declared.value)

    def is_given(self, name: str) -> bool:
        """Whether the user set this parameter at the start, if only to its default."""
        return name in self._given

    def unknown(self) -> list[str]:
        """Names that were given but never declared."""
        return sorted(name for name in self._given if not self._node.has_parameter(name))

    def watch(self, prepare: Callable[[Values], Callable[[], None]]) -> None:
        """Follows changes of live parameters. There may be several watchers.

        `prepare(values)` raises a `MinkWarpError` to refuse, or returns what applies them.
        """

        def changed(changes: list[Parameter]) -> dict[str, Any]:
            if any(change.name == "use_sim_time" for change in changes):
                raise InvalidArgument("'use_sim_time' can only be set at the start")
            known = (change for change in changes if change.name in self._specs)
            return {c.name: _parse(self._specs[c.name], c.value) for c in known}

        def check(changes: list[Parameter]) -> SetParametersResult:
            try:
                prepare(self | changed(changes))
            except MinkWarpError as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        def commit(changes: list[Parameter]) -> None:
            self.update(changed(changes))
            prepare(self)()

        self._node.add_on_set_parameters_callback(check)
        self._node.add_post_set_parameters_callback(commit)


def _parse(spec: Spec, value: Any) -> Any:
    # An unset value in a dump arrives as "null" from a file, and as "None" from `ros2 param load`.
    if spec.default is None and value in (None, "null", "None"):
        return None
    parsed = spec.kind.parse(spec.default if value is None else value)
    if parsed is None:
        shown = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
        raise InvalidArgument(f"'{spec.name}' must be {spec.kind.expected}, not {shown!r:.80}")
    return parsed
