"""One seeded run in which an obstacle appears on the rest of a move's path."""

from typing import NamedTuple

import numpy as np

from evaluation.oracles.collisions import Judge
from evaluation.rigs.cycle_rig import ARM, HOME
from evaluation.rigs.move_rig import to_joints, tool
from mink_warp_ros.control.moves.goal import Outcome

STOPPED = 0.05  # rad/s of the fastest joint
NEAR_GOAL = 0.05  # rad within which the arm may be that slow
PLANNING_TIME = 0.015  # s by which each plan is held back


class Run(NamedTuple):
    arrived: bool
    least_distance: float
    stopped: bool
    peak: float  # the largest share of a velocity or acceleration limit
    slowest: float


def run_with_a_sudden_obstacle(rig, seed):
    """The arm goes on from where it is. A draw is used if its ball is beyond the arm's stop."""
    rng = np.random.default_rng(seed)
    for name in list(rig.scene.obstacles):
        rig.scene.remove(name)
    rig.workers.delay = PLANNING_TIME
    while not (draw := _draw(rig, rng)):
        pass
    goal, after, centre, radius = draw
    rig.arm = type(rig.arm)(rig.arm.command, rig.arm.time)
    move = rig.start(to_joints(goal))
    rig.run(after + 2 * PLANNING_TIME)
    rig.scene.add_sphere("ball", centre, radius)
    cycle = len(rig.arm.commands)
    arrived = rig.finish(move) == Outcome.SUCCEEDED
    rig.run(0.06)
    under_way = abs(rig.arm.commands[cycle + 1 :] - goal).max(axis=1) > NEAR_GOAL
    slowest = rig.speeds()[cycle:][under_way].min()
    return Run(arrived, rig.least_distance(cycle), slowest < STOPPED, max(rig.peaks()), slowest)


def _draw(rig, rng):
    goal = HOME + rng.uniform(-1, 1, 7) * [2.2, 0.6, 0.8, 0.6, 1.0, 0.6, 1.5]
    is_far = abs(goal[0] - rig.arm.command[0]) >= 1.5
    if not (plan := is_far and rig.preview(to_joints(goal)).trajectory):
        return None
    after, there = np.multiply([rng.uniform(0.1, 0.45), rng.uniform(0.5, 0.85)], plan.duration)
    centre, radius = tool(plan.at(there)[0][0])[4:], rng.uniform(0.03, 0.08)

    # The stopping distance: 50 ms to react, then braking at the acceleration limit.
    q, velocity, _ = (row[0] for row in plan.at(after + 0.05))
    stop = after + 0.05 + 0.5 * abs(velocity / rig.acceleration).max()
    passed = plan.at(np.r_[np.linspace(after, stop, 15), plan.duration])[0]
    judge = Judge(
        ARM, {"ball": ("sphere", np.r_[1, 0, 0, 0, centre], (radius + rig.scene.margin,))}
    )
    return (goal, after, centre, radius) if judge.least(passed) > 0 else None
