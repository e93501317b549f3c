"""Planning problems from a folder, and judges of paths and motions that share no code with ours."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import coal
import numpy as np
import pinocchio as pin
from scipy.interpolate import BPoly, PPoly

import mink_warp_ros as mw

from ..trials.problems import Problems

TIPS = {
    "panda": ["panda_hand"],
    "ur5": ["ee_link"],
    "fetch": ["gripper_link"],
    "baxter": ["left_gripper", "right_gripper"],
}
MARGIN = 1e-3  # metres
JUDGED_EVERY = 0.005  # radians


class Problem(NamedTuple):
    """Boxes and cylinders, with full sizes, and two configurations that touch none."""

    scene: str
    index: int
    start: np.ndarray
    goal: np.ndarray
    obstacles: list[dict[str, Any]]


class Robot:
    """A folder with NAME.urdf, NAME.srdf and problems.json, and a planner for it."""

    def __init__(self, folder: Path) -> None:
        self.urdf, self.srdf = (folder / f"{folder.name}.{kind}" for kind in ("urdf", "srdf"))
        self._stored = stored = Problems(folder.name, folder.parent)
        self.tips, self.model, self.scene = TIPS[folder.name], stored.model, stored.scene
        self.listed = stored.problems
        """The problems as the file has them: their ends are in its own order of joints."""
        self.problems = [
            Problem(**entry | dict(zip(("start", "goal"), stored.ends(entry))))
            for entry in stored.problems
        ]
        self.scene.margin = MARGIN
        speeds = [2.175] * 4 + [2.61] * 3 if folder.name == "panda" else None
        self.planner = mw.MotionPlanner(
            self.model,
            self.tips,
            collisions=self.scene,
            max_velocity=speeds,
            max_acceleration=15.0,
            max_jerk=500.0,
        )

    def furnish(self, problem: Problem) -> None:
        """Replace the scene's obstacles."""
        self._stored.enter(problem._asdict())


class MeshJudge:
    """A URDF's triangle meshes in coal, among a problem's obstacles.

    `joints` is the order of a configuration's entries, if that is not Pinocchio's.
    """

    def __init__(self, urdf: Path, srdf: Path, joints: Sequence[str] = ()) -> None:
        self._model = pin.buildModelFromUrdf(str(urdf))
        self._order = (
            [joints.index(name) for name in self._model.names[1:]] if joints else slice(None)
        )
        self._data = self._model.createData()
        self._robot = pin.buildGeomFromUrdf(
            self._model, str(urdf), pin.GeometryType.COLLISION, package_dirs=[str(urdf.parent)]
        )
        self._robot.addAllCollisionPairs()
        pin.removeCollisionPairs(self._model, self._robot, str(srdf))

    def furnish(self, obstacles: Iterable[dict[str, Any]]) -> None:
        """Replace the obstacles."""
        self._geometry = geometry = self._robot.copy()
        moving = [i for i, link in enumerate(geometry.geometryObjects) if link.parentJoint]
        for i, entry in enumerate(obstacles):
            is_box = entry["type"] == "box"
            size = entry["size"] if is_box else (entry["radius"], entry["length"])
            pose = pin.SE3(pin.Quaternion(*entry["wxyz"]).normalized(), np.array(entry["position"]))
            shape = (coal.Box if is_box else coal.Cylinder)(*size)
            added = geometry.addGeometryObject(pin.GeometryObject(f"{i}", 0, pose, shape))
            for link in moving:
                geometry.addCollisionPair(pin.CollisionPair(link, added))
        self._state = pin.GeometryData(geometry)
        self._pairs = pin.BroadPhaseManager_DynamicAABBTreeCollisionManager(
            self._model, geometry, self._state
        )

    def touches(self, corners: np.ndarray) -> bool:
        """Whether anything does, along the straight lines between configurations."""
        return any(
            pin.computeCollisions(self._model, self._data, self._pairs, q, True)
            for q in densely(corners[:, self._order])
        )

    def pose(self, frame: str, q: np.ndarray) -> np.ndarray:
        """As wxyz_xyz."""
        pin.framesForwardKinematics(self._model, self._data, q[self._order])
        return pin.SE3ToXYZQUAT(self._data.oMf[self._model.getFrameId(frame)])[
            [6, 3, 4, 5, 0, 1, 2]
        ]


def length(corners: np.ndarray) -> float:
    """Of the straight lines between configurations."""
    return float(np.linalg.norm(np.diff(corners, axis=0), axis=1).sum())


def densely(corners: np.ndarray, step: float = JUDGED_EVERY) -> np.ndarray:
    """Configurations along the straight lines between these, at most `step` apart."""
    gone = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1)))
    where = np.linspace(0.0, gone[-1], int(gone[-1] / step) + 2)
    return np.column_stack([np.interp(where, gone, column) for column in corners.T])


def sampled(motion: mw.Trajectory, interval: float = 1e-3) -> np.ndarray:
    """Positions from end to end, at most `interval` apart."""
    return motion.at(np.linspace(0.0, motion.duration, int(motion.duration / interval) + 2))[0]


def limit_shares(motion: mw.Trajectory, limits: Sequence[Any]) -> np.ndarray:
    """The largest velocity, acceleration and jerk, as shares of their limits.

    They are those of SciPy's quintics through the knots, which a controller would follow.
    """
    if len(motion.times) == 1:
        return np.zeros(3)
    x, v, a = motion.knots.transpose(1, 0, 2)
    h, rise = np.diff(motion.times)[:, None], np.diff(x, axis=0)
    early, late = (h * v[:-1], h * h * a[:-1]), (h * v[1:], h * h * a[1:])
    control = [
        0 * rise,
        early[0] / 5,
        2 * early[0] / 5 + early[1] / 20,
        rise - 2 * late[0] / 5 + late[1] / 20,
        rise - late[0] / 5,
        rise,
    ]
    spline = PPoly.from_bernstein_basis(BPoly(np.array(control), motion.times))
    times = np.linspace(motion.times[:-1], motion.times[1:], 12, endpoint=False).ravel()
    return np.array([(abs(spline(times, k)) / most).max() for k, most in enumerate(limits, 1)])
