"""Puts seen points into the scene as obstacles, without those that a known obstacle explains."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from mink_warp_ros.control.scene.placement import Place, Placement
from mink_warp_ros.control.scene.reach import Reach
from mink_warp_ros.control.scene.sightings import without
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, inverse, transform_points


class Seen(NamedTuple):
    """(n, 3) points in the frame of `places`.

    Attributes:
        radius: That of the ball around each, in metres.
        padding: The metres from a known obstacle within which a point is taken to be of it.
    """

    name: str
    points: np.ndarray
    places: Sequence[Place]
    radius: float
    padding: float


class SeenObstacles:
    """Edits the scene only where the result differs. Call it on the scene editor's worker."""

    def __init__(self, placement: Placement, reach: Reach) -> None:
        self._placement, self._reach = placement, reach
        self._scene = placement.editor.scene
        self._shown: dict[str, tuple[Seen, np.ndarray]] = {}  # Each with its mask of hidden points.
        self.shown_in = self._scene.snapshot

    def show(self, everything: Sequence[Seen]) -> bool:
        """Brings the obstacles up to date, as one edit. Returns whether any has changed."""
        snapshot, changed = self._scene.snapshot, {}
        for seen in everything:
            old, was_hidden = self._shown.get(seen.name, (None, np.zeros(0, bool)))
            is_same = old is not None and old.points is seen.points and old.radius == seen.radius
            is_same &= seen.name in snapshot.items
            if not (is_same and snapshot is self.shown_in):
                hidden = self._hidden(seen)
                if not (is_same and np.array_equal(hidden, was_hidden)):
                    changed[seen.name] = seen, hidden
        with self._placement.edit():
            for seen, hidden in changed.values():
                self._put(seen, without(seen.points, hidden))
        self._shown |= changed
        self.shown_in = self._scene.snapshot
        return bool(changed)

    def _hidden(self, seen: Seen) -> np.ndarray:
        """Returns the points at which each robot that can reach them knows of an obstacle."""
        scene, points = self._scene, seen.points
        is_known, is_needed = np.zeros((2, len(points)), bool)
        has_planes = bool((scene.model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE).any())
        if has_planes or any(item.shape != "points" for item in scene.snapshot.items.each()):
            for robot, place in enumerate(seen.places):
                with scene.frozen(world=robot):
                    own = scene.on_obstacles(transform_points(place.pose, points), seen.padding)
                is_known |= own
                if len(seen.places) > 1:
                    is_needed |= ~own & self._reach.contains(robot, inverse(place.pose), points)
        return np.asarray(is_known & ~is_needed)

    def _put(self, seen: Seen, points: np.ndarray) -> None:
        scene, places = self._scene, seen.places
        if len({place.pose for place in places}) == 1:  # So its points are in the model's axes.
            points = transform_points(places[0].pose, points)
            places = [place._replace(pose=IDENTITY) for place in places]

        def add(pose: WxyzXyz) -> None:
            scene.add_points(seen.name, points, seen.radius)
            scene.move(seen.name, pose)

        self._placement.put(seen.name, places, IDENTITY, add)
