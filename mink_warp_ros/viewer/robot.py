"""The robot and its ghost, as nodes of a viser scene.

A node's name is a path, so nodes are numbered, and never named after a link.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import viser

from .meshes import Mesh

Rgba = tuple[float, ...]
RED: Rgba = (0.95, 0.08, 0.08, 0.9)


def place(node: viser.SceneNodeHandle, pose: Sequence[float]) -> None:
    """Gives a node a wxyz_xyz pose. viser sends only what changes."""
    node.wxyz, node.position = np.array(pose[:4]), np.array(pose[4:])


def rgb(rgba: Rgba) -> tuple[int, int, int]:
    red, green, blue = (round(255 * min(max(x, 0.0), 1.0)) for x in rgba[:3])
    return red, green, blue


def paint(node: viser.MeshHandle, rgba: Rgba) -> None:
    node.color, node.opacity = rgb(rgba), rgba[3] if rgba[3] < 1 else None


class Figure:
    """One copy of the robot.

    Args:
        meshes: For each body, a mesh for each colour.
    """

    def __init__(
        self,
        scene: viser.SceneApi,
        path: str,
        meshes: Mapping[int, Mapping[Rgba, Mesh]],
        shadows: bool,
    ) -> None:
        self.root = scene.add_frame(path, show_axes=False)
        self.bodies = {body: scene.add_frame(f"{path}/{body}", show_axes=False) for body in meshes}
        self._parts = []
        for body, coloured in meshes.items():
            for number, (rgba, mesh) in enumerate(coloured.items()):
                name = f"{path}/{body}/{number}"
                node = scene.add_mesh_simple(name, *mesh, cast_shadow=shadows, receive_shadow=False)
                self._parts.append((body, rgba, node))

    def show(self, poses: np.ndarray, red: Collection[int], tint: Rgba | None = None) -> None:
        """Poses the bodies. Those in `red` are red, and the others have `tint` or their colours."""
        for body, frame in self.bodies.items():
            place(frame, poses[body])
        for body, own, node in self._parts:
            paint(node, RED if body in red else tint or own)
