"""Random cells with an arm on the verge of touching something, judged by coal on the triangles."""

from typing import NamedTuple

import mujoco
import numpy as np
import trimesh

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import ROBOTS, load, random_q
from evaluation.oracles.triangles import Shape

KINDS = {  # what stands in the cell, and what the arm holds
    "its own links": (None, None),
    "cylinders": ("cylinder", None),
    "concave meshes": ("mesh", None),
    "open surfaces": ("surface", None),
    "clouds": ("points", None),
    "a held mesh, among meshes": ("mesh", "mesh"),
    "a held cylinder, among boxes": ("box", "cylinder"),
    "a held cloud, among cylinders": ("cylinder", "points"),
    "a held box, among clouds": ("points", "box"),
}
JUDGED_WITHIN = 0.02  # metres; a larger distance counts as this


class Piece(NamedTuple):
    """A shape for the judge, or a cloud of them, on a body."""

    body: int
    shapes: list[Shape]
    centres: np.ndarray  # of spheres around the shapes, in the body's frame
    radii: np.ndarray

    @staticmethod
    def of(body: int, shapes: list[Shape]) -> "Piece":
        for shape in shapes:
            shape.geometry.computeLocalAABB()
        centres = [x.rotation @ x.geometry.aabb_center + x.position for x in shapes]
        radii = [x.geometry.aabb_radius for x in shapes]
        return Piece(body, shapes, np.array(centres), np.array(radii))


class Verdicts(NamedTuple):
    """For each case."""

    truth: np.ndarray  # coal's distance; 0 where anything touches
    is_free: np.ndarray
    clearance: np.ndarray


def concave_mesh(rng: np.random.Generator, size: float) -> trimesh.Trimesh:
    """A ring, a tube or a lumpy ball, about `size` in radius."""
    match rng.integers(3):
        case 0:
            return trimesh.creation.torus(size, rng.uniform(0.02, 0.4) * size, 24, 10)
        case 1:
            return trimesh.creation.annulus(rng.uniform(0.5, 0.98) * size, size, 2 * size)
    ball = trimesh.creation.icosphere(2, size)
    ball.vertices *= rng.uniform(0.5, 1.2, (len(ball.vertices), 1))
    return ball


def add(
    scene: mw.CollisionScene,
    name: str,
    kind: str,
    pose: list,
    size: float,
    rng: np.random.Generator,
) -> list[Shape]:
    """Add a random obstacle of a kind. Returns it as the judge sees it."""
    if kind in ("mesh", "surface"):
        mesh = concave_mesh(rng, size)
        faces = mesh.faces if kind == "mesh" else mesh.faces[mesh.triangles_center[:, 0] > 0]
        scene.add_mesh(name, pose, (mesh.vertices, faces))
        return [triangles.mesh(mesh.vertices, faces, kind == "mesh").posed(pose)]
    if kind == "points":
        points, radius = rng.normal(0, 0.4 * size, (60, 3)), rng.uniform(0.001, 0.02)
        scene.add_points(name, points, radius)
        scene.move(name, pose)
        ball = triangles.primitive("sphere", [radius])
        return [ball.at(np.eye(3), point).posed(pose) for point in points]
    sizes = size * np.exp(rng.uniform(-3, 0, 3 if kind == "box" else 2))
    getattr(scene, f"add_{kind}")(name, pose, *([sizes] if kind == "box" else sizes))
    return [triangles.primitive(kind, sizes).posed(pose)]


