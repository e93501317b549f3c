"""A Panda takes a part from a bin and stands it on a shelf. All three are meshes.

coal judges a cycle on the triangles, with MuJoCo's kinematics.
"""

import warnings
from itertools import product

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import example_robots, load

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


def open_box(half: np.ndarray) -> trimesh.Trimesh:
    """A closed mesh of a box with walls, which is open towards +z."""
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    rings = [(0.0, -half[2]), (0.0, half[2]), (WALL, half[2]), (WALL, WALL - half[2])]
    vertices = [(*corner * (half[:2] - inset), z) for inset, z in rings for corner in square]
    sides = [(r + i, r + (i + 1) % 4) for r in (0, 4, 8) for i in range(4)]
    quads = [(3, 2, 1, 0), (12, 13, 14, 15), *((a, b, b + 4, a + 4) for a, b in sides)]
    return trimesh.Trimesh(vertices, [f for a, b, c, d in quads for f in ((a, b, c), (a, c, d))])


def composed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The poses b, given in the frames a. Both are wxyz_xyz, or rows of it."""
    first, second = (Rotation.from_quat(pose[..., :4], scalar_first=True) for pose in (a, b))
    turn = (first * second).as_quat(scalar_first=True)
    return np.concatenate([turn, a[..., 4:] + first.apply(b[..., 4:])], axis=-1)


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
            srdf = example_robots() / "panda_description/srdf/panda.srdf"
            self.scene = scene = mw.CollisionScene(model, srdf=srdf, margin=MARGIN)
        self.planner = mw.MotionPlanner(model, TOOL, collisions=scene, **LIMITS)
        meshes = {"bin": open_box(BIN), "shelf": open_box(SHELF)}
        meshes["part"] = trimesh.creation.box(2.0 * PART)
        self.shapes = {name: triangles.mesh(m.vertices, m.faces) for name, m in meshes.items()}
        scene.add_plane("floor", (0.0, 0.0, 0.0))
        for (name, mesh), pose in zip(meshes.items(), (BIN_POSE, SHELF_POSE, PLACE)):
            scene.add_mesh(name, pose, (mesh.vertices, mesh.faces))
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

    def cycle(self, above: np.ndarray | None = None, blend: float = BLEND) -> list:
        """The segments of one cycle, from `HOME` and back."""
        return [
            mw.ToPose(self.above_grasps() if above is None else above, blend=blend),
            mw.Line(along_tool=(0.0, 0.0, APPROACH), speed=SPEED),
            mw.Grip({FINGER: PART[1]}),
            mw.Attach("part", HAND, touching=FINGERS),
            mw.Line(shift=(0.0, 0.0, LIFT), speed=SPEED, blend=blend),
            mw.ToPose(composed(shift(0.0, 0.0, SET_DOWN), PLACE), part="part", blend=blend),
            mw.Line(PLACE, part="part", speed=SPEED),
            mw.Detach("part"),
            mw.Grip({FINGER: HOME[-1]}),
            mw.Line(along_tool=(0.0, 0.0, -APPROACH), speed=SPEED, blend=blend),
            mw.ToJoints(HOME, blend=0.0),
        ]
