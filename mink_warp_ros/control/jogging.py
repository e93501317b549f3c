"""A twist, as a target that moves along the commanded line.

The target is never dragged after the tip. Where the tip falls behind it or is forced off the line,
the target waits, so a blocked jog stops near the line and stores up no motion. Lengths are in arm
lengths here, which puts them on a par with radians.
"""

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import select
from glass_kernels.vectors import add, dot, norm, scale, sub
from mink_warp_ros.control.fleet import Robot
from mink_warp_ros.control.plan import TINY, largest
from mink_warp_ros.control.poses import WXYZ, Pose, inverse, pose_error, rotate

_LONGEST_LEASH = 0.3
_ASIDE, _ASIDE_PER_LAG = 0.005, 0.04  # how far the tip may be off the line
_SAME_HEADING = 0.9  # a cosine


def jogged(robot: Robot, tip: Pose, stop: Pose, target: Pose, length: float) -> Pose:
    """The target after this tick. `stop` is where the tip would come to rest."""
    linear, angular = (
        jit.choose(robot.twist_in_tool, rotate(tip, part), tuple(part))
        for part in (robot.twist[:3], robot.twist[3:])
    )
    costs, to_tip = robot.costs[0], inverse(tip)
    twist = (*rotate(to_tip, scale(1 / length, linear)), *rotate(to_tip, angular))
    twist = tuple(select(cost > 0, x, 0.0) for cost, x in zip(costs, twist))
    speed = norm(twist) + TINY

    shift, turn = pose_error(tip, target, costs)
    error = (*scale(1 / length, shift), *turn)
    lag = dot(error, twist) / speed
    aside = norm(sub(error, scale(lag / speed, twist)))
    # A free tip trails by 3.5 horizons over the gain, and by its braking distance.
    leash = jit.minimum((0.2 + 7 * robot.horizon / robot.gain) * speed, _LONGEST_LEASH)
    strain = largest([jit.maximum(lag, 0.0) / leash, aside / (_ASIDE + _ASIDE_PER_LAG * abs(lag))])
    share = jit.clip(4 * (1 - strain), 0.0, 1.0)

    time = share * jit.minimum(robot.elapsed, 0.15 * leash / speed)
    rotation = glass.quat_mul(
        glass.quat_exp(scale(time, angular), layout=WXYZ), target[:4], layout=WXYZ
    )
    moved = (*glass.quat_normalize(rotation, layout=WXYZ), *add(target[4:], scale(time, linear)))

    # A waiting target would also block every other direction, so a new one starts from the tip.
    heading = scale(1 / (norm(robot.twist) + TINY), robot.twist)
    waiting, turned = share < 0.5, dot(heading, robot.heading) < _SAME_HEADING
    robot.heading = jit.choose(waiting & jit.logical_not(turned), tuple(robot.heading), heading)
    return jit.choose(waiting & turned, stop, moved)
