"""True distances between primitives and triangle meshes, by coal. It knows nothing of the scene."""

from typing import Any, NamedTuple

import coal
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation


class Shape(NamedTuple):
    """A coal geometry at a pose. `solid` holds the triangles of a mesh that has an inside."""

    geometry: Any
    rotation: np.ndarray = np.eye(3)
    position: np.ndarray = np.zeros(3)
    solid: np.ndarray | None = None
    inner: np.ndarray = np.zeros(3)  # one of its points

    def at(self, rotation: np.ndarray, position: np.ndarray) -> "Shape":
        """Carried by a frame at that pose."""
        return self._replace(
            rotation=rotation @ self.rotation, position=rotation @ self.position + position
        )

    def posed(self, pose: Any) -> "Shape":
        """The same, from wxyz_xyz."""
        return self.at(Rotation.from_quat(np.roll(pose[:4], -1)).as_matrix(), np.array(pose[4:]))

    def on(self, data: mujoco.MjData, body: int) -> "Shape":
        """Carried by a body."""
        return self.at(data.xmat[body].reshape(3, 3), data.xpos[body])

    def holds(self, point: np.ndarray) -> bool:
        """Whether its triangles wind around a point, by the sum of their solid angles."""
        if self.solid is None:
            return False
        point, box = (point - self.position) @ self.rotation, self.geometry.aabb_local
        if (point < box.min_).any() or (point > box.max_).any():
            return False
        rays = self.solid - point
        a, b, c = (rays / np.linalg.norm(rays, axis=2, keepdims=True)).transpose(1, 0, 2)
        sines, cosines = (a * np.cross(b, c)).sum(1), 1 + (a * b + b * c + c * a).sum(1)
        return bool(abs(np.arctan2(sines, cosines).sum()) > np.pi)


def mesh(vertices: np.ndarray, faces: np.ndarray, is_solid: bool = True) -> Shape:
    """A mesh in one piece."""
    vertices, model = np.array(vertices, float), coal.BVHModelOBBRSS()
    model.beginModel(len(faces), len(vertices))
    model.addVertices(vertices)
    model.addTriangles(np.array(faces, np.int64))
    model.endModel()
    model.computeLocalAABB()
    return Shape(model, solid=vertices[faces] if is_solid else None, inner=vertices[faces[0][0]])


def primitive(kind: str, size: Any) -> Shape:
    """From MuJoCo's name and sizes, which are also the scene's."""
    a, b, c = (*map(float, size), 0.0, 0.0, 0.0)[:3]
    makers = {
        "sphere": lambda: coal.Sphere(a),
        "capsule": lambda: coal.Capsule(a, 2 * b),
        "cylinder": lambda: coal.Cylinder(a, 2 * b),
        "ellipsoid": lambda: coal.Ellipsoid(a, b, c),
        "box": lambda: coal.Box(2 * a, 2 * b, 2 * c),
    }
    if kind == "plane":
        return Shape(coal.Box(20.0, 20.0, 4.0), position=np.array([0.0, 0.0, -2.0]))
    return Shape(makers[kind]())


def of_geom(model: mujoco.MjModel, geom: int) -> Shape:
    """In the frame of its body."""
    if (i := model.geom_dataid[geom]) >= 0:
        vertices = model.mesh_vert[model.mesh_vertadr[i] :][: model.mesh_vertnum[i]]
        shape = mesh(vertices, model.mesh_face[model.mesh_faceadr[i] :][: model.mesh_facenum[i]])
    else:
        kind = mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
        shape = primitive(kind, model.geom_size[geom])
    return shape.posed([*model.geom_quat[geom], *model.geom_pos[geom]])


def distance(a: Shape, b: Shape) -> float:
    """The distance, or 0 if they touch or one lies inside the other."""
    first, second = (coal.Transform3s(shape.rotation, shape.position) for shape in (a, b))
    request = coal.DistanceRequest()
    request.gjk_tolerance, request.enable_signed_distance = 1e-9, False
    apart = coal.distance(a.geometry, first, b.geometry, second, request, coal.DistanceResult())
    return 0.0 if apart <= 1e-9 or _are_nested(a, b) else float(apart)


def are_within(a: Shape, b: Shape, reach: float) -> bool:
    """False only if they are further apart than `reach`. It is quicker than `distance`."""
    first, second = (coal.Transform3s(shape.rotation, shape.position) for shape in (a, b))
    request = coal.CollisionRequest()
    request.security_margin, request.enable_contact = reach + 1e-4, False
    near = coal.collide(a.geometry, first, b.geometry, second, request, coal.CollisionResult())
    return bool(near) or _are_nested(a, b)


def _are_nested(a: Shape, b: Shape) -> bool:
    return any(x.holds(y.rotation @ y.inner + y.position) for x, y in ((a, b), (b, a)))
