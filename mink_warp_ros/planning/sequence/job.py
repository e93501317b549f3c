"""What the steps of one sequence share: the call's conditions, the clock, and the furthest failure.

A *step* plans one or more legs from a `State`, and gives `Piece`s: motions that end at rest.
"""

import enum
import math
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...collision.snapshot.placement import Hold
from ...model.frames import frame_names
from ...model.kinematics import Pose
from ...transforms import IDENTITY, compose, inverse
from ..assumptions import RAISED, STAND_IN, Assumed, Placed, Resting, Scenes
from ..cartesian import pose_arrays
from ..cartesian.curves import Curves
from ..launcher import Conditions
from ..result import NotPlanned, PlanStatus
from ..stretches import Planned, Stretch, stretches_of
from ..timing.limits import INSIDE
from .legs import Leg
from .tooling import Toolbox

_RESTS = 5e-4  # metres within which a part rests on something
_ON_POSE = 1.5e-4, 1.5e-3  # m and rad within which a tool counts as on the pose that it was sent to


class State(NamedTuple):
    """The robot and its parts between two legs."""

    q: np.ndarray
    upright: np.ndarray | None  # from where a tilt is measured, if not from here
    rates: np.ndarray | None = None  # (2, n) velocities and accelerations, unless it is at rest
    parts: tuple[Placed, ...] = ()  # these two as in `Assumed`
    joints: tuple[tuple[int, float], ...] = ()
    aimed: np.ndarray | None = None  # the (frames, 7) poses to which the tools were last sent


