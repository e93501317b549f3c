"""Turns a twist into a target that moves along the commanded line.

The target is never dragged after the tip. Where the tip falls behind it or is forced off the line,
the target waits, so a blocked jog stops near the line and stores up no motion. A jog that stops and
starts again the same way keeps its line, or tapping a key would walk the tip sideways.

Where position comes first, a jog that moves the tip has a line of positions only. Its orientation
is dragged after the tip, since the arm has to turn the tool in order to move it.

Lengths are in arm lengths here, which puts them on a par with radians.
"""

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import add, dot, norm, scale, sub
from mink_warp_ros.control.output.kernel.profile import TINY, Vector, largest
from mink_warp_ros.control.records import JOG, POSE, Jog, Records
from mink_warp_ros.model.goal import pose_error
from mink_warp_ros.transforms import WXYZ, WxyzXyz, compose, inverse, rotate

MOST_AHEAD = 0.3  # by which the target may be ahead; more would store motion behind an obstacle
AHEAD_TIME = 0.2  # s of the jog's speed, for the braking distance by which a free tip trails
AHEAD_STEPS = 7.0  # steps more: twice what a free tip trails by, so that it is never slowed
MOST_PER_TICK = 0.15  # share of the allowed way ahead, so that one late tick cannot use it up
ASIDE = 0.005  # distance of the tip from the line, at which the target waits for it
ASIDE_PER_LEAD = 0.04  # more for each unit that it is ahead, since a fast tip cuts corners
LINE_LOST = 0.03  # distance from the line, beyond which the tip was moved by other means
SAME_HEADING = 0.7  # cosine between two twists that count as one jog
AWAY = 0.3  # cosine to the waiting target, below which a new twist leads away from it


def jog(
    now: Records,
    going_on: Scalar,
    tip: WxyzXyz,
    stop: WxyzXyz,
    length: float,
    position_first: Scalar,
) -> Jog:
    """Returns the line after this tick.

    Args:
        going_on: Whether the last tick had the same mode, with no restart since.
        tip: The tool's pose. `stop` is the pose at which it would come to rest.
        length: The arm length, in metres.
    """
    tick, setup, targets, last = now.tick, now.setup, now.targets, now.active.jog
    linear, angular = (
        jit.choose(targets.twist_in_tool, rotate(tip, part), tuple(part))
        for part in (targets.twist[:3], targets.twist[3:])
    )
    costs, to_tip = list(setup.costs[0]), inverse(tip)
    yields = position_first & (largest(targets.twist[:3]) > 0)
    costs[3:] = [select(yields, 0.0, cost) for cost in costs[3:]]
    twist = (*rotate(to_tip, scale(1 / length, linear)), *rotate(to_tip, angular))
    twist = tuple(select(cost > 0, x, 0.0) for cost, x in zip(costs, twist))
    speed = norm(twist) + TINY
    heading = scale(1 / (norm(targets.twist) + TINY), targets.twist)
    turned = dot(heading, last.heading) < SAME_HEADING

    def split(start: WxyzXyz, end: WxyzXyz) -> tuple[Scalar, Vector]:
        """Returns the length along the twist of the way between two poses, and the rest of it."""
        shift, turn = pose_error(start, end, costs)
        way = (*scale(1 / length, shift), *turn)
        along = dot(way, twist) / speed
        return along, sub(way, scale(along / speed, twist))

    _, back = split(stop, last.target)
    on_line = compose(stop, (*glass.quat_exp(back[3:], layout=WXYZ), *scale(length, back[:3])))
    start = jit.choose(logical_not(turned) & (norm(back) < LINE_LOST), on_line, stop)
    target = jit.choose(going_on, last.target, start)

    ahead, aside = split(tip, target)
    trailing = AHEAD_TIME + AHEAD_STEPS * setup.step_duration / setup.gain
    most_ahead = jit.minimum(trailing * speed, MOST_AHEAD)
    most_aside = ASIDE + ASIDE_PER_LEAD * abs(ahead)
    strain = largest([jit.maximum(ahead, 0.0) / most_ahead, norm(aside) / most_aside])
    share = jit.clip(4 * (1 - strain), 0.0, 1.0)  # It slows over the last quarter.

    time = share * jit.minimum(tick.elapsed, MOST_PER_TICK * most_ahead / speed)
    spin_time = jit.minimum(tick.elapsed, MOST_AHEAD / (norm(angular) + TINY))
    spin = glass.quat_exp(scale(select(yields, spin_time, time), angular), layout=WXYZ)
    rotation = glass.quat_normalize(glass.quat_mul(spin, target[:4], layout=WXYZ), layout=WXYZ)
    moved = (*rotation, *add(target[4:], scale(time, linear)))
    moved = jit.choose(yields, _dragged(tip, moved, setup.costs[0]), moved)

    # A waiting target would block the ways out too, so a twist that leads away starts a new line.
    waiting = share < 0.5
    new_line = waiting & turned & (ahead < AWAY * norm((ahead, *aside)))
    moved = jit.choose(new_line, stop, moved)

    jogging = targets.modes[0] == JOG
    heading = jit.choose(
        jogging & (new_line | logical_not(going_on & waiting)), heading, tuple(last.heading)
    )
    heading = jit.choose(targets.modes[0] == POSE, (0.0,) * 6, heading)
    return Jog(jit.choose(jogging, moved, last.target), heading)


def _dragged(tip: WxyzXyz, target: WxyzXyz, costs: Vector) -> WxyzXyz:
    """Returns the target, turned towards the tip until it is at most `MOST_AHEAD` ahead."""
    _, turn = pose_error(tip, target, costs)
    share = MOST_AHEAD / (norm(turn) + TINY)
    near = glass.quat_mul(tip[:4], glass.quat_exp(scale(share, turn), layout=WXYZ), layout=WXYZ)
    return jit.choose(share < 1, (*near, *target[4:]), target)
