"""Turns the shapes of an object into one obstacle of the collision scene, and an obstacle back.

A lone box, sphere, cylinder, plane or mesh is that obstacle, and equal spheres are a cloud. A cone,
or several shapes, become one mesh that encloses them: its round faces stand out by at most 0.5% of
their radius. So an object has one name, one pose and one attachment wherever the node meets it.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np

from mink_warp_ros.collision.arguments import MAX_LENGTH
from mink_warp_ros.collision.geometry import Geometry
from mink_warp_ros.collision.obstacles import Obstacles
from mink_warp_ros.collision.snapshot.items import Item
from mink_warp_ros.control.move_group.scene.records import Mesh, Shape
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, checked, compose, rotate, transform_points

SIZES = {"box": 3, "sphere": 1, "cylinder": 2, "cone": 2, "mesh": 0, "plane": 4}
MOST_SHAPES = 1000  # of one object
_SAME = 1e-6  # Lengths in metres, and quaternions, that differ by less count as equal.
_SIDES = 64  # of a cylinder or a cone
_SPHERE_POINTS = 800
_HALF_PLANE = 8.0  # Metres. A plane among other shapes is a square, twice as wide as this.
_APART = 4e-6  # Metres by which solids differ in their growth, so that no two share an edge.
_FLIP = (0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0)

_described = WeakKeyDictionary[Geometry, tuple[Shape, ...]]()


def unit_pose(pose: Sequence[float]) -> WxyzXyz:
    """Returns a pose with a unit quaternion. As in MoveIt, one of four zeros is no rotation."""
    return checked(pose if any(pose[:4]) else (*IDENTITY[:4], *pose[4:]))


def checked_shapes(shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """Returns valid shapes in the order of a message's fields, or raises `MinkWarpError`."""
    if not 0 < len(shapes) <= MOST_SHAPES:
        raise InvalidArgument(f"it must have 1 to {MOST_SHAPES} shapes, not {len(shapes)}")
    return tuple(sorted(map(_checked, shapes), key=lambda s: (s.kind == "plane", s.kind == "mesh")))


def is_same_pose(a: Sequence[float], b: Sequence[float]) -> bool:
    turn = min(math.dist(a[:4], b[:4]), math.dist(a[:4], [-x for x in b[:4]]))
    return max(turn, math.dist(a[4:], b[4:])) < _SAME


def are_same(first: Sequence[Shape], second: Sequence[Shape]) -> bool:
    """Returns whether two lists of shapes are equal, but for the rounding of a round trip."""
    return first is second or (len(first) == len(second) and all(map(_is_same, first, second)))


def add(
    scene: Obstacles, name: str, pose: WxyzXyz, shapes: Sequence[Shape], robot: Sequence[float]
) -> WxyzXyz:
    """Adds an object at `pose`. Returns the obstacle's pose in the object's frame.

    A lone plane is solid on the side that the point `robot` is not on.
    """
    kind, size, offset, mesh = shapes[0]
    if len(shapes) > 1 and all(shape[:2] == ("sphere", size) for shape in shapes):
        scene.add_points(name, [shape.pose[4:] for shape in shapes], size[0])
        scene.move(name, pose)
        return IDENTITY
    if len(shapes) > 1 or kind == "cone":
        scene.add_mesh(name, pose, _merged(shapes))
        return IDENTITY
    if kind == "plane":
        offset = compose(offset, _plane_frame(size))
        placed = compose(pose, offset)
        if np.dot(rotate(placed, (0.0, 0.0, 1.0)), np.subtract(robot, placed[4:])) < 0.0:
            offset = compose(offset, _FLIP)
    placed = compose(pose, offset)
    if mesh:
        scene.add_mesh(name, placed, (mesh.vertices, mesh.faces))
    elif kind == "box":
        scene.add_box(name, placed, [length / 2 for length in size])
    elif kind == "sphere":
        scene.add_sphere(name, placed, size[0])
    elif kind == "cylinder":
        scene.add_cylinder(name, placed, size[1], size[0] / 2)
    else:
        scene.add_plane(name, placed)
    return offset


def of_obstacle(item: Item) -> tuple[Shape, ...]:
    """Returns the shapes of an obstacle that no MoveIt client made. A large cloud has none."""
    kind, size, geometry = item.shape, item.size, item.geometry
    if kind == "box":
        return (Shape(kind, tuple(2 * half for half in size)),)
    if kind == "sphere":
        return (Shape(kind, size),)
    if kind == "plane":
        return (Shape(kind, (0.0, 0.0, 1.0, 0.0)),)
    if kind in ("cylinder", "capsule"):
        radius, half = size
        caps = _balls(radius, [(0.0, 0.0, -half), (0.0, 0.0, half)]) if kind == "capsule" else ()
        return (Shape("cylinder", (2 * half, radius)), *caps)
    if not geometry or (kind == "points" and len(geometry.vertices) > MOST_SHAPES):
        return ()
    if geometry not in _described:
        _described[geometry] = (
            (Shape(kind, mesh=Mesh(geometry.vertices, geometry.faces)),)
            if kind == "mesh"
            else _balls(size[0], geometry.vertices.tolist())
        )
    return _described[geometry]