class Piece(NamedTuple):
    """The motion of one or more legs, from time 0, with a column for each entry of q."""

    legs: Sequence[Leg]
    motion: Planned
    ends: Sequence[float]  # the time at which each leg ends
    conditions: Conditions
    before: State
    after: State
    remark: str = ""
    choice: int = 0  # the index in the leg's goal of the pose that it took
    curves: Curves | None = None  # of lines and arcs, one for each leg
    travel: np.ndarray | None = None  # metres along those, at each knot
    room: tuple[float, float] = (0.0, 0.0)  # metres of its two ends that a blend may replace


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
        self._grasps: dict[tuple, np.ndarray] = {}
        self._absent: dict[str, Placed] = {}
        self._rests: dict[tuple, Assumed] = {}

    @cached_property
    def offsets(self) -> np.ndarray:
        """The tools' (frames, 7) poses in their frames."""
        return np.array([_wxyz_xyz(tuple(row)) for row in self.base.offsets.tolist()])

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

    def blames_no_link(self, failure: NotPlanned, state: State) -> bool:
        """Returns whether a failure names a part, and no link that moves."""
        if not any(repr(each.name) in str(failure) for each in state.parts):
            return False
        robot = self.scenes.base.robot
        links = enumerate(frame_names(robot.model, "body"))
        return not any(robot.anchor(body) and repr(name) in str(failure) for body, name in links)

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
            offsets = pose_arrays.as_rows(self.offsets_in(leg, state)) if leg.part else base.offsets
        upright = state.q if state.upright is None else state.upright
        level = base.level if leg.level is None else leg.level
        return Conditions(state.q, upright, base.up, held, offsets, limits, level, *base[7:])

    def offsets_in(self, leg: Leg, state: State) -> np.ndarray:
        """Returns the (frames, 7) offsets at which a leg's poses apply: the tools' or a part's."""
        if not leg.part:
            return self.offsets
        offsets = self.offsets.copy()
        offsets[leg.carrier] = pose_arrays.composed(offsets[leg.carrier], self.grasp(leg, state))
        return offsets

    def grasp(self, leg: Leg, state: State) -> np.ndarray:
        """Returns the pose of a leg's part in the tool that carries it."""
        assert leg.part
        key = self.scenes.placement(state.parts, leg.part), leg.carrier, state.joints
        if key not in self._grasps:
            tool = self.toolbox.tools(state.q[None], self.base.offsets)[0, leg.carrier].tolist()
            self._grasps[key] = np.array(compose(inverse(tool), self.part_pose(state, leg.part)))
        return self._grasps[key]

    def absent(self, name: str) -> Placed:
        """Returns the assumption that a part is gone. It is one object, so snapshots are reused."""
        return self._absent.setdefault(name, Placed(name, None))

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

    def link_pose(self, hold: Hold | None, q: np.ndarray) -> Sequence[float]:
        """Returns the pose in the world of the link of a hold. None is the world itself."""
        if not hold:
            return IDENTITY
        anchor = self.toolbox.bodies(q)[self.scenes.base.robot.anchor(hold.frame.body)]
        return compose(anchor.tolist(), _wxyz_xyz(hold.offset))

    def part_pose(self, state: State, name: str) -> Sequence[float]:
        """Returns a part's pose in the world."""
        hold, pose = self.scenes.placement(state.parts, name)
        return compose(self.link_pose(hold, state.q), pose) if hold else pose

    def assumed(self, leg: Leg, state: State, ends: Iterable[np.ndarray]) -> Assumed | None:
        """Returns what a leg assumes, if anything.

        `ends` are the points at its start and, if that is known yet, at its end.
        """
        if not (state.parts or state.joints or leg.touching or leg.margin or leg.sets_down):
            return None
        assumed = Assumed(state.parts, leg.touching, (), leg.margin, state.joints)
        contacts = dict[str, list[np.ndarray]]()
        for x, names in zip(ends, (leg.lifts, leg.sets_down)):
            for name in names:
                contacts.setdefault(name, []).append(self.space.configuration(x, state.q))
        for name, rows in contacts.items():
            key = assumed, name, np.round(rows, 4).tobytes()
            if key not in self._rests:
                self._rests[key] = self._resting(assumed, name, rows)
            assumed = self._rests[key]
        return assumed if any(assumed) else None

    def seeing(self, assumed: Assumed | None) -> AbstractContextManager[Any]:
        """Opens a block in which the scene is as assumed."""
        scene = self.launcher.scene
        return scene.as_in(self.scenes.snapshot(assumed)) if scene and assumed else nullcontext()

    def whole(self, motion: Any, q: np.ndarray, assumed: Assumed | None = None) -> Planned:
        """Returns a motion of the planned joints with all of q. `assumed` replaces its own."""
        group = self.space.group
        knots, stretches = group.whole_knots(motion.knots, q), []
        for until, ends, reach, own in stretches_of(motion):
            stretches.append(Stretch(until, group.configurations(ends, q), reach, assumed or own))
        return Planned(motion.times, knots, tuple(stretches))

    def _resting(self, assumed: Assumed, name: str, contacts: list[np.ndarray]) -> Assumed:
        """Returns the assumptions with a held part resting on what it touches at each q."""
        scene, hold = self.launcher.scene, self.scenes.placement(assumed.parts, name)[0]
        assert scene
        joints = [joint.id for joint in self.space.group.joints]
        others, supports, ups = assumed.resting, tuple[str | int, ...](), np.zeros(3)
        for q in contacts:
            while True:
                with self.seeing(assumed):
                    distance, *pair = scene.nearest(q, joints=joints)
                support = self._support(name, pair) if distance < _RESTS else None
                if support is None or support in supports:
                    break
                supports += (support,)
                back = pose_arrays.conjugate(np.array(self.link_pose(hold, q)[:4]))
                ups += pose_arrays.rotated(back, np.array(self.base.up))
                shift = tuple((RAISED * ups / max(math.hypot(*ups), 1.0)).tolist())
                assumed = assumed._replace(resting=(*others, Resting(name, supports, shift)))
        return assumed

    def _support(self, name: str, pair: list[str]) -> str | int | None:
        """Returns the other of a pair with the part, as rules name it, if it is no moving link."""
        if name not in pair or (other := pair[pair[0] == name]).startswith(STAND_IN):
            return None
        base = self.scenes.base
        if other in base.items:
            return other
        body = frame_names(base.robot.model, "body").index(other)
        return None if base.robot.anchor(body) else body


@lru_cache(64)
def _wxyz_xyz(rows: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(Pose.from_rows(rows).wxyz_xyz())
