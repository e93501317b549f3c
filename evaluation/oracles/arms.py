"""Judges several arms against each other: MuJoCo places their geoms, and coal measures them."""

from collections.abc import Sequence
from itertools import combinations

import coal
import mujoco
import numpy as np

WATCHED = 0.05  # metres below which a distance is measured


def _shape(model: mujoco.MjModel, geom: int) -> coal.CollisionGeometry:
    kind, size = mujoco.mjtGeom(model.geom_type[geom]).name, model.geom_size[geom]
    if kind == "mjGEOM_MESH":
        mesh, shape = model.geom_dataid[geom], coal.BVHModelOBBRSS()
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        shape.beginModel(len(faces), len(vertices))
        shape.addVertices(vertices.astype(float))
        shape.addTriangles(faces.astype(np.int64))
        shape.endModel()
        return shape
    return {
        "mjGEOM_BOX": lambda: coal.Box(*(2 * size)),
        "mjGEOM_SPHERE": lambda: coal.Sphere(size[0]),
        "mjGEOM_CAPSULE": lambda: coal.Capsule(size[0], 2 * size[1]),
        "mjGEOM_CYLINDER": lambda: coal.Cylinder(size[0], 2 * size[1]),
    }[kind]()


class Arm:
    """One model's collision geoms at a base pose, and the boxes that it holds."""

    def __init__(self, model: mujoco.MjModel, base: Sequence[float]) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        self._geoms = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
        self.shapes = [_shape(model, geom) for geom in self._geoms]
        self.radii = model.geom_rbound[self._geoms]
        self._turn, self._origin = np.empty(9), np.array(base[4:], float)
        mujoco.mju_quat2Mat(self._turn, np.array(base[:4], float))
        self._boxes: list[tuple[int, np.ndarray]] = []

    def hold(self, link: str, centre: Sequence[float], halves: Sequence[float]) -> None:
        """Adds a box with the axes of a link, and its centre in that."""
        self._boxes.append((self._model.body(link).id, np.array(centre, float)))
        self.shapes.append(coal.Box(*(2.0 * np.array(halves))))
        self.radii = np.append(self.radii, np.linalg.norm(halves))

    def place(self, q: Sequence[float]) -> np.ndarray:
        """Returns the (shapes, 3, 4) poses in the world."""
        data, geoms = self._data, self._geoms
        data.qpos[:] = q
        mujoco.mj_kinematics(self._model, data)
        poses = np.dstack([data.geom_xmat[geoms].reshape(-1, 3, 3), data.geom_xpos[geoms]])
        for body, centre in self._boxes:
            turn = data.xmat[body].reshape(3, 3)
            poses = np.vstack([poses, [np.column_stack([turn, data.xpos[body] + turn @ centre])]])
        poses = self._turn.reshape(3, 3) @ poses
        poses[..., 3] += self._origin
        return poses


def least_distance(arms: Sequence[Arm], rows: Sequence, watched: float = WATCHED) -> float:
    """The least distance of any two arms over (times, arms, nq) configurations, up to `watched`.

    A pair is measured again only once its shapes have moved far enough to be the nearest.
    """
    request, least, before = coal.DistanceRequest(), watched, None
    pairs = list(combinations(range(len(arms)), 2))
    bounds = {(a, b): np.zeros((len(arms[a].shapes), len(arms[b].shapes))) for a, b in pairs}
    for row in rows:
        poses = [arm.place(q) for arm, q in zip(arms, row)]
        moved = []
        for arm, now, then in zip(arms, poses, before or poses):
            turned = np.linalg.norm((now - then)[..., :3], axis=(1, 2))
            moved.append(np.linalg.norm((now - then)[..., 3], axis=1) + turned * arm.radii)
        before = poses
        for (a, b), bound in bounds.items():
            apart = np.linalg.norm(poses[a][:, None, :, 3] - poses[b][..., 3], axis=2)
            bound -= moved[a][:, None] + moved[b]
            np.maximum(bound, apart - arms[a].radii[:, None] - arms[b].radii, out=bound)
            for i, j in zip(*np.nonzero(bound < least)):
                ends = [(arms[k].shapes[n], poses[k][n]) for k, n in ((a, i), (b, j))]
                placed = [(shape, coal.Transform3s(x[:, :3], x[:, 3])) for shape, x in ends]
                bound[i, j] = coal.distance(*placed[0], *placed[1], request, coal.DistanceResult())
                least = min(least, bound[i, j])
    return float(least)
