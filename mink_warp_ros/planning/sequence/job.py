"""What the steps of one sequence share: the call's conditions, the clock, and the furthest failure.

A *step* plans one or more legs from a `State`, and gives `Piece`s: motions that end at rest.
"""

import enum
import math
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ...trajectory import Trajectory
from ..assumptions import Assumed, Scenes
from ..cartesian import pose_arrays
from ..launcher import Conditions
from ..result import NotPlanned, PlanStatus
from ..stretches import Planned, Stretch, stretches_of
from ..timing.limits import INSIDE
from .legs import Leg
from .parts import Parts
from .pieces import Piece, State
from .tooling import Toolbox

_ON_POSE = 1.5e-4, 1.5e-3  # m and rad within which a tool counts as on the pose that it was sent to


class Change(enum.IntEnum):
    """What an earlier step must change, for a step that has failed to have a chance."""

    PART = 0  # the grasp or the place of one of `Job.suspects`
    POSE = 1  # its pose
    ANYTHING = 2


Ways = Generator[list[Piece], Change, Change]
"""Yields ways, and is told what to change after each. Returns what it needs of earlier steps."""


class Step(Protocol):
    @property
    def legs(self) -> Sequence[Leg]: ...

    def ways(self, job: "Job", state: State) -> Ways: ...


class Job:
    """One call of the planner. Its scene must be frozen.

    Args:
        conditions: Those of the call, whose clock has just started.
        most: (3, n): the joints' limits before any scale.
        timeout: Seconds after which the conditions' own is no longer started anew.

    Attributes:
        failure: The one that got furthest, with its leg.
        suspects: The parts that may have caused the failures since the search last got further.
        was_cut_short: Whether a search for a way was given up early, to try other choices.
    """

    def __init__(
        self, toolbox: Toolbox, conditions: Conditions, most: np.ndarray, timeout: float
    ) -> None:
        self.toolbox, self.launcher, self.space = toolbox, toolbox.launcher, toolbox.launcher.space
        self.base, self.most = conditions, most
        self.failure: tuple[NotPlanned, Leg] | None = None
        self.suspects: set[str] = set()
        self.was_cut_short = False
        self._began, self._reached, self._to_beat = time.monotonic(), 0, (-1, 0.0)
        self._end = self._began + timeout

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.toolbox, self.base)

    @property
    def scenes(self) -> Scenes:
        assert self.base.scenes
        return self.base.scenes

    def reach(self, index: int) -> None:
        """Start the timeout anew, if the search has never got as far as this leg."""
        if index > self._reached:
            self._reached, self.suspects = index, set()
            self.restart_clock()

    def restart_clock(self) -> None:
        base, now = self.base, time.monotonic()
        later, self._began = now - self._began, now
        until, deadline = (min(t + later, self._end) for t in (base.improve_until, base.deadline))
        self.base = base._replace(
            improve_until=until, deadline=deadline, listen=base.listen + later
        )

    def for_many(self, conditions: Conditions, legs: int) -> Conditions:
        """Returns conditions with the time for several legs that are planned as one."""
        deadline = self._began + legs * (conditions.deadline - self._began)
        return conditions._replace(deadline=min(deadline, self._end))

    def is_late(self) -> bool:
        return self.launcher.is_late(self.base.deadline)

    def note(self, failure: NotPlanned, leg: Leg, state: State, progress: float = 0.0) -> None:
        """Keep a failure if none got further. In one leg, that takes a `progress` of 1 more."""
        is_timeout = failure.status is PlanStatus.NO_WAY_FOUND and self.is_late()
        how_far = leg.index, -math.inf if is_timeout else progress
        if how_far >= self._to_beat:
            self._to_beat, self.failure = (leg.index, how_far[1] + 1.0), (failure, leg)
        self.suspects.update(each.name for each in state.parts if repr(each.name) in str(failure))
        self.suspects.update([leg.part] if leg.part else [])

    def conditions(
        self,
        leg: Leg,
        state: State,
        held: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
    ) -> Conditions:
        """Returns the conditions of a leg that begins in a state. The rest replace its own."""
        base = self.base
        if held is None:
            held = base.held if leg.given is None else self.space.limbs.held_for_frames(leg.given)
        limits = base.limits
        if any(leg.scales):
            limits = limits.copy()
            for rows, scale in zip((slice(1), slice(1, 3)), leg.scales):
                limits[rows] = INSIDE * scale * self.most[rows] if scale else limits[rows]
        if offsets is None:
            offsets = (
                pose_arrays.as_rows(self.parts.offsets_in(leg, state)) if leg.part else base.offsets
            )
        upright = state.q if state.upright is None else state.upright
        level = base.level if leg.level is None else leg.level
        return Conditions(state.q, upright, base.up, held, offsets, limits, level, *base[7:])

    def poses_at(self, state: State, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the tools' (frames, 7) poses, and those from which a relative line sets out.

        The second are the poses that the tools were sent to, so that small errors do not add up.
        """
        actual = self.toolbox.tools(state.q[None], offsets)[0]
        if state.aimed is None:
            return actual, actual
        is_on = pose_arrays.lengths(actual[:, 4:] - state.aimed[:, 4:]) <= _ON_POSE[0]
        is_on &= pose_arrays.angles(actual[:, :4], state.aimed[:, :4]) <= _ON_POSE[1]
        return actual, np.where(is_on[:, None], state.aimed, actual)

    def assumed(self, leg: Leg, state: State, ends: Iterable[np.ndarray]) -> Assumed | None:
        """Returns what a leg assumes, if anything.

        `ends` are the points at its start and, if that is known yet, at its end.
        """
        if not (state.parts or state.joints or leg.touching or leg.margin or leg.sets_down):
            return None
        assumed = Assumed(state.parts, leg.touching, (), leg.margin, state.joints)
        if leg.lifts or leg.sets_down:
            rows = (self.space.configuration(x, state.q) for x in ends)
            assumed = self.parts.resting(assumed, leg, rows)
        return assumed if any(assumed) else None

    def seeing(self, assumed: Assumed | None) -> AbstractContextManager[Any]:
        """Opens a block in which the scene is as assumed."""
        scene = self.launcher.scene
        return scene.as_in(self.scenes.snapshot(assumed)) if scene and assumed else nullcontext()

    def whole(self, motion: Trajectory, q: np.ndarray, assumed: Assumed | None = None) -> Planned:
        """Returns a motion of the planned joints with all of q. `assumed` replaces its own."""
        group = self.space.group
        knots, stretches = group.whole_knots(motion.knots, q), []
        for until, ends, reach, own in stretches_of(motion):
            stretches.append(Stretch(until, group.configurations(ends, q), reach, assumed or own))
        return Planned(motion.times, knots, tuple(stretches))
