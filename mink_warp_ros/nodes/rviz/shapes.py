"""Shapes as rviz markers. Poses are `(qw, qx, qy, qz, x, y, z)`."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from geometry_msgs.msg import Vector3
from numpy.typing import ArrayLike
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from mink_warp_ros.collision.robot.link_shapes import Capsule
from mink_warp_ros.drawing import between, sticks, write_stl
from mink_warp_ros.model.metadata import Visual, visuals
from mink_warp_ros.nodes.messages.geometry import pose_to_msg, write_pose
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose

_TYPES = {
    "box": Marker.CUBE,
    "sphere": Marker.SPHERE,
    "cylinder": Marker.CYLINDER,
    "mesh": Marker.MESH_RESOURCE,
}
_COLOURED_FORMATS = (".dae", ".glb", ".gltf")
OBSTACLE = np.array([0.85, 0.45, 0.2, 0.6])
HELD = np.array([0.2, 0.7, 0.5, 0.9])
BLOCKING = np.array([1.0, 0.1, 0.1, 0.7])
_MESH_RADIUS = 0.2
_FITTED = np.array([0.2, 0.8, 0.9, 0.3])


class BodyMarker(NamedTuple):
    """A marker that is fixed to a body, at `pose` in the body's frame."""

    body: int
    pose: WxyzXyz
    marker: Marker


class Figure:
    """Markers that are fixed to a robot's bodies, and are placed all at once."""

    def __init__(self, parts: Sequence[BodyMarker]) -> None:
        self.parts = parts
        self._bodies = np.array([part.body for part in parts], int)
        self._poses = np.reshape([part.pose for part in parts], (-1, 7))
        self._markers: dict[int, list[Marker]] = {}

    def place(self, bodies: Sequence[WxyzXyz], slot: int) -> list[Marker]:
        """Returns the markers on these bodies. The next call for that `slot` writes over them."""
        if slot not in self._markers:
            self._markers[slot] = [placed(part.marker, IDENTITY) for part in self.parts]
        poses = compose(list(np.array(bodies)[self._bodies].T), list(self._poses.T))
        for shape, pose in zip(self._markers[slot], np.transpose(poses).tolist()):
            write_pose(shape.pose, pose)
        return self._markers[slot]


def colour(rgba: ArrayLike) -> ColorRGBA:
    r, g, b, a = np.asarray(rgba, dtype=float).tolist()
    return ColorRGBA(r=r, g=g, b=b, a=a)


def marker(kind: int, scale: ArrayLike, rgba: ArrayLike) -> Marker:
    x, y, z = np.broadcast_to(np.asarray(scale, dtype=float), 3).tolist()
    return Marker(type=kind, scale=Vector3(x=x, y=y, z=z), color=colour(rgba))


def radius(shape: Marker) -> float:
    """Returns about how far a marker reaches from its pose. A mesh's size is not known."""
    if shape.type == Marker.MESH_RESOURCE:
        return _MESH_RADIUS
    return 0.5 * math.hypot(shape.scale.x, shape.scale.y, shape.scale.z)


def ghostly(originals: Iterable[BodyMarker], rgba: ArrayLike) -> list[BodyMarker]:
    """Returns copies in one colour. They are slimmer, or a joint that only turns would flicker."""
    copies = [part._replace(marker=copy.copy(part.marker)) for part in originals]
    for _, _, shape in copies:
        shape.color, shape.mesh_use_embedded_materials = colour(rgba), False
        share, size = 0.99 if shape.type == Marker.MESH_RESOURCE else 0.92, shape.scale
        shape.scale = Vector3(x=share * size.x, y=share * size.y, z=share * size.z)
    return copies


def placed(shape: Marker, pose: WxyzXyz) -> Marker:
    """Returns a shallow copy of the marker at `pose`. Building a new message is far slower."""
    moved = copy.copy(shape)
    moved.pose = pose_to_msg(pose)
    return moved


def parts(shapes: Iterable[Visual]) -> list[BodyMarker]:
    """Returns the markers that draw these shapes."""
    result = []
    for shape in (piece for whole in shapes for piece in _without_capsules(whole)):
        if shape.rgba[3] > 0 and shape.size.all():
            drawn = marker(_TYPES[shape.shape], shape.size, shape.rgba)
            drawn.mesh_resource = shape.uri
            drawn.mesh_use_embedded_materials = shape.uri.lower().endswith(_COLOURED_FORMATS)
            if drawn.mesh_use_embedded_materials and shape.rgba[3] == 1:
                drawn.color = ColorRGBA()  # Any colour but all zeros tints the file's own.
            result.append(BodyMarker(shape.body, tuple(shape.pose.tolist()), drawn))
    return result


def _without_capsules(shape: Visual) -> Iterator[Visual]:
    """Yields the shape or, since rviz has no capsule, a capsule's cylinder and two spheres."""
    if shape.shape != "capsule":
        yield shape
        return
    diameter, _, length = shape.size
    yield replace(shape, shape="cylinder")
    for z in sorted({-length / 2, length / 2}):
        cap = np.array(compose(shape.pose.tolist(), (1.0, 0, 0, 0, 0, 0, z)))
        yield replace(shape, shape="sphere", pose=cap, size=np.full(3, diameter))


def robot_shapes(model: mujoco.MjModel, folder: Path) -> list[Visual]:
    """Returns the model's shapes, with sticks for the links that have none.

    A mesh that has no file gets one in `folder`, since rviz rebuilds a triangle list on every
    message but loads a file once.
    """
    shapes = list(visuals(model))
    for index, shape in enumerate(shapes):
        if shape.triangles is not None:
            write_stl(shape.triangles, path := folder / f"{index}.stl")
            shapes[index] = replace(shape, uri=path.as_uri())
    return [*shapes, *sticks(model, shapes)]


def fitted_shape(capsule: Capsule, rgba: np.ndarray = _FITTED) -> Visual:
    """Returns the shape of one of the capsules that enclose the robot in a `CollisionScene`."""
    start, end = np.array(capsule.start), np.array(capsule.end)
    return between(capsule.body, "capsule", start, end, capsule.radius, rgba)
