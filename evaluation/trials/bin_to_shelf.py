"""A Panda takes a part from a bin and stands it on a shelf. All three are meshes.

coal judges a cycle on the triangles, with Pinocchio's kinematics.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise, product

import coal
import numpy as np
import pinocchio as pin
import trimesh
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import ROBOTS, example_robots, load

SRDF = example_robots() / "panda_description/srdf/panda.srdf"
TOOL, HAND, FINGER = "panda_hand_tcp", "panda_hand", "panda_finger_joint1"
FINGERS = ["panda_leftfinger", "panda_rightfinger"]
HOME = np.array([0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785, 0.04, 0.04])
LIMITS = {  # Franka's own
    "max_velocity": [2.175] * 4 + [2.61] * 3,
    "max_acceleration": [15.0, 7.5, 10.0, 12.5, 15.0, 20.0, 20.0],
    "max_jerk": [7500.0, 3750.0, 5000.0, 6250.0, 7500.0, 10000.0, 10000.0],
}
PART = np.array([0.02, 0.02, 0.05])  # half sizes in metres, as are the next two
BIN, SHELF = np.array([0.15, 0.2, 0.06]), np.array([0.22, 0.25, 0.15])
WALL, MARGIN = 0.01, 0.005
BIN_POSE = np.array([1.0, 0.0, 0.0, 0.0, 0.45, -0.25, BIN[2]])
SHELF_POSE = np.array([0.5, 0.5, -0.5, 0.5, 0.15, 0.65, 0.42])
PLACE = np.array([1.0, 0.0, 0.0, 0.0, 0.15, 0.58, 0.42 - SHELF[0] + WALL + PART[2]])
APPROACH, LIFT, SET_DOWN, BLEND = 0.1, 0.15, 0.08, 0.05  # metres
SPEED = 0.2  # m/s
JUDGED_EVERY = 0.004  # seconds
RESTING = 0.001  # metres off the part's bottom, for the judge, while it is lifted or set down


def open_box(half: np.ndarray) -> trimesh.Trimesh:
    """A closed mesh of a box with walls, which is open towards +z."""
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    rings = [(0.0, -half[2]), (0.0, half[2]), (WALL, half[2]), (WALL, WALL - half[2])]
    vertices = [(*corner * (half[:2] - inset), z) for inset, z in rings for corner in square]
    sides = [(r + i, r + (i + 1) % 4) for r in (0, 4, 8) for i in range(4)]
    quads = [(3, 2, 1, 0), (12, 13, 14, 15), *((a, b, b + 4, a + 4) for a, b in sides)]
    return trimesh.Trimesh(vertices, [f for a, b, c, d in quads for f in ((a, b, c), (a, c, d))])


MESHES = {"bin": open_box(BIN), "shelf": open_box(SHELF), "part": trimesh.creation.box(2.0 * PART)}


def composed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The poses b, given in the frames a. Both are wxyz_xyz, or rows of it."""
    first, second = (Rotation.from_quat(pose[..., :4], scalar_first=True) for pose in (a, b))
    turn = (first * second).as_quat(scalar_first=True)
    return np.concatenate([turn, a[..., 4:] + first.apply(b[..., 4:])], axis=-1)


def inverted(pose: np.ndarray) -> np.ndarray:
    back = Rotation.from_quat(pose[:4], scalar_first=True).inv()
    return np.append(back.as_quat(scalar_first=True), back.apply(-pose[4:]))


def shift(x: float, y: float, z: float) -> np.ndarray:
    return np.array([1.0, 0.0, 0.0, 0.0, x, y, z])


def grasps() -> np.ndarray:
    """48 poses of the tool in the part: 4 sides, 6 tilts and 2 heights."""
    choices = list(product((0, 90, 180, 270), (-50, -30, -10, 10, 30, 50), (0.025, 0.035)))
    turns = Rotation.from_euler("ZYX", [(yaw, tilt, 180) for yaw, tilt, _ in choices], True)
    return np.hstack([turns.as_quat(scalar_first=True), [(0, 0, z) for *_, z in choices]])


