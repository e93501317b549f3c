"""Where the tools and the parts of a sequence are, and what a part rests on."""

import math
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
from ..result import NotPlanned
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
        anchor = self._toolbox.bodies(q)[self._scenes.base.robot.anchor(hold.frame.body)]
        return compose(anchor.tolist(), _wxyz_xyz(hold.offset))

    def pose(self, state: State, name: str) -> Sequence[float]:
        """Returns a part's pose in the world."""
        hold, pose = self._scenes.placement(state.parts, name)
        return compose(self.link_pose(hold, state.q), pose) if hold else pose

    def blames_no_link(self, failure: NotPlanned, state: State) -> bool:
        """Returns whether a failure names a part, and no link that moves."""
        if not any(repr(each.name) in str(failure) for each in state.parts):
            return False
        robot = self._scenes.base.robot
        links = enumerate(frame_names(robot.model, "body"))
        return not any(robot.anchor(body) and repr(name) in str(failure) for body, name in links)

    def resting(self, assumed: Assumed, leg: Leg, ends: Iterable[np.ndarray]) -> Assumed:
        """Returns the assumptions with what a leg's parts rest on, at its start and its end.

        `ends` are those configurations, or only the first.
        """
        contacts: dict[str, list[np.ndarray]] = {}
        for q, names in zip(ends, (leg.lifts, leg.sets_down)):
            for name in names:
                contacts.setdefault(name, []).append(q)
        for name, rows in contacts.items():
            key = assumed, name, np.round(rows, 4).tobytes()
            if key not in self._rests:
                self._rests[key] = self._resting(assumed, name, rows)
            assumed = self._rests[key]
        return assumed

    @property
    def _scenes(self) -> Scenes:
        assert self._base.scenes
        return self._base.scenes

    def _resting(self, assumed: Assumed, name: str, contacts: list[np.ndarray]) -> Assumed:
        """Returns the same for one part. Its stand-in is raised at each of the contacts."""
        hold, others = self._scenes.placement(assumed.parts, name)[0], assumed.resting
        supports, ups = dict[str | int, None](), np.zeros(3)
        for q in contacts:
            found = set[str | int]()
            while (support := self._support(assumed, name, q)) not in {None, *found}:
                assert support is not None
                if not found:
                    back = pose_arrays.conjugate(np.array(self.link_pose(hold, q)[:4]))
                    ups += pose_arrays.rotated(back, np.array(self._base.up))
                found.add(support)
                supports[support] = None
                shift = tuple((RAISED * ups / max(math.hypot(*ups), 1.0)).tolist())
                assumed = assumed._replace(resting=(*others, Resting(name, (*supports,), shift)))
        return assumed

    def _support(self, assumed: Assumed, name: str, q: np.ndarray) -> str | int | None:
        """Returns the obstacle or the fixed body that a part or its stand-in touches, if any."""
        launcher, base = self._toolbox.launcher, self._scenes.base
        assert launcher.scene
        with launcher.scene.as_in(self._scenes.snapshot(assumed)):
            joints = [joint.id for joint in launcher.space.group.joints]
            distance, *pair = launcher.scene.nearest(q, joints=joints)
        pair = [each.removeprefix(STAND_IN) for each in pair]
        if distance >= _RESTS or name not in pair:
            return None
        if (other := pair[pair[0] == name]) in base.items:
            return other
        body = frame_names(base.robot.model, "body").index(other)
        return None if base.robot.anchor(body) else body


@lru_cache(64)
def _wxyz_xyz(rows: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(Pose.from_rows(rows).wxyz_xyz())
