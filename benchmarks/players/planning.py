"""VAMP, RoboPlan, toppra and Ruckig, one problem at a time."""

import time
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from . import transforms

ROBOPLAN = "RRT-Connect for up to 10,000 nodes and 5 s, then `PathShortcutter`, with its defaults"
VAMP = "RRT-Connect and `simplify` with its defaults for each robot, and Halton samples"
_GROUP, _COLOUR = "planned", np.ones(4)


def vamp(robot: str, problem: dict) -> tuple[float, np.ndarray | None]:
    """The seconds of planning and shortening by its own C++ clock, and the corners if any.

    Its robots are spheres, and its cylinders capsules, so some problems' ends collide for it.
    """
    import vamp as peer
    from vamp.transformations import euler_from_matrix

    shapes: dict[str, Any] = {"problem": problem["scene"], "sphere": [], "box": [], "cylinder": []}
    for entry in problem["obstacles"]:
        pose = transforms(np.array([entry["wxyz"] + entry["position"]]))[0]
        halves = [size / 2 for size in entry.get("size", ())]
        more = {
            "name": "",
            "orientation_euler_xyz": euler_from_matrix(pose),
            "half_extents": halves,
        }
        shapes[entry["type"]].append(entry | more)
    world, ends = peer.problem_dict_to_vamp(shapes), (problem["start"], problem["goal"])
    arm, search, settings, shortening = peer.configure_robot_and_planner_with_kwargs(robot, "rrtc")
    if not all(arm.validate(end, world) for end in ends):
        return 0.0, None
    settings.max_samples, samples = 100_000, arm.halton()
    found = search(*ends, world, settings, samples)
    if not found.solved:
        return 1e-9 * found.nanoseconds, None
    short = arm.simplify(found.path, world, shortening, samples)
    return 1e-9 * (found.nanoseconds + short.nanoseconds), np.array(short.path.numpy(), float)


@cache
def _scene(urdf: Path, srdf: Path, joints: tuple[str, ...]) -> Any:
    from roboplan import core

    scene = core.Scene("cell", core.loadUrdfSceneDescription(urdf, [urdf.parent]))
    scene.importSrdf(srdf.read_text())
    scene.addGroup(_GROUP, joints)
    return scene


def roboplan(
    urdf: Path, srdf: Path, joints: tuple[str, ...], ends: np.ndarray, obstacles: list[dict]
) -> tuple[float, np.ndarray | None]:
    """The CPU seconds of planning and shortening, and the corners if there are any."""
    from roboplan import core, rrt

    scene = _scene(urdf, srdf, joints)
    poses = transforms(np.array([entry["wxyz"] + entry["position"] for entry in obstacles]))
    for i, (entry, pose) in enumerate(zip(obstacles, map(np.asfortranarray, poses))):
        if entry["type"] == "box":
            scene.addBoxGeometry(f"{i}", "universe", core.Box(*entry["size"]), pose, _COLOUR)
        else:
            shape = core.Cylinder(entry["radius"], entry["length"])
            scene.addCylinderGeometry(f"{i}", "universe", shape, pose, _COLOUR)
    scene.setCollisions(list(combinations(map(str, range(len(obstacles))), 2)), False)
    options = rrt.RRTOptions(_GROUP, max_nodes=10_000, max_planning_time=5.0, rrt_connect=True)
    search = rrt.RRT(scene, options)
    search.setRngSeed(1)
    shortener = core.PathShortcutter(scene, core.PathShortcuttingOptions(_GROUP, seed=1))
    start, goal = (core.JointConfiguration(joints, end) for end in ends)
    before = time.process_time()
    try:
        corners = np.array(shortener.shortcut(search.plan(start, goal)).positions)
    except RuntimeError:  # It found no path.
        corners = None
    seconds = time.process_time() - before
    for i in range(len(obstacles)):
        scene.removeGeometry(f"{i}")
    return seconds, corners


def toppra(corners: np.ndarray, limits: np.ndarray) -> tuple[float, np.ndarray]:
    """The duration and positions of its spline through a path's corners, with no limit on jerk."""
    import toppra as peer

    gone = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1)))
    constraints = [
        peer.constraint.JointVelocityConstraint(limits[0]),
        peer.constraint.JointAccelerationConstraint(limits[1]),
    ]
    path = peer.SplineInterpolator(gone, corners)
    motion = peer.algorithm.TOPPRA(constraints, path).compute_trajectory()
    return motion.duration, path(np.linspace(0.0, gone[-1], 500))


def ruckig(ends: np.ndarray, limits: np.ndarray) -> float:
    """The least duration from rest to rest, with nothing in the way."""
    import ruckig as peer

    n = ends.shape[1]
    request, motion = peer.InputParameter(n), peer.Trajectory(n)
    request.current_position, request.target_position = ends.tolist()
    request.max_velocity, request.max_acceleration, request.max_jerk = limits.tolist()
    peer.Ruckig(n).calculate(request, motion)
    return motion.duration
