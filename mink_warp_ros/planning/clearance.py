"""The least distance along a planned motion, and the proof that a gripper's motion is clear."""

from collections.abc import Mapping

import numpy as np

from ..collision import CollisionScene
from ..collision.snapshot.schema import LEVER
from ..collision.snapshot.snapshot import Snapshot
from ..model.group import JointGroup
from ..trajectory import Trajectory

_TOLERANCE = 3e-4  # metres by which the search may end below the least distance
_SPLIT = 4  # parts of an interval that is in doubt
_AT_ONCE = 2**14  # intervals in one launch
_GRIP_INTERVALS = 8  # into which a gripper's way is split at first
_TOUCHING = 2e-5  # metres


def least_distance(
    scene: CollisionScene, snapshot: Snapshot, motion: Trajectory, between: tuple[float, float]
) -> float:
    """Returns the least metres between any checked pair in a snapshot, at most 1 mm too small.

    It is found by branch and bound over time. Within an interval, no distance differs from that at
    its middle by more than the lever arms times the joints' travel. An interval is split while it
    could hold a distance below the least seen.
    """

    def distances_at(q: np.ndarray) -> np.ndarray:
        with scene.as_in(snapshot):
            return scene.clearance(q, exact=True)

    times = motion.times.clip(*between)
    least = float(distances_at(motion.at(times)[0]).min())
    bound = least  # the least lower bound of any interval that is settled
    levers, spans = _levers(snapshot), np.diff(times)
    jerks = abs(np.diff(motion.knots[:, 2], axis=0)) / np.diff(motion.times)[:, None]
    # The intervals that are left. Each row is a middle, a half width and a piece's index.
    left = np.column_stack([times[:-1] + 0.5 * spans, 0.5 * spans, np.arange(len(spans))])
    while len(left):
        taken, left = left[:_AT_ONCE], left[_AT_ONCE:]
        middle, half, piece = taken.T
        q, velocity, acceleration = motion.at(middle)
        terms = abs(velocity), abs(acceleration) / 2.0, jerks[piece.astype(int)] / 6.0
        travel = sum(half**power * (term @ levers) for power, term in enumerate(terms, 1))
        distances = distances_at(q)
        least = min(least, float(distances.min()))
        lowest = distances - travel
        in_doubt = lowest < least - _TOLERANCE
        bound = lowest[~in_doubt].min(initial=bound)
        parts = taken[in_doubt].repeat(_SPLIT, axis=0)
        parts[:, 1] /= _SPLIT
        parts[:, 0] += parts[:, 1] * np.resize(np.arange(1 - _SPLIT, _SPLIT, 2), len(parts))
        left = np.concatenate([left, parts])
    return max(float(bound), 0.0)  # The planner has proved that nothing touches.


def first_contact(
    scene: CollisionScene, arm: JointGroup, q1: np.ndarray, starts: Mapping[int, float]
) -> tuple[str, str] | None:
    """Returns a pair that touches while some entries of q go straight from `starts` to q1, if any.

    A pair counts if both those joints and the arm's others move it, so fingers may meet each other.
    Either condition alone gives a lower bound on the distances of those pairs.
    """
    way = np.zeros(len(q1))
    way[list(starts)] = q1[list(starts)] - list(starts.values())
    fingers = [joint.id for joint in arm.tree if joint.qpos in starts and not joint.leader]
    others = [joint.id for joint in arm.joints if joint.qpos not in starts] or fingers
    travel, half = abs(way) @ _levers(scene.snapshot), 0.5 / _GRIP_INTERVALS
    left = half * np.arange(1, 2 * _GRIP_INTERVALS, 2)  # shares of the way that remain
    while len(left):
        q = q1 - left[:, None] * way
        distances = scene.clearance(q, joints=fingers)
        if distances.min() <= half * travel + _TOUCHING:
            distances = np.maximum(distances, scene.clearance(q, joints=others))
        if not distances.min() > 2.0 * _TOUCHING:
            pairs = [scene.nearest(q[distances.argmin()], joints=j) for j in (others, fingers)]
            return max(pairs, key=lambda pair: pair[0])[1:]
        left, half = left[distances <= half * travel + _TOUCHING], half / _SPLIT
        left = (left[:, None] + half * np.arange(1 - _SPLIT, _SPLIT, 2)).ravel()
    return None


def _levers(snapshot: Snapshot) -> np.ndarray:
    """Returns for each entry of q the most metres by which a unit of it changes any distance."""
    model, rows = snapshot.robot.model, snapshot.packed.levers
    by_dof, by_entry = np.zeros(model.nv), np.zeros(model.nq)
    np.maximum.at(by_dof, LEVER.read(rows, "dof"), LEVER.read(rows, "length"))
    for joint in snapshot.robot.joints:
        if joint.is_scalar:  # A planned motion moves no others.
            by_entry[joint.qpos] = by_dof[joint.dof]
    return by_entry
