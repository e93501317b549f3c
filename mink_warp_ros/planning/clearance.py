"""The least distance along a planned motion."""

import numpy as np

from ..collision import CollisionScene
from ..collision.snapshot.schema import LEVER
from ..collision.snapshot.snapshot import Snapshot
from ..trajectory import Trajectory

_TOLERANCE = 3e-4  # metres by which the search may end below the least distance
_SPLIT = 4  # parts of an interval that is in doubt
_AT_ONCE = 2**14  # intervals in one launch


def least_distance(scene: CollisionScene, snapshot: Snapshot, motion: Trajectory) -> float:
    """Returns the least metres between any checked pair in a snapshot, at most 1 mm too small.

    It is found by branch and bound over time. Within an interval, no distance differs from that at
    its middle by more than the lever arms times the joints' travel. An interval is split while it
    could hold a distance below the least seen.
    """

    def distances_at(q: np.ndarray) -> np.ndarray:
        with scene.as_in(snapshot):
            return scene.clearance(q, exact=True)

    least = float(distances_at(motion.knots[:, 0]).min())
    bound = least  # the least lower bound of any interval that is settled
    levers, spans = _levers(snapshot), np.diff(motion.times)
    jerks = abs(np.diff(motion.knots[:, 2], axis=0)) / spans[:, None]
    # The intervals that are left. Each row is a middle, a half width and a piece's index.
    left = np.column_stack([motion.times[:-1] + 0.5 * spans, 0.5 * spans, np.arange(len(spans))])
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


def _levers(snapshot: Snapshot) -> np.ndarray:
    """Returns for each entry of q the most metres by which a unit of it changes any distance."""
    model, rows = snapshot.robot.model, snapshot.packed.levers
    by_dof, by_entry = np.zeros(model.nv), np.zeros(model.nq)
    np.maximum.at(by_dof, LEVER.read(rows, "dof"), LEVER.read(rows, "length"))
    for joint in snapshot.robot.joints:
        if joint.is_scalar:  # A planned motion moves no others.
            by_entry[joint.qpos] = by_dof[joint.dof]
    return by_entry