class Cell:
    """The robot, its scene and a planner. The part is where `put` last stood it."""

    def __init__(self) -> None:
        self.model = model = load("Panda")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", mw.ModelWarning)
            self.scene = scene = mw.CollisionScene(model, srdf=SRDF, margin=MARGIN)
        self.planner = mw.MotionPlanner(model, TOOL, collisions=scene, **LIMITS)
        scene.add_plane("floor", (0.0, 0.0, 0.0))
        for name, pose in zip(MESHES, (BIN_POSE, SHELF_POSE, PLACE)):
            self.add(name, pose)
        self.part = PLACE

    def put(self, rng: np.random.Generator) -> None:
        """Stand the part anywhere on the bin's floor, 2 mm or more from its walls."""
        yaw = rng.uniform(-np.pi, np.pi)
        room = BIN[:2] - WALL - 0.002 - PART[0] * (abs(np.cos(yaw)) + abs(np.sin(yaw)))
        place = BIN_POSE[4:6] + rng.uniform(-room, room)
        self.part = np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2), *place, WALL + PART[2]])
        self.scene.move("part", self.part)

    def above_grasps(self) -> np.ndarray:
        """The (48, 7) poses from which the tool goes straight to each grasp."""
        return composed(composed(self.part, grasps()), shift(0.0, 0.0, -APPROACH))

    def cycle(self, above: np.ndarray | None = None, place: np.ndarray = PLACE) -> list:
        """The segments of one cycle, from `HOME` and back."""
        return [
            mw.ToPose(self.above_grasps() if above is None else above, blend=BLEND),
            mw.Line(along_tool=(0.0, 0.0, APPROACH), speed=SPEED),
            mw.Grip({FINGER: PART[1]}),
            mw.Attach("part", HAND, touching=FINGERS),
            mw.Line(shift=(0.0, 0.0, LIFT), speed=SPEED, blend=BLEND),
            mw.ToPose(composed(shift(0.0, 0.0, SET_DOWN), place), part="part", blend=BLEND),
            mw.Line(place, part="part", speed=SPEED),
            mw.Detach("part"),
            mw.Grip({FINGER: HOME[-1]}),
            mw.Line(along_tool=(0.0, 0.0, -APPROACH), speed=SPEED, blend=BLEND),
            mw.ToJoints(HOME),
        ]

    def separate_moves(self, grasp: int) -> list[mw.MotionResult]:
        """The same cycle by single calls, with one grasp. It ends at the first that fails.

        The part is held 1 mm higher than it is, so that no contact has to be allowed.
        """
        scene, planner, tool = self.scene, self.planner, grasps()[grasp]
        pick, place = composed(self.part, tool), composed(PLACE, tool)
        back, results = shift(0.0, 0.0, -APPROACH), []

        def along(q: np.ndarray, finger: float, *poses: np.ndarray) -> np.ndarray:
            results.append(planner.along(np.append(q[:7], [finger] * 2), poses, SPEED))
            return results[-1].trajectory.knots[-1, 0]

        def touching(rule: Callable[[str, str], None]) -> None:
            for finger in FINGERS:
                rule("part", finger)

        with suppress(AttributeError):  # A failure has no trajectory.
            touching(scene.allow)
            q = along(HOME, HOME[-1], composed(pick, back), pick)
            scene.move("part", composed(shift(0.0, 0.0, RESTING), self.part))
            scene.attach("part", HAND, q)
            q = along(q, PART[1], pick, composed(shift(0.0, 0.0, LIFT), pick))
            q = along(q, PART[1], composed(shift(0.0, 0.0, SET_DOWN), place), place)
            scene.detach("part", q)
            q = along(q, HOME[-1], place, composed(place, back))
            results.append(planner.to_joints(q, HOME))
        scene.remove("part")
        self.add("part", self.part)
        return results

    def add(self, name: str, pose: np.ndarray) -> None:
        """Add one of `MESHES` to the scene."""
        self.scene.add_mesh(name, pose, (MESHES[name].vertices, MESHES[name].faces))


