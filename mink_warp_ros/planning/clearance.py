"""The least distance along a planned motion, and the proof that a gripper's motion is clear."""

from collections.abc import Container, Mapping
from itertools import product

import numpy as np

from ..collision import CollisionScene
from ..collision.snapshot.rules import ALLOWED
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

    Every pair counts that those joints move, except that the gripper's links may meet each other.
    """
    way = np.zeros(len(q1))
    way[list(starts)] = q1[list(starts)] - list(starts.values())
    fingers = [joint.id for joint in arm.tree if joint.qpos in starts and not joint.leader]
    relaxed = None  # It is built only if it could matter.
    travel, half = abs(way) @ _levers(scene.snapshot), 0.5 / _GRIP_INTERVALS
    left = half * np.arange(1, 2 * _GRIP_INTERVALS, 2)  # shares of the way that remain
    while len(left):
        q = q1 - left[:, None] * way
        with scene.as_in(relaxed or scene.snapshot):
            distances = scene.clearance(q, joints=fingers)
            if relaxed and not distances.min() > 2.0 * _TOUCHING:
                return scene.nearest(q[distances.argmin()], joints=fingers)[1:]
        if not (relaxed or distances.min() > half * travel + 2.0 * _TOUCHING):
            relaxed = _letting_links_meet(scene.snapshot, arm, starts)
            continue
        left, half = left[distances <= half * travel + _TOUCHING], half / _SPLIT
        left = (left[:, None] + half * np.arange(1 - _SPLIT, _SPLIT, 2)).ravel()
    return None


def _letting_links_meet(snapshot: Snapshot, arm: JointGroup, entries: Container[int]) -> Snapshot:
    """Returns a snapshot in which links may touch that only these entries of q move apart."""
    planned = {joint for joint in arm.joints + arm.followers if joint.qpos not in entries}
    above = {part.body: arm.tree.above(part.body) for part in snapshot.robot.parts}
    moved = [body for body, joints in above.items() if any(j.qpos in entries for j in joints)]
    draft = snapshot.draft()
    for a, b in product(moved, above):
        if planned and a != b and planned.intersection(above[a]) == planned.intersection(above[b]):
            draft.set_rule(frozenset((a, b)), ALLOWED)
    return snapshot.after(draft).seen_from(snapshot.view[1] if snapshot.view else 0)


def _levers(snapshot: Snapshot) -> np.ndarray:
    """Returns for each entry of q the most metres by which a unit of it changes any distance."""
    model, rows = snapshot.robot.model, snapshot.packed.levers
    by_dof, by_entry = np.zeros(model.nv), np.zeros(model.nq)
    np.maximum.at(by_dof, LEVER.read(rows, "dof"), LEVER.read(rows, "length"))
    for joint in snapshot.robot.joints:
        if joint.is_scalar:  # A planned motion moves no others.
            by_entry[joint.qpos] = by_dof[joint.dof]
    return by_entry
