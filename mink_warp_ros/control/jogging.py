"""A twist, as a target that moves along the commanded line.

The target is never dragged after the tip. Where the tip falls behind it or is forced off the line,
the target waits, so a blocked jog stops near the line and stores up no motion. A jog that stops and
starts again the same way keeps its line, or tapping a key would walk the tip sideways.

Lengths are in arm lengths here, which puts them on a par with radians.
"""

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import add, dot, norm, scale, sub
from mink_warp_ros.control.fleet import JOG, POSE, Robot
from mink_warp_ros.control.plan import TINY, Vector, largest
from mink_warp_ros.control.poses import WXYZ, WxyzXyz, compose, inverse, rotate
from mink_warp_ros.model.goal import pose_error

_LONGEST_LEASH = 0.3
_ASIDE, _ASIDE_PER_LAG = 0.005, 0.04  # how far the tip may be off the line
_LINE_LOST = 0.03  # A tip that is further off than this has been moved by other means.
_SAME_HEADING, _AWAY = 0.7, 0.3  # cosines


def jogged(robot: Robot, tip: WxyzXyz, stop: WxyzXyz, length: float) -> WxyzXyz:
    """The first frame's target after this tick. `stop` is where the tip would come to rest."""
    linear, angular = (
        jit.choose(robot.twist_in_tool, rotate(tip, part), tuple(part))
        for part in (robot.twist[:3], robot.twist[3:])
    )
    costs, to_tip = robot.costs[0], inverse(tip)
    twist = (*rotate(to_tip, scale(1 / length, linear)), *rotate(to_tip, angular))
    twist = tuple(select(cost > 0, x, 0.0) for cost, x in zip(costs, twist))
    speed = norm(twist) + TINY
    heading = scale(1 / (norm(robot.twist) + TINY), robot.twist)
    turned = dot(heading, robot.heading) < _SAME_HEADING

    def split(start: WxyzXyz, end: WxyzXyz) -> tuple[Scalar, Vector]:
        """The way from one pose to another: how much is along the twist, and the rest."""
        shift, turn = pose_error(start, end, costs)
        way = (*scale(1 / length, shift), *turn)
        along = dot(way, twist) / speed
        return along, sub(way, scale(along / speed, twist))

    _, back = split(stop, robot.jog_target)
    on_line = compose(stop, (*glass.quat_exp(back[3:], layout=WXYZ), *scale(length, back[:3])))
    start = jit.choose(logical_not(turned) & (norm(back) < _LINE_LOST), on_line, stop)
    starting = robot.aimed_mode[0] != JOG
    target = jit.choose(starting, start, tuple(robot.jog_target))

    lag, aside = split(tip, target)
    # A free tip trails by 3.5 horizons over the gain, and by its braking distance.
    leash = jit.minimum((0.2 + 7 * robot.horizon / robot.gain) * speed, _LONGEST_LEASH)
    slack = _ASIDE + _ASIDE_PER_LAG * abs(lag)
    strain = largest([jit.maximum(lag, 0.0) / leash, norm(aside) / slack])
    share = jit.clip(4 * (1 - strain), 0.0, 1.0)

    time = share * jit.minimum(robot.elapsed, 0.15 * leash / speed)
    spin = glass.quat_exp(scale(time, angular), layout=WXYZ)
    rotation = glass.quat_normalize(glass.quat_mul(spin, target[:4], layout=WXYZ), layout=WXYZ)
    moved = (*rotation, *add(target[4:], scale(time, linear)))

    # A waiting target would block the ways out too, so a twist that leads away starts afresh.
    waiting = share < 0.5
    afresh = waiting & turned & (lag < _AWAY * norm((lag, *aside)))
    moved = jit.choose(afresh, stop, moved)

    jogging = robot.mode[0] == JOG
    robot.jog_target = jit.choose(jogging, moved, tuple(robot.jog_target))
    current = jogging & (starting | afresh | logical_not(waiting))
    heading = jit.choose(current, heading, tuple(robot.heading))
    robot.heading = jit.choose(robot.mode[0] == POSE, (0.0,) * 6, heading)
    return moved