class Judge:
    """The cell in coal. It follows the part by itself, from the times of a cycle's segments."""

    def __init__(self) -> None:
        folder = example_robots()
        urdf = str(folder / ROBOTS["Panda"][0])
        self._model = model = pin.buildModelFromUrdf(urdf)
        self._data, self._hand = (
            model.createData(),
            model.frames[model.getFrameId(HAND)].parentJoint,
        )
        kind, roots = pin.GeometryType.COLLISION, [str(folder.parents[1])]
        self._shapes = shapes = pin.buildGeomFromUrdf(model, urdf, kind, package_dirs=roots)
        shapes.addAllCollisionPairs()
        pin.removeCollisionPairs(model, shapes, str(SRDF))
        links = {i: link for i, link in enumerate(shapes.geometryObjects) if link.parentJoint}
        self._fingers = [i for i, link in links.items() if "finger" in link.name]

        def add(geometry: coal.CollisionGeometry, pose: np.ndarray, others: list[int]) -> int:
            placed = pin.GeometryObject(f"{shapes.ngeoms}", 0, _transform(pose), geometry)
            added = shapes.addGeometryObject(placed)
            for other in others:
                shapes.addCollisionPair(pin.CollisionPair(other, added))
            return added

        meshes = {k: triangles.mesh(m.vertices, m.faces).geometry for k, m in MESHES.items()}
        fixed = [add(meshes[k], x, [*links]) for k, x in (("bin", BIN_POSE), ("shelf", SHELF_POSE))]
        self._fixed = [*fixed, add(coal.Box(4.0, 4.0, 1.0), shift(0.0, 0.0, -0.5), [*links])]
        self._part = add(meshes["part"], PLACE, [*links, *self._fixed])
        cut = MESHES["part"].vertices.clip(min=RESTING * np.eye(3)[2] - PART)
        self._cut = add(triangles.mesh(cut, MESHES["part"].faces).geometry, PLACE, self._fixed)

    def touches(self, motion: mw.MotionResult, part: np.ndarray) -> tuple[bool, np.ndarray]:
        """Whether anything does that must not, in `Cell.cycle`, and where the part ends up."""
        state, placement, touches = pin.GeometryData(self._shapes), _transform(part), False
        joint = 0
        for segment, (start, end) in enumerate(pairwise((0.0, *motion.times))):
            rows = motion.trajectory.at(
                np.linspace(start, end, int((end - start) / JUDGED_EVERY) + 2)
            )[0]
            if segment in (3, 7):  # `Attach` and `Detach`
                pin.forwardKinematics(self._model, self._data, rows[0])
                world, joint = self._data.oMi[joint] * placement, self._hand - joint
                placement = self._data.oMi[joint].actInv(world)
            for each in (self._part, self._cut):
                self._shapes.geometryObjects[each].parentJoint = joint
                self._shapes.geometryObjects[each].placement = placement
            free = [(finger, self._part) for finger in self._fingers] if 0 < segment < 10 else []
            free += [(other, self._part) for other in self._fixed] if segment != 5 else []
            for i, pair in enumerate(self._shapes.collisionPairs):
                is_free = (pair.first, pair.second) in free
                (state.deactivateCollisionPair if is_free else state.activateCollisionPair)(i)
            arguments = self._model, self._data, self._shapes, state
            touches = touches or any(pin.computeCollisions(*arguments, q, True) for q in rows)
        return touches, pin.SE3ToXYZQUAT(placement)[[6, 3, 4, 5, 0, 1, 2]]


def _transform(pose: np.ndarray) -> pin.SE3:
    return pin.XYZQUATToSE3(pose[[4, 5, 6, 1, 2, 3, 0]])
