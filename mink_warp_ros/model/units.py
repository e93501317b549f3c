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
_LONG = 100.0  # m, in the longest direction of a thick solid that is not centred near the robot
_HUGE_MESHES = ((20.0, 20.0), (2.0, 100.0))  # m thick and long; a hall is less, a floor thinner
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


def check_size(name: str, box: Sequence[float], shift: float, robot_reach: float) -> None:
    """Refuses a solid that dwarfs the robot, and that either swallows it or is far from it.

    A floor or a wall may be of any size, since the middle of its surface is near the robot.

    Args:
        box: The centre, the half extents and the radius of a rounded box around it.
        shift: The furthest that its origin is placed from the model's.
    """
    halves = [half + box[6] for half in box[3:6]]
    thinnest, is_huge = 2 * min(halves), 2 * max(halves) > _WELL_BEYOND * robot_reach
    is_apart = is_far(shift - math.hypot(*halves), robot_reach)
    is_beside = 2 * max(halves) >= _LONG and is_far(shift - thinnest / 2, robot_reach)
    is_misplaced = thinnest > _THICK and (shift < thinnest / 4 or is_apart)
    if is_huge and (is_misplaced or (thinnest >= _THICK and is_beside)):
        raise millimetres(f"{name} is at least {thinnest:g} m in every direction", thinnest)


def check_mesh(name: str, box: Sequence[float], shift: float, robot_reach: float) -> None:
    """Refuses a mesh that is larger than a hall, or far from both its own origin and the robot."""
    thinnest, _, longest = sorted(2 * half for half in box[3:6])
    is_huge = longest > _WELL_BEYOND * robot_reach and any(
        thinnest >= thick and longest >= long for thick, long in _HUGE_MESHES
    )
    distance = math.hypot(*(max(abs(x) - half, 0.0) for x, half in zip(box[:3], box[3:6])))
    if is_huge or is_far(distance - shift, robot_reach):
        fault = f"is {longest:.4g} m long" if is_huge else f"lies {distance:.4g} m from its origin"
        raise InvalidArgument(f"{name} {fault}: is it in millimetres? Then give a scale of 0.001")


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
