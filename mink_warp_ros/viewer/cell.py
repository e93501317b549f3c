"""`Cell`: the viewer's edits of a scene, with obstacles sized as in a parameter file."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..collision import CollisionScene
from ..collision.from_parameters import add_shape
from ..collision.obstacles import Obstacle, named_item
from ..model import units
from ..model.frames import frame_names
from ..model.joints import Joints

NEW_SIZES = {"box": (0.2, 0.2, 0.2), "sphere": (0.1,), "cylinder": (0.06, 0.3)}
"""The shapes that can be added, with their first sizes in metres."""

_AROUND = 12  # places on each ring, at which a new obstacle is tried
_RINGS = 0.3, 0.5, 0.8  # metres from the tool
_ROOM = 0.2  # metres that a new obstacle's centre should have from the robot


def full_size(obstacle: Obstacle) -> tuple[float, ...]:
    """Returns the lengths that `OBSTACLE_SIZES` names. A plane, a mesh and a cloud have none."""
    factors = {"box": (2, 2, 2), "sphere": (1,), "cylinder": (1, 2), "capsule": (1, 2)}
    return tuple(k * x for k, x in zip(factors.get(obstacle.shape, ()), obstacle.size))


class Cell:
    """Adds, moves and resizes obstacles. A value that the node would refuse is refused here."""

    def __init__(self, scene: CollisionScene) -> None:
        self.scene = scene
        tree = Joints(scene.model)
        self._reach = units.reach(tree, (tree.named(name).body for name in scene.protected_joints))

    def add(self, shape: str, tool: np.ndarray, bodies: np.ndarray) -> str:
        """Adds an obstacle beside a tool's position, clear of `bodies` if it can. Returns its name.

        Args:
            bodies: (n, 3) points on the robot, at its start and its goal.
        """
        obstacles = self.scene.obstacles
        taken = {*obstacles, *frame_names(self.scene.model, "body")}
        name = next(n for i in itertools.count(1) if (n := f"{shape}{i}") not in taken)
        turns = np.linspace(0, 2 * np.pi, _AROUND, endpoint=False)
        ring = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
        places = np.concatenate([tool + radius * ring for radius in _RINGS])
        others = np.vstack([bodies, *(each.pose[4:] for each in obstacles.values())])
        room = np.linalg.norm(places[:, None] - others, axis=-1).min(axis=1)
        place = places[room.clip(max=_ROOM + 0.08).argmax()].round(2)
        add_shape(self.scene, name, shape, place, NEW_SIZES[shape])
        return name

    def move(self, name: str, pose: Sequence[float]) -> None:
        """Moves an obstacle. One that differs between the worlds of a batch moves in the first."""
        units.check_place(repr(name), pose[4:], self._reach)
        is_alike = named_item(self.scene.snapshot.contents, name).width == 1
        self.scene.move(name, pose, None if is_alike else 0)

    def resize(self, name: str, size: Sequence[float]) -> None:
        """Gives a primitive other lengths, as `full_size` returns them."""
        obstacle = named_item(self.scene.snapshot.contents, name).obstacle
        if obstacle.link:
            units.check_tool(repr(name), size)
        add_shape(self.scene, name, obstacle.shape, obstacle.pose, size)
