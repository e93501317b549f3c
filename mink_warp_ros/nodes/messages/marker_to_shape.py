"""The obstacle that a marker stands for. It is never smaller than what rviz draws."""

import itertools
import math
from functools import partial

import numpy as np
from visualization_msgs.msg import Marker

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.from_parameters import add_shape
from mink_warp_ros.control.scene.obstacle_updates import Update
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.nodes.messages.geometry import pose_fields, stamped_frame
from mink_warp_ros.transforms import IDENTITY, WxyzXyz

_PRIMITIVES = (Marker.CUBE, Marker.SPHERE, Marker.CYLINDER)
_LISTS = (Marker.TRIANGLE_LIST, Marker.CUBE_LIST, Marker.SPHERE_LIST, Marker.POINTS)
_TYPES = [
    *("CUBE", "SPHERE", "CYLINDER", "MESH_RESOURCE"),
    *("TRIANGLE_LIST", "CUBE_LIST", "SPHERE_LIST", "POINTS"),
]

# A unit cube: its corners, and their indices for each side and each triangle.
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_SIDES = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
_FACES = np.concatenate((_SIDES[:, [0, 1, 2]], _SIDES[:, [0, 2, 3]]))


def update_from_marker(marker: Marker) -> Update:
    """Returns what the marker asks of the scene. Its numbers are checked when that is applied."""
    key = marker.ns, marker.id
    if marker.action in (Marker.DELETE, Marker.DELETEALL):
        return Update(key, deletes_all=marker.action == Marker.DELETEALL)
    if marker.type in _LISTS and not marker.points:  # A camera's pipeline sees nothing.
        return Update(key, is_quick=False)
    frame = stamped_frame(marker.header, marker.frame_locked)
    is_quick = marker.type in _PRIMITIVES
    return Update(key, partial(_add, marker), frame, pose_fields(marker.pose), is_quick)


def _add(marker: Marker, scene: CollisionScene, name: str, pose: WxyzXyz) -> None:
    """Adds the marker's shape at `pose`, in the model's coordinates. Call it in `scene.edit()`."""
    if marker.action not in (Marker.ADD, Marker.MODIFY):
        raise InvalidArgument("its action must be ADD, DELETE or DELETEALL")
    if marker.type not in (getattr(Marker, kind) for kind in _TYPES):
        raise InvalidArgument(f"its type must be one of {choices(_TYPES)}")
    x, y, z = size = marker.scale.x, marker.scale.y, marker.scale.z
    used = size[:2] if marker.type == Marker.POINTS else size
    if not all(0 < length < math.inf for length in used):
        raise InvalidArgument(f"its scale must be above 0 in {choices('xyz'[: len(used)])}")
    points = np.array([(p.x, p.y, p.z) for p in marker.points]).reshape(-1, 3)

    if marker.type == Marker.CUBE:
        add_shape(scene, name, "box", pose, size)
    elif marker.type == Marker.SPHERE:
        add_shape(scene, name, "sphere", pose, [max(size) / 2])
    elif marker.type == Marker.CYLINDER:
        add_shape(scene, name, "cylinder", pose, [max(x, y) / 2, z])
    elif marker.type == Marker.MESH_RESOURCE:
        if not marker.mesh_resource.startswith(("package://", "file://")):
            raise InvalidArgument(
                f"its mesh must be package:// or file://, not {marker.mesh_resource!r:.100}"
            )
        scene.add_mesh(name, pose, marker.mesh_resource, size)
    elif marker.type == Marker.TRIANGLE_LIST:
        if len(points) % 3:
            raise InvalidArgument(f"its {len(points)} points are not three for each triangle")
        scene.add_mesh(name, pose, (points, np.arange(len(points)).reshape(-1, 3)), size)
    elif marker.type == Marker.CUBE_LIST:
        corners = points[:, None] + _CORNERS * size
        faces = len(_CORNERS) * np.arange(len(points))[:, None, None] + _FACES
        scene.add_mesh(name, pose, (corners.reshape(-1, 3), faces.reshape(-1, 3)))
    else:
        scene.add_points(name, points, max(used) / 2)
        if pose != IDENTITY:
            scene.move(name, pose)
