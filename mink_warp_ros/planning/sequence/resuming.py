"""What is left of a sequence at some time of its motion, with the choices that it made."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...trajectory import Trajectory
from ..kernel.blend_timing import TICK
from ..point_to_point import START_TOLERANCE
from ..result import NotPlanned, PlanStatus
from ..stretches import Planned
from ..timing.ticks import cut, ticks_of
from .job import Change, Job, Step, Ways
from .legs import Leg
from .pieces import Piece, State
from .search import steps_of
from .segments import ToJoints, ToPose
from .timeline import Timeline


class Rest(NamedTuple):
    """The steps that are left, their start, and the choices of the legs that are done."""

    steps: list[Step]
    start: State
    done: list[int]


def rest_of(
    timeline: Timeline, time: float, q0: np.ndarray | None, rates: np.ndarray | None
) -> Rest:
    """Returns what is left. Without q0, it starts in the motion's own state."""
    index, entries = timeline.slot_at(time), timeline.toolbox.launcher.space.entries
    slot, tick = timeline.slots[index], int(min(time, timeline.motion.duration) / TICK + 1e-6)
    piece, own = slot.piece, cut(timeline.motion, tick, tick).knots[0]
    legs = [leg for each in timeline.slots[index:] for leg in _resolved(timeline, each.piece)]
    if piece.legs[0].is_free:
        if q0 is None and rates is None and own[1:, entries].any():
            rates = own[1:, entries]
        q0, upright = own[0] if q0 is None else q0, piece.conditions.upright
        start = State(q0, upright, rates, piece.before.parts)
        return Rest(steps_of(legs), start, timeline.choices[: legs[0].index])
    is_near = q0 is None or abs(q0 - own[0])[entries].max() <= START_TOLERANCE
    if tick == slot.begins and not own[1:].any() and is_near:  # The piece has not begun.
        for i, leg in enumerate(piece.legs):
            if piece.curves and leg.is_relative:
                legs[i] = replace(leg, goal=piece.curves.ends[i : i + 1], is_relative=False)
        start = piece.before._replace(q=own[0] if q0 is None else q0, joints=())
        return Rest(steps_of(legs), start, timeline.choices[: legs[0].index])
    kept = _kept(timeline, index, tick)
    later = steps_of(legs[len(piece.legs) :], kept.room[1])
    start = State(own[0] if q0 is None else q0, None, None, piece.before.parts)
    return Rest([_Kept(kept), *later], start, timeline.choices[: legs[0].index])


def _resolved(timeline: Timeline, piece: Piece) -> list[Leg]:
    """Returns a piece's legs, each with only the goal that it took."""
    leg, space = piece.legs[0], timeline.toolbox.launcher.space
    if leg.kind is ToPose:
        taken = slice(piece.choice, piece.choice + 1)
        return [replace(leg, goal=leg.goal[taken], choices=leg.choices[taken])]
    if leg.kind is ToJoints:  # The joints of its limbs end where they were to end.
        ends = zip(space.group.names, piece.after.q[space.entries].tolist(), piece.conditions.held)
        return [replace(leg, goal={name: x for name, x, is_held in ends if not is_held})]
    return list(piece.legs)


def _kept(timeline: Timeline, index: int, tick: int) -> Piece:
    """Returns the whole motion from a tick on, until a piece has ended at rest."""
    piece, shift, first, last, _ = timeline.slots[index]
    head = cut(timeline.motion, tick, max(shift + last, tick))
    tail = cut(piece.motion, ticks_of(head.times[-1]) - shift, ticks_of(piece.motion.duration))
    later, now = TICK * (shift - tick), TICK * tick
    times = np.concatenate([head.times - now, tail.times[1:] + later])
    motion = Trajectory(times, np.concatenate([head.knots, tail.knots[1:]]))
    end, begins = motion.duration, timeline.times[piece.legs[0].index - 1] if index else 0.0
    stretches = [
        x.ending(x.until - now) for x in timeline.motion.stretches if now < x.until <= begins
    ]
    stretches += [
        x.ending(x.until + later) for x in piece.motion.stretches[:-1] if x.until > -later
    ]
    stretches += [x.ending(end) for x in piece.motion.stretches[-1:]]
    travel, room = piece.travel, piece.room
    if travel is not None:  # A new blend must leave after the old one has joined.
        travel = np.interp(times - later, piece.motion.times, travel)
        joined = np.interp(TICK * first + later, times, travel)
        room = 0.0, min(room[1], float(travel[-1] - joined))
    return piece._replace(
        motion=Planned(times, motion.knots, tuple(stretches)),
        ends=[end if t >= piece.motion.duration else max(t + later, 0.0) for t in piece.ends],
        travel=travel,
        room=room,
        remark="",
    )


class _Kept:
    """The step of a piece that stays as it is, if it is still clear."""

    def __init__(self, piece: Piece) -> None:
        self.legs, self._piece = piece.legs, piece

    def ways(self, job: Job, state: State) -> Ways:
        piece, entries = self._piece, job.space.entries
        motion, others = piece.motion, np.ones(job.space.nq, bool)
        others[entries] = False
        own = Trajectory(motion.times, motion.knots[..., entries])
        if (apart := abs(state.q[entries] - own.knots[0, 0]).max()) > START_TOLERANCE:
            return self._fail(
                job, state, 0.0, f"a joint is {apart:.3g} rad or m away from its path"
            )
        if not piece.legs[0].is_stop:  # The fingers are where they were measured.
            knots = motion.knots.copy()
            knots[:, 0, others] = state.q[others]
            stretches = [
                each._replace(assumed=each.assumed and each.assumed._replace(joints=()))
                for each in motion.stretches
            ]
            motion = Planned(motion.times, knots, tuple(stretches))
            piece = piece._replace(after=piece.after._replace(q=knots[-1, 0], joints=()))
        conditions = job.base._replace(q0=motion.knots[0, 0], level=math.inf)
        stretches = [each.of_entries(entries) for each in motion.stretches]
        if stretches and not (proof := job.launcher.prove(conditions, own, stretches)).clear:
            cause = job.launcher.cause_at(conditions, own.at(proof.until)[0][0], proof)
            return self._fail(job, state, proof.until, cause)
        conditions = piece.conditions._replace(q0=conditions.q0)
        return (yield [piece._replace(motion=motion, conditions=conditions)])

    def _fail(self, job: Job, state: State, time: float, cause: str) -> Change:
        ends = self._piece.ends
        leg = self.legs[min(int(np.searchsorted(ends, time, "right")), len(ends) - 1)]
        job.note(NotPlanned(PlanStatus.CANNOT_FOLLOW, f"it cannot go on: {cause}"), leg, state)
        return Change.ANYTHING