def _balls(radius: float, centres: Sequence[Sequence[float]]) -> tuple[Shape, ...]:
    return tuple(Shape("sphere", (radius,), (*IDENTITY[:4], *centre)) for centre in centres)


def _checked(shape: Shape) -> Shape:
    kind, mesh = shape.kind, shape.mesh
    if kind not in SIZES:
        raise InvalidArgument(f"it has a {kind}; the shapes are {choices(SIZES)}")
    size, count = shape.size[: SIZES[kind]], SIZES[kind]
    if kind == "plane":
        if len(size) < count or not (all(map(math.isfinite, size)) and math.hypot(*size[:3]) > 0):
            raise InvalidArgument(f"its plane needs a finite normal that is not zero, not {size}")
    elif len(size) < count or not all(0.0 <= length <= MAX_LENGTH for length in size):
        raise InvalidArgument(
            f"its {kind} needs {count} dimensions from 0 to {MAX_LENGTH:g} m, not {list(size)}"
        )
    if kind == "mesh":
        if not (mesh and mesh.faces.size and mesh.vertices.size):
            raise InvalidArgument("its mesh has no triangles")
        if not 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices):
            raise InvalidArgument("its mesh has a triangle with a vertex that is not listed")
        if not np.isfinite(mesh.vertices).all():
            raise InvalidArgument("its mesh has a vertex that is NaN or infinite")
    return Shape(kind, size, unit_pose(shape.pose), mesh)


def _is_same(a: Shape, b: Shape) -> bool:
    if a.kind != b.kind or math.dist(a.size, b.size) >= _SAME or not is_same_pose(a.pose, b.pose):
        return False
    if not (a.mesh and b.mesh) or a.mesh is b.mesh:
        return True
    return (
        np.array_equal(a.mesh.faces, b.mesh.faces)
        and a.mesh.vertices.shape == b.mesh.vertices.shape
        and bool(abs(a.mesh.vertices - b.mesh.vertices).max() < _SAME)
    )


def _plane_frame(coefficients: Sequence[float]) -> WxyzXyz:
    """Returns a frame on the plane, nearest to the origin, whose z axis is normal to it."""
    length = math.copysign(math.hypot(*coefficients[:3]), coefficients[2])
    a, b, c, d = (x / length for x in coefficients)
    return checked((1.0 + c, -b, a, 0.0, -d * a, -d * b, -d * c))


def _merged(shapes: Sequence[Shape]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the vertices and faces of all shapes, in the object's frame."""
    vertices, faces, count = [], [], 0
    for index, shape in enumerate(shapes):
        points, triangles = _triangles(shape, _APART * (index % 16))
        vertices.append(transform_points(shape.pose, points))
        faces.append(triangles + count)
        count += len(points)
    return np.concatenate(vertices), np.concatenate(faces)


def _triangles(shape: Shape, growth: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns a mesh around a shape. It is wound outwards, or it could be taken for a cavity."""
    if mesh := shape.mesh:
        points, faces = mesh.vertices.astype(float), mesh.faces.astype(np.int64)
        volume = np.linalg.det((points - points.mean(axis=0))[faces]).sum()
        return points, faces if volume >= 0.0 else faces[:, ::-1]
    if shape.kind == "plane":
        square = _HALF_PLANE * np.array([(-1.0, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
        return transform_points(_plane_frame(shape.size), square), np.array([(0, 1, 2), (0, 2, 3)])
    if shape.kind == "box":
        halves = [length / 2 for length in shape.size]
    elif shape.kind == "sphere":
        halves = [shape.size[0]] * 3
    else:
        halves = [shape.size[1], shape.size[1], shape.size[0] / 2]
    points, faces = _unit_solid(shape.kind)
    return points * (np.maximum(halves, _APART) + growth), faces


@cache
def _unit_solid(kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns a convex mesh around a solid that reaches from -1 to 1 along each axis."""
    from scipy.spatial import ConvexHull  # slow to import

    if kind == "box":
        points = np.array(list(product((-1.0, 1.0), repeat=3)))
    elif kind == "sphere":  # A Fibonacci lattice.
        steps = np.arange(_SPHERE_POINTS) + 0.5
        z, angles = 1.0 - 2.0 * steps / _SPHERE_POINTS, steps * math.pi * (3.0 - math.sqrt(5.0))
        radii = np.sqrt(1.0 - z * z)
        points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), z])
        points /= -ConvexHull(points).equations[:, 3].max()
    else:
        angles, radius = np.arange(_SIDES) * math.tau / _SIDES, 1.0 / math.cos(math.pi / _SIDES)
        base = np.column_stack([radius * np.cos(angles), radius * np.sin(angles), -np.ones(_SIDES)])
        points = np.vstack([base, [(0.0, 0.0, 1.0)] if kind == "cone" else base * (1, 1, -1)])
    faces = ConvexHull(points).simplices.astype(np.int64)
    is_inward = np.linalg.det(points[faces]) < 0.0
    faces[is_inward] = faces[is_inward, ::-1]
    return points, faces
