"""Lets an object that is attached where it rests be lifted, and be put down again.

No motion can be proved clear at a distance of zero. So the obstacle of such an object is raised
until it is `RESTS` above its support. The two then make an ordinary tight pair: it may be as near
as it is at a motion's end, and otherwise keeps the margin. The object's underside goes unchecked
by that height, so it is no more than the least margin of any path. Clients are told the true pose.
"""

import math

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.snapshot.rules import ALLOWED
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.moves.given.margins import LEAST_MARGIN
from mink_warp_ros.model.frames import frame_names

RESTS = LEAST_MARGIN  # metres within which an object rests on something
DEEPEST = 2e-3  # metres by which it may be drawn inside that, and still be freed
_MOST_CONTACTS = 64  # of other pairs, that are looked past


def support_gap(scene: CollisionScene, snapshot: Snapshot, name: str, q: np.ndarray) -> float:
    """Returns the metres from a held object to what stands still, or infinity beyond `RESTS`.

    Only the nearest pair can be asked for, so each other pair that touches is allowed in turn.
    """
    robot, links = snapshot.robot, frame_names(snapshot.robot.model, "body")
    for _ in range(_MOST_CONTACTS):
        with scene.as_in(snapshot.seen_from(0)):
            distance, *pair = scene.nearest(q)
        if not distance < RESTS:
            break
        ends = [each if each in snapshot.items else links.index(each) for each in pair]
        stands = [
            not (snapshot.items[end].hold if isinstance(end, str) else robot.anchor(end))
            for end in ends
        ]
        if name in ends and any(stands):
            return distance
        draft = snapshot.draft()
        draft.set_rule(frozenset(ends), ALLOWED)
        snapshot = snapshot.after(draft)
    return math.inf
