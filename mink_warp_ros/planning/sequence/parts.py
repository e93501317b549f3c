"""Where the tools and the parts of a sequence are, and what a part rests on."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ...collision.snapshot.placement import Hold
from ...model.frames import frame_names
from ...model.kinematics import Pose
from ...transforms import IDENTITY, compose, inverse
from ..assumptions import RAISED, STAND_IN, Assumed, Placed, Resting, Scenes
from ..cartesian import pose_arrays
from ..launcher import Conditions
from ..result import NotPlanned, PlanStatus
from .legs import Leg
from .pieces import State
from .tooling import Toolbox

_RESTS = 5e-4  # metres within which a part rests on something


class Parts:
    """Answers for the parts of one call, whose conditions are `base`. It keeps what it finds."""

    def __init__(self, toolbox: Toolbox, base: Conditions) -> None:
        self._toolbox, self._base = toolbox, base
        self._grasps: dict[tuple, np.ndarray] = {}
        self._absent: dict[str, Placed] = {}
        self._rests: dict[tuple, Assumed] = {}

    @cached_property
    def offsets(self) -> np.ndarray:
        """The tools' (frames, 7) poses in their frames."""
        return np.array([_wxyz_xyz(tuple(row)) for row in self._base.offsets.tolist()])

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
        key = self._scenes.placement(state.parts, leg.part), leg.carrier, state.joints
        if key not in self._grasps:
            tool = self._toolbox.tools(state.q[None], self._base.offsets)[0, leg.carrier].tolist()
            self._grasps[key] = np.array(compose(inverse(tool), self.pose(state, leg.part)))
        return self._grasps[key]

    def absent(self, name: str) -> Placed:
        """Returns the assumption that a part is gone. It is one object, so snapshots are reused."""
        return self._absent.setdefault(name, Placed(name, None))

    def link_pose(self, hold: Hold | None, q: np.ndarray) -> Sequence[float]:
        """Returns the pose in the world of the link of a hold. None is the world itself."""
        if not hold:
            return IDENTITY
        anchor = self._toolbox.bodies(q[None])[0, self._scenes.base.robot.anchor(hold.frame.body)]
        return compose(anchor.tolist(), _wxyz_xyz(hold.offset))

    def pose(self, state: State, name: str) -> Sequence[float]:
        """Returns a part's pose in the world."""
        hold, pose = self._scenes.placement(state.parts, name)
        return compose(self.link_pose(hold, state.q), pose) if hold else pose

    def blames_no_link(self, failure: NotPlanned, state: State) -> bool:
        """Returns whether a failure blames a part, and no link that moves."""
        if not any(each.name in failure.pair for each in state.parts):
            return False
        robot = self._scenes.base.robot
        links = enumerate(frame_names(robot.model, "body"))
        return not any(robot.anchor(body) and name in failure.pair for body, name in links)

    def resting(self, assumed: Assumed, leg: Leg, ends: Iterable[np.ndarray]) -> Assumed:
        """Returns the assumptions with what a leg's parts rest on, at its start and its end.

        `ends` are those configurations, or only the first.
        """
        contacts = [(q, names) for q, names in zip(ends, (leg.lifts, leg.sets_down)) if names]
        key = assumed, *((q.round(4).tobytes(), names) for q, names in contacts)
        if key not in self._rests:
            self._rests[key] = self._resting(assumed, contacts)
        return self._rests[key]

    def check_lift(self, assumed: Assumed | None, leg: Leg, q0: np.ndarray, q1: np.ndarray) -> None:
        """Raises `NotPlanned` if a leg ends with a part pressed into what it rested on at q0.

        The proof cannot tell, since a stand-in may be as near as it is at either end.
        """
        lifted = [name for name in leg.lifts if name not in leg.sets_down]
        if not (assumed and assumed.resting and lifted):
            return
        distance, *pair = self._nearest(assumed._replace(resting=()), q1)
        name, other = pair if pair[0] in lifted else pair[::-1]
        if distance <= 0.0 and name in lifted:
            before, after = (self._nearest(assumed, q)[0] for q in (q0, q1))  # of the stand-in
            if after < min(before, RAISED) - _RESTS:
                message = f"it ends with {name!r} pressed into {other!r}"
                raise NotPlanned(PlanStatus.GOAL_COLLIDES, message, (name, other))

    @property
    def _scenes(self) -> Scenes:
        assert self._base.scenes
        return self._base.scenes

    def _resting(
        self, assumed: Assumed, contacts: Iterable[tuple[np.ndarray, Sequence[str]]]
    ) -> Assumed:
        """Returns the same, given the parts that may rest at each of some configurations.

        Only the nearest pair can be asked for, so each that is found is allowed before the next.
        """
        supports = defaultdict[str, dict[str | int, None]](dict)
        ups = defaultdict[str, np.ndarray](lambda: np.zeros(3))  # in the link that holds each
        for q, names in contacts:
            found = list[tuple[str, str | int]]()
            while (contact := self._support(assumed, names, q)) and contact not in found:
                name, support = contact
                if name not in dict(found):
                    hold = self._scenes.placement(assumed.parts, name)[0]
                    back = pose_arrays.conjugate(np.array(self.link_pose(hold, q)[:4]))
                    ups[name] += pose_arrays.rotated(back, np.array(self._base.up))
                found.append(contact)
                supports[name][support] = None
                resting = (Resting(each, (*supports[each],), _shift(ups[each])) for each in ups)
                assumed = assumed._replace(resting=tuple(resting))
        return assumed

    def _support(
        self, assumed: Assumed, names: Sequence[str], q: np.ndarray
    ) -> tuple[str, str | int] | None:
        """Returns one of some parts, with the obstacle or fixed body that it touches, if any."""
        distance, *pair = self._nearest(assumed, q)
        pair = [each.removeprefix(STAND_IN) for each in pair]
        for name, other in (pair, pair[::-1]):
            if distance < _RESTS and name in names and (support := self._fixed(other)) is not None:
                return name, support
        return None

    def _nearest(self, assumed: Assumed, q: np.ndarray) -> tuple[float, str, str]:
        launcher = self._toolbox.launcher
        assert launcher.scene
        with launcher.scene.as_in(self._scenes.snapshot(assumed)):
            joints = [joint.id for joint in launcher.space.group.joints]
            return launcher.scene.nearest(q, joints=joints)

    def _fixed(self, name: str) -> str | int | None:
        """Returns an obstacle's name, or a link's body if it does not move. Else returns None."""
        base = self._scenes.base
        if name in base.items:
            return name
        links = frame_names(base.robot.model, "body")
        return body if name in links and not base.robot.anchor(body := links.index(name)) else None


def _shift(ups: np.ndarray) -> tuple[float, ...]:
    """Returns a stand-in's shift, given the sum of the upward directions at its part's contacts."""
    return tuple((RAISED * ups / max(math.hypot(*ups), 1.0)).tolist())


@lru_cache(64)
def _wxyz_xyz(rows: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(Pose.from_rows(rows).wxyz_xyz())
