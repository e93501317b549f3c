"""Refuses numbers that can only be degrees or millimetres.

Each bound is far beyond any value that is meant in radians or metres, so a smaller mistake passes.
"""

import math
from collections.abc import Iterable, Sequence

from ..exceptions import InvalidArgument
from .joints import FREE, HINGE, SLIDE, Joint, Joints

_TURN = math.tau + 0.02  # rad, with room for rounding
_LONGEST_TOOL = 10.0  # m
_FAR = 50.0  # m from the origin, for a robot that cannot travel
_THICK = 10.0  # m, in an obstacle's thinnest direction
_OUT_OF_RANGE = 0.5  # rad or m by which a measured joint is never past a limit
_FAST = 15.0  # rad/s or m/s, for a joint whose model states a limit far below this
_FASTEST = 50.0  # rad/s or m/s, for a joint whose model states none
_WELL_BEYOND = 3.0  # times what the model states


def reach(tree: Joints, bodies: Iterable[int]) -> float:
    """A bound on how far those bodies can get from the model's origin. It may be infinite."""
    model, furthest = tree.model, 0.0
    for body in bodies:
        joints = tree.above(body)
        way = sum(max(abs(j.lower), abs(j.upper)) for j in joints if j.type == SLIDE)
        way += sum(math.inf for joint in joints if joint.type == FREE)
        while body:
            way, body = way + math.hypot(*model.body_pos[body]), model.body_parentid[body]
        furthest = max(furthest, way)
    return furthest


def check_angles(name: str, angles: Iterable[float]) -> None:
    """Refuses a roll, pitch or yaw of more than a turn."""
    for angle in angles:
        if abs(angle) > _TURN:
            raise _degrees(f"{name} has an angle of {angle:g}, more than a turn", angle)


def check_tool(name: str, lengths: Iterable[float]) -> None:
    """Refuses an offset or a size that nothing on a robot's link can have."""
    if (longest := max(map(abs, lengths), default=0.0)) >= _LONGEST_TOOL:
        raise millimetres(f"{name} has a length of {longest:g} m, on a link of the robot", longest)


def is_far(distance: float, robot_reach: float) -> bool:
    """Whether a place at this distance from the origin has nothing to do with the robot."""
    return distance >= max(_FAR, _WELL_BEYOND * robot_reach)


def check_place(name: str, position: Sequence[float], robot_reach: float) -> None:
    """Refuses a position that `is_far`."""
    if is_far(distance := math.hypot(*position), robot_reach):
        raise millimetres(f"{name} is {distance:.4g} m from the robot", max(position, key=abs))


def check_size(name: str, lengths: Sequence[float], robot_reach: float) -> None:
    """Refuses a solid that dwarfs the robot. A floor or a wall is thin, so it may be any size."""
    if lengths and min(lengths) >= _THICK and max(lengths) > _WELL_BEYOND * robot_reach:
        raise millimetres(f"{name} is at least {min(lengths):g} m in every direction", min(lengths))


def check_position(name: str, joint: Joint, value: float) -> None:
    """Refuses a position far outside the range of a hinge or slide. Whole turns are allowed."""
    outside = max(joint.lower - value, value - joint.upper)
    fault = (
        f"{name} is {value:g} for '{joint.name}', "
        f"whose range is {joint.lower:.4g} to {joint.upper:.4g}"
    )
    if joint.type == HINGE and outside > _OUT_OF_RANGE and abs(value) > _TURN:
        raise _degrees(fault, value)
    if joint.type == SLIDE and outside > max(_OUT_OF_RANGE, joint.upper - joint.lower):
        raise millimetres(fault, value)


def check_speed(name: str, joint: Joint, value: float, stated: float) -> None:
    """Refuses a velocity limit far above the `stated` one, which is infinite if there is none."""
    most = _FASTEST if stated == math.inf else max(_FAST, _WELL_BEYOND * stated)
    if most < value < math.inf:
        fault = f"{name} is {value:g}, far more than '{joint.name}' can do in a second"
        raise (millimetres if joint.type == SLIDE else _degrees)(fault, value)


def millimetres(fault: str, value: float) -> InvalidArgument:
    """The error for a length that is in the wrong unit."""
    return InvalidArgument(f"{fault}: lengths are in metres, so {value:g} mm is {value / 1e3:g}")


def _degrees(fault: str, value: float) -> InvalidArgument:
    right = math.radians(value)
    return InvalidArgument(f"{fault}: angles are in radians, so {value:g} degrees is {right:.5g}")
