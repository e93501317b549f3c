"""The margins with which another planner's path runs.

Such a planner may keep no margin at all. So each pair that the path brings too near gets the widest
margin that it is proved to keep: a half of the scene's, a quarter, and so on. Every other pair
keeps the whole margin, and so does an obstacle that appears later.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mink_warp_ros.collision.snapshot.items import Item
from mink_warp_ros.collision.snapshot.rules import Pair
from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.control.moves.whole import FIT_TOLERANCE
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.scene.seen_names import is_seen
from mink_warp_ros.model.frames import frame_names
from mink_warp_ros.planning.assumptions import Assumed
from mink_warp_ros.planning.overlay import Overlay
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.result import NotPlanned, PlanStatus
from mink_warp_ros.planning.stretches import Planned, Proof

LEAST_MARGIN = 3e-4  # m. A path that comes nearer than this, away from its ends, never runs.
# The share of the margin that is always kept from things whose place is only roughly known. Another
# arm may rest a quarter of it off its plan, and a camera takes what is within a half for the robot.
UNSURE_SHARE = 0.75

_SAME_POSE = 1e-4  # m, or of a quaternion


class Blocked(NotPlanned):
    """A path that was planned before is no longer clear."""


def under(motion: Planned, overlay: Overlay) -> Planned:
    """Returns the motion, to be proved with those edits of the scene."""
    if not overlay:
        return motion
    stretches = (
        each._replace(assumed=(each.assumed or Assumed())._replace(overlay=overlay))
        for each in motion.stretches
    )
    return Planned(motion.times, motion.knots, tuple(stretches))


class Narrowing:
    """The search for the margins of one path, in the scene that this thread sees.

    Args:
        overlay: The edits that hold for the path.
        known: The obstacles that its planner knew, if that was ours. No other is passed closely.

    Attributes:
        margins: Those of the pairs that are narrowed so far, in metres.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        planner: MotionPlanner,
        overlay: Overlay,
        known: Mapping[str, Item] | None,
    ) -> None:
        self._robot_model, self._planner = robot_model, planner
        self._overlay, self._known = overlay, known
        self._scene = planner.scene_under(Assumed(overlay=overlay)).contents
        self._links = frame_names(robot_model.model, "body")
        self._deadline = time.monotonic() + LONGEST_WAIT
        self.margins: dict[Pair, float] = {}

    def narrowed(self, motion: Planned, starts: Sequence[np.ndarray]) -> Planned:
        """Returns the motion with margins that it keeps, if the other joints are as in any start.

        Raises:
            NotPlanned: It has none.
        """
        for q in starts:
            since = 0.0
            while not (proof := self._prove(motion, q, since)).clear or since:
                if not proof.clear:
                    self._narrow(proof)
                since = 0.0 if proof.clear else proof.until  # The last proof is of the whole.
        # Room is left for the fit to a driver, after which the path is proved again.
        fitted = {pair: max(x - FIT_TOLERANCE, x / 3) for pair, x in self.margins.items()}
        return under(motion, replace(self._overlay, margins=fitted))

    def _prove(self, motion: Planned, q: np.ndarray, since: float) -> Proof:
        trial = under(motion, replace(self._overlay, margins=self.margins.copy()))
        left = max(self._deadline - time.monotonic(), 1e-6)
        proof = self._planner.prove(trial, q, between=(since, np.inf), timeout=left)
        if proof.clear is None:
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, "its path was not proved clear in time")
        return proof

    def _narrow(self, fault: Proof) -> None:
        """Halves the margin of the pair at fault, or raises if that has its least."""
        items = self._scene.items
        pair = frozenset(name if name in items else self._links.index(name) for name in fault.pair)
        margin, (least, why) = self.margins.get(pair, self._scene.margin), self._least(pair)
        if margin <= least:
            near = " is too near ".join(f"'{name}'" for name in fault.pair)
            cause = f"its path is not clear of obstacles: {near} after {fault.until:.2f} s{why}"
            raise Blocked(PlanStatus.NO_WAY_FOUND, cause)
        self.margins[pair] = max(margin / 2, least)

    def _least(self, pair: Pair) -> tuple[float, str]:
        """Returns the least margin of a pair, and a clause on why, if that is more than usual."""
        margin, names = self._scene.margin, [end for end in pair if isinstance(end, str)]
        if pair in self._scene.pair_margins:
            return margin, ", for the margin that this pair was given"
        if any(self._is_new(name) for name in names if not is_seen(name)):
            return margin, ", and the scene has changed there since it was planned"
        if any(map(is_seen, names)) or any(map(self._is_of_other_group, pair)):
            least = UNSURE_SHARE * margin
            return least, f", where it must keep {1e3 * least:.2g} mm"
        return LEAST_MARGIN, ""

    def _is_new(self, name: str) -> bool:
        if self._known is None:
            return False
        old, item = self._known.get(name), self._scene.items[name]
        is_alike = old and (old.shape, old.size, old.hold) == (item.shape, item.size, item.hold)
        if not (old and is_alike) or (not item.size and old.geometry is not item.geometry):
            return True
        return not np.allclose(old.pose, item.pose, 0.0, _SAME_POSE)

    def _is_of_other_group(self, end: str | int) -> bool:
        robot_model = self._robot_model
        hold = self._scene.items[end].hold if isinstance(end, str) else None
        body = end if isinstance(end, int) else hold.frame.body if hold else 0
        return any(joint.name in robot_model.foreign for joint in robot_model.tree.moving([body]))