class Cell:
    """One arm. Its links count against each other only in the kind "its own links"."""

    def __init__(self, robot: str) -> None:
        self.model = model = load(robot)
        self.scene, self.data = mw.CollisionScene(model), mujoco.MjData(model)
        self.tip, self._own_pairs = ROBOTS[robot][1], self.scene.geom_pairs
        self.links = {
            geom: Piece.of(model.geom_bodyid[geom], [triangles.of_geom(model, geom)])
            for geom in np.flatnonzero(model.geom_contype).tolist()
        }

    def furnish(self, kind: str, rng: np.random.Generator) -> list[tuple[Piece, Piece]]:
        """Returns the pairs that must not touch."""
        scene, model, (standing, held) = self.scene, self.model, KINDS[kind]
        for name in scene.obstacles:
            scene.remove(name)
        for pair in self._own_pairs:
            names = [model.body(model.geom_bodyid[geom]).name for geom in pair]
            (scene.allow if standing else scene.forbid)(*names)
        if not standing:
            return [(self.links[a], self.links[b]) for a, b in scene.geom_pairs]

        def pose(position: np.ndarray) -> list[float]:
            return [*rng.normal(size=4), *position]

        fixed, pairs = [], []
        for i in range(3):
            way = rng.normal(size=3)
            place = pose((0, 0, 0.3) + rng.uniform(0.55, 0.75) * way / np.linalg.norm(way))
            fixed.append(Piece.of(0, add(scene, str(i), standing, place, 0.25, rng)))
        moving = [link for link in self.links.values() if model.body_weldid[link.body]]
        if held:
            body, place = model.body(self.tip).id, pose(rng.normal(0, 0.07, 3))
            moving.append(Piece.of(body, add(scene, "held", held, place, 0.08, rng)))
            near = sorted({link.body for link in self.links.values()})[-5:]
            scene.fix("held", self.tip, touching=[model.body(b).name for b in near])
            pairs = [(moving[-1], link) for link in self.links.values() if link.body not in near]
        return pairs + [(mover, obstacle) for mover in moving for obstacle in fixed]

    def verge(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Up to `count` configurations: ends of 0 to 15 bisections between free and not free."""
        rows = random_q(self.model, rng, 6 * count)
        free = self.scene.is_free(rows)
        if free.all() or not free.any():
            return rows[:0]
        inside, outside = (rng.choice(rows[side], count) for side in (~free, free))
        steps = rng.integers(0, 16, count)
        for step in range(steps.max()):
            middle = 0.5 * (inside + outside)
            free, active = self.scene.is_free(middle), step < steps
            outside[active & free], inside[active & ~free] = (
                middle[active & free],
                middle[active & ~free],
            )
        return np.where(rng.random((count, 1)) < 0.5, inside, outside)

    def truth(self, pairs: list[tuple[Piece, Piece]], q: np.ndarray) -> float:
        """The least distance of these pairs, up to `JUDGED_WITHIN`."""
        data, candidates, least = self.data, [], JUDGED_WITHIN
        data.qpos[:] = q
        mujoco.mj_kinematics(self.model, data)
        pieces = {id(piece): piece for pair in pairs for piece in pair}
        centres = {
            key: x.centres @ data.xmat[x.body].reshape(3, 3).T + data.xpos[x.body]
            for key, x in pieces.items()
        }
        for a, b in pairs:
            apart = np.linalg.norm(centres[id(a)][:, None] - centres[id(b)], axis=2)
            apart -= a.radii[:, None] + b.radii
            candidates += [(apart[i, j], a, i, b, j) for i, j in zip(*np.nonzero(apart < least))]
        for bound, a, i, b, j in sorted(candidates, key=lambda entry: entry[0]):
            if bound < least and least > 0:
                first, second = a.shapes[i].on(data, a.body), b.shapes[j].on(data, b.body)
                if triangles.are_within(first, second, least):
                    least = min(least, triangles.distance(first, second))
        return least

    def judge(self, kind: str, rng: np.random.Generator, count: int, each: int = 100) -> Verdicts:
        """`count` cases, with a new cell for every `each` of them."""
        found: list[tuple] = []
        while len(found) < count:
            pairs = self.furnish(kind, rng)
            rows = self.verge(rng, min(each, count - len(found)))
            truth = [self.truth(pairs, q) for q in rows]
            found += zip(truth, self.scene.is_free(rows), self.scene.clearance(rows))
        return Verdicts(*map(np.array, zip(*found)))
