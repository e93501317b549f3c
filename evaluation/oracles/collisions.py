"""Random scenes and tracking runs through them, with MuJoCo as the judge of distances."""

import math
from collections.abc import Iterable, Mapping
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

import mink_warp_ros as mw
from evaluation.oracles import triangles
from mink_warp_ros.collision.obstacles import Obstacle
from mink_warp_ros.model.joints import Joints

ROBOTS = {
    "Panda": ("panda_description/urdf/panda.urdf", "panda_hand"),
    "UR5": ("ur_description/urdf/ur5_robot.urdf", "ee_link"),
}
DT = 0.01
WATCHED = 0.006  # metres below which the judge measures a distance
JUDGED_EVERY = 0.04  # radians; a longer step is also judged along its way


def example_robots() -> Path:
    """The robots/ folder of example-robot-data. Its `package://` root is `parents[1]`."""
    folder = "cmeel.prefix/share/example-robot-data/robots"
    return Path(str(distribution("example-robot-data").locate_file(folder)))


def load(name: str) -> mujoco.MjModel:
    """An arm of example-robot-data, with its meshes."""
    folder = example_robots()
    return mw.load_model(folder / ROBOTS[name][0], package_dirs=[folder.parents[1]])


class Judge:
    """A copy of an arm's collision geoms among obstacles, which knows nothing of the scene.

    All links count against each other, but for parents with their children and the two fingers.
    MuJoCo measures convex hulls. Where those are near, coal measures the meshes themselves.
    `held` are more obstacles, each on a link and with its pose in that.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        obstacles: Mapping[str, Obstacle],
        held: Iterable[tuple[str, Obstacle]] = (),
    ) -> None:
        spec = mujoco.MjSpec()
        bodies = [spec.worldbody]
        for body in map(model.body, range(1, model.nbody)):
            copy = bodies[body.parentid[0]].add_body(name=body.name, pos=body.pos, quat=body.quat)
            copy.mass, copy.inertia, copy.explicitinertial = 1.0, [1.0] * 3, True
            bodies.append(copy)
        for joint in map(model.joint, range(model.njnt)):
            body = joint.bodyid[0]
            bodies[body].add_joint(type=joint.type[0], axis=joint.axis, ref=joint.qpos0[0])
            parent = model.body_parentid[body]
            while parent and model.body_weldid[parent] == 0:  # MuJoCo filters moving parents only
                spec.add_exclude(bodyname1=bodies[parent].name, bodyname2=bodies[body].name)
                parent = model.body_parentid[parent]
        for joint in Joints(model).followers:
            assert joint.leader
            spec.add_exclude("", bodies[joint.body].name, bodies[joint.leader.body].name)
        meshes = {}
        for geom in map(model.geom, np.flatnonzero(model.geom_contype).tolist()):
            copy = bodies[geom.bodyid[0]].add_geom(
                type=geom.type[0], size=geom.size, pos=geom.pos, quat=geom.quat
            )
            if (mesh := geom.dataid[0]) >= 0:
                vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
                copy.meshname = spec.add_mesh(name=f"{geom.id}", uservert=vertices.ravel()).name
                copy.name = f"mesh {geom.id}"
                meshes[copy.name] = triangles.of_geom(model, geom.id)
        for link, (shape, pose, size) in [*(("world", x) for x in obstacles.values()), *held]:
            kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
            spec.body(link).add_geom(
                type=kind, size=(*size, 1, 1, 1)[:3], quat=pose[:4], pos=pose[4:]
            )
        for geom in spec.geoms:
            geom.margin = WATCHED
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self._shapes = [
            meshes.get(self.model.geom(geom).name) or triangles.of_geom(self.model, geom)
            for geom in range(self.model.ngeom)
        ]

    def distance(self, a: int, b: int, most: float) -> float:
        """Between two geoms of `self.model`, up to `most`. A depth is that of their hulls."""
        model, data = self.model, self.data
        hulls = mujoco.mj_geomDistance(model, data, a, b, most, None)
        if hulls >= most or mujoco.mjtGeom.mjGEOM_MESH not in model.geom_type[[a, b]]:
            return hulls
        first, second = (self._shapes[g].on(data, model.geom_bodyid[g]) for g in (a, b))
        if not triangles.are_within(first, second, float(most)):
            return most
        true = triangles.distance(first, second)
        return min(max(true, hulls), most) if true > 0 else min(hulls, 0.0)

    def least(self, rows: Iterable[np.ndarray]) -> float:
        """The least distance over rows of q, or `WATCHED`."""
        model, data, least = self.model, self.data, WATCHED
        for q in rows:
            data.qpos[:] = q
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)  # only to find the pairs worth measuring
            for a, b in data.contact.geom[data.contact.dist < WATCHED].tolist():
                least = min(
                    least,
                    self.distance(a, b, least)
                    if least > 0
                    else mujoco.mj_geomDistance(model, data, a, b, 0.0, None),
                )
        return least


def random_q(model: mujoco.MjModel, rng: np.random.Generator, count: int) -> np.ndarray:
    """Uniform in the joint ranges, with mimic joints in place."""
    rows = rng.uniform(*model.jnt_range.T, (count, model.nq))
    return np.column_stack(Joints(model).couple(list(rows.T))).astype(np.float32)


def furnish(scene: mw.CollisionScene, rng: np.random.Generator) -> None:
    """A table, and two each of spheres, rods and thin plates within reach."""

    def pose() -> list[float]:
        bearing, distance = rng.uniform(-math.pi, math.pi), rng.uniform(0.4, 0.7)
        place = distance * math.cos(bearing), distance * math.sin(bearing), rng.uniform(0.1, 0.8)
        return [*rng.normal(size=4), *place]

    scene.add_plane("table", (0, 0, 0))
    for i in range(2):
        scene.add_sphere(f"ball {i}", pose(), rng.uniform(0.01, 0.12))
        scene.add_capsule(f"rod {i}", pose(), rng.uniform(0.003, 0.04), rng.uniform(0.1, 0.25))
        scene.add_box(f"plate {i}", pose(), rng.uniform((0.05, 0.05, 0.001), (0.2, 0.2, 0.02)))


def densely(path: np.ndarray) -> Iterable[np.ndarray]:
    """The rows of a path that differ from the one before, and points between distant ones."""
    for start, end in zip(path, path[1:]):
        count = math.ceil(abs(end - start).max() / JUDGED_EVERY)
        yield from (start + (end - start) * ((i + 1) / count) for i in range(count))


class TrackingOutcome(NamedTuple):
    """Per run."""

    least: np.ndarray  # the judge's least distance
    pressed: np.ndarray  # whether it came up against a margin
    travel: np.ndarray  # radians that its busiest joint covered


class Trial:
    """`worlds` arms at once, whose speed limits can be lifted without a new kernel."""

    def __init__(self, name: str, worlds: int, device: str = "cpu") -> None:
        self.model = model = load(name)
        self.scene, self.speed = mw.CollisionScene(model), mw.VelocityLimit(model)
        self._full_speed = self.speed.max_velocity
        self.configuration = mw.Configuration(model, nworld=worlds, device=device)
        self.task = mw.FrameTask(ROBOTS[name][1], "body", 1.0, 0.2, lm_damping=0.1)
        limits = [mw.ConfigurationLimit(model), self.speed, self.scene.limit()]
        self.solver = mw.ConstrainedSolver(self.configuration, limits, damping=1e-4)

    def follow(
        self, start: np.ndarray, targets: Iterable[np.ndarray], steps: int, limited: bool = True
    ) -> np.ndarray:
        """(worlds, 1 + steps for each target, nq): the paths towards each target in turn."""
        self.speed.max_velocity = self._full_speed * (1.0 if limited else 1e4)
        self.configuration.update(start)
        path = [self.configuration.q.numpy().copy()]
        for target in targets:
            self.task.set_target(target)
            for _ in range(steps):
                self.solver.step([self.task], DT)
                path.append(self.configuration.q.numpy().copy())
        return np.stack(path, axis=1)

    def run(self, rng: np.random.Generator, limited: bool) -> TrackingOutcome:
        """One random scene. Each arm aims beyond an obstacle, then beyond its own base column."""
        scene, worlds = self.scene, self.configuration.nworld
        furnish(scene, rng)
        start = random_q(self.model, rng, 50 * worlds)
        start = start[scene.clearance(start, stretched=True) > scene.margin][:worlds]
        self.configuration.update(start)
        tips = self.configuration.get_transform_frame_to_world(self.task.frame_name, "body")
        tips = tips.numpy()[:, 4:]
        centres = np.array([obstacle.pose[4:] for obstacle in scene.obstacles.values()])
        obstacle = centres[rng.integers(1, len(centres), worlds)]
        column = rng.uniform((0, 0, -0.1), (0, 0, 0.4), (worlds, 3))
        targets = [
            np.hstack([rng.normal(size=(worlds, 4)), aim + rng.uniform(0, 0.5, (worlds, 1)) * way])
            for aim, way in ((obstacle, obstacle - tips), (column, column - obstacle))
        ]
        paths = self.follow(start, targets, 70 if limited else 10, limited)
        judge = Judge(self.model, scene.obstacles)
        clearances = scene.clearance(paths.reshape(-1, self.model.nq), stretched=True)
        return TrackingOutcome(
            np.array([judge.least(densely(path)) for path in paths]),
            clearances.reshape(worlds, -1).min(axis=1) < 1.1 * scene.margin,
            abs(np.diff(paths, axis=1)).sum(axis=1).max(axis=1),
        )

    def usable_share(self, rng: np.random.Generator, count: int) -> tuple[float, float]:
        """Of truly free random configurations, the shares with any clearance and with a margin."""
        rows, judge = random_q(self.model, rng, count), Judge(self.model, self.scene.obstacles)
        free = rows[[judge.least([q]) > 0 for q in rows]]
        clearances = self.scene.clearance(free, stretched=True)
        return float(np.mean(clearances > 0)), float(np.mean(clearances > self.scene.margin))
