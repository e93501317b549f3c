"""Refuses numbers that can only have been meant as degrees or millimetres.

Each bound is far beyond any value that is meant in radians or metres, so a smaller mistake passes.
The checks raise `InvalidArgument`, and `name` is how the message refers to the value.
"""

import math
from collections.abc import Iterable, Sequence

from ..exceptions import InvalidArgument
from .joints import FREE, HINGE, SLIDE, Joint, Joints

_TURN = math.tau + 0.02  # rad, with an allowance for rounding
_LONGEST_TOOL = 10.0  # m
_FAR = 50.0  # m from the origin, beyond which nothing concerns a robot that cannot travel
_THICK = 10.0  # m; a solid is suspect if it is this large in its thinnest direction
_LONG = 100.0  # m; a thick solid is suspect if it is this long, and not centred near the robot
# (thickness, length) in m from which a mesh is refused. A hall is smaller, and a floor is thinner.
_HUGE_MESHES = ((20.0, 20.0), (2.0, 100.0))
_OUT_OF_RANGE = 0.5  # rad or m; a measured joint is never this far past a limit
_FAST = 15.0  # rad/s or m/s; a limit up to this is accepted whatever the model states
_FASTEST = 50.0  # rad/s or m/s; the largest limit for a joint whose model states none
_WELL_BEYOND = 3.0  # times the model's own reach or velocity limit


def reach(tree: Joints, bodies: Iterable[int]) -> float:
    """Returns a bound in metres, perhaps infinite, on the bodies' distance from the origin."""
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
    """Returns whether a place this many metres from the origin is too far to concern the robot."""
    return distance >= max(_FAR, _WELL_BEYOND * robot_reach)


def check_place(name: str, position: Sequence[float], robot_reach: float) -> None:
    """Refuses a position that `is_far`."""
    if is_far(distance := math.hypot(*position), robot_reach):
        raise millimetres(f"{name} is {distance:.4g} m from the robot", max(position, key=abs))


def is_thick(box: Sequence[float]) -> bool:
    """Returns whether a solid is so large in every direction that `check_size` may refuse it."""
    half = _THICK / 2 - box[6]
    return box[3] >= half and box[4] >= half and box[5] >= half


def check_size(name: str, box: Sequence[float], shift: float, robot_reach: float) -> None:
    """Refuses a solid that dwarfs the robot, and that either swallows it or is far from it.

    A floor or a wall may be of any size, since the middle of its surface is near the robot.

    Args:
        box: The centre (3), half extents (3) and radius of a rounded box around it, in metres.
        shift: The distance of its origin from the model's, in metres.
    """
    halves = [half + box[6] for half in box[3:6]]
    thinnest, is_huge = 2 * min(halves), 2 * max(halves) > _WELL_BEYOND * robot_reach
    is_apart = is_far(shift - math.hypot(*halves), robot_reach)
    is_beside = 2 * max(halves) >= _LONG and is_far(shift - thinnest / 2, robot_reach)
    is_misplaced = thinnest > _THICK and (shift < thinnest / 4 or is_apart)
    if is_huge and (is_misplaced or (thinnest >= _THICK and is_beside)):
        raise millimetres(f"{name} is at least {thinnest:g} m in every direction", thinnest)


def check_mesh(name: str, box: Sequence[float], shift: float, robot_reach: float) -> None:
    """Refuses a mesh that is larger than a hall, or far from both its own origin and the robot.

    The arguments are those of `check_size`.
    """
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
    """Returns the error to raise for a length that seems to be in millimetres."""
    return InvalidArgument(f"{fault}: lengths are in metres, so {value:g} mm is {value / 1e3:g}")


def _degrees(fault: str, value: float) -> InvalidArgument:
    right = math.radians(value)
    return InvalidArgument(f"{fault}: angles are in radians, so {value:g} degrees is {right:.5g}")
