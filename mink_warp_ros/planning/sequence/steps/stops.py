"""The steps in which the arm stands still: `Attach`, `Detach`, `Grip` and `Wait`."""

import math

import numpy as np

from ....trajectory import Trajectory
from ....transforms import compose, inverse
from ...assumptions import Assumed, Placed
from ...kernel.blend_timing import TICK
from ...point_to_point import check_goal_range
from ...result import NotPlanned, PlanStatus
from ...stretches import ANYWHERE, Planned, Stretch
from ...timing.limits import INSIDE
from ...timing.ticks import standing
from ..job import Change, Job, Ways
from ..legs import Leg
from ..pieces import Piece, State
from ..segments import Grip, Wait

_PEAKS = np.array([[2.25], [9.0], [54.0]])  # velocity, acceleration and jerk of `_GRIP`
_GRIP = np.array([[0, 0, 0], [1 / 6, 1.5, 9], [5 / 6, 1.5, -9], [1, 0, 0]])  # from 0 to 1 in 1 s


class Stop:
    """One leg at rest."""

    def __init__(self, leg: Leg) -> None:
        self.legs = [leg]

    def ways(self, job: Job, state: State) -> Ways:
        (leg,) = self.legs
        try:
            piece = (
                _timed(job, leg, state) if leg.kind in (Grip, Wait) else _placed(job, leg, state)
            )
        except NotPlanned as failure:
            job.note(failure, leg, state)
            return Change.PART if failure.status is PlanStatus.OUT_OF_RANGE else Change.ANYTHING
        return (yield [piece])


def _placed(job: Job, leg: Leg, state: State) -> Piece:
    """Returns the piece that hands a part to the leg's link, or to the world."""
    name, still = leg.part, standing(state.q)
    assert name
    pose = compose(inverse(job.parts.link_pose(leg.hold, state.q)), job.parts.pose(state, name))
    placed = Placed(name, (leg.hold, pose), job.scenes.placement((), name))
    after = state._replace(parts=(*(each for each in state.parts if each.name != name), placed))
    return Piece([leg], Planned(still.times, still.knots, ()), [0.0], job.base, state, after)


def _timed(job: Job, leg: Leg, state: State) -> Piece:
    """Returns the piece of a `Wait` or a `Grip`, which is proved."""
    entries, q0 = job.space.entries, state.q
    conditions = job.conditions(leg, state, job.base.held)._replace(level=math.inf)
    assumed, after = job.assumed(leg, state, [q0[entries]] * 2), state
    motion = standing(q0, math.ceil(leg.seconds / TICK - 1e-6))
    if leg.kind is Grip:
        motion = _gripping(job, leg, q0, conditions.limits)
        group, q1 = leg.goal[0], motion.knots[-1, 0]
        moved = [joint.qpos for joint in group.joints + group.followers]
        joints = dict(state.joints) | {i: q1.item(i) for i in moved if i not in entries}
        after = state._replace(q=q1, joints=tuple(joints.items()))
        starts = tuple((i, q0.item(i)) for i in moved)
        assumed = (assumed or Assumed())._replace(joints=after.joints, gripping=starts)
    stretch = Stretch(motion.duration, np.array([q0, after.q]), ANYWHERE, assumed)
    own = Trajectory(motion.times, motion.knots[..., entries])
    proof = job.launcher.prove(conditions, own, [stretch.of_entries(entries)])
    if proof.clear is None:
        raise NotPlanned(PlanStatus.NO_WAY_FOUND, "it was not proved clear within the timeout")
    if not proof.clear:
        status = PlanStatus.GOAL_COLLIDES if leg.kind is Grip else PlanStatus.START_COLLIDES
        raise NotPlanned(status, f"{proof.pair} touch")
    whole = Planned(motion.times, motion.knots, (stretch,) if motion.duration else ())
    return Piece([leg], whole, [motion.duration], conditions, state, after)


def _gripping(job: Job, leg: Leg, q0: np.ndarray, arm_limits: np.ndarray) -> Trajectory:
    """Returns three cubics in which a gripper's joints go straight to their goals."""
    group, goal = leg.goal
    start, planned = q0[group.entries], job.space.group.joints
    check_goal_range(group, start, goal)
    limits = INSIDE * np.array([group.rate_limits(k) for k in ("velocity", "acceleration", "jerk")])
    for i, joint in enumerate(group.joints):
        if joint in planned:
            limits[:, i] = arm_limits[:, planned.index(joint)]
    seconds = ((_PEAKS * abs(goal - start) / limits) ** [[1.0], [1 / 2], [1 / 3]]).max()
    third = max(math.ceil(max(seconds, leg.seconds) / TICK / 3.0 - 1e-6), 1)
    knots = (_GRIP / (3 * third * TICK) ** np.arange(3))[..., None] * (goal - start)
    knots[:, 0] += start
    knots[-1, 0] = goal
    return Trajectory(TICK * third * np.arange(4), group.whole_knots(knots, q0))
