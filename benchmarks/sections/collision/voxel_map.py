"""What a depth camera's frame costs, beside OctoMap and SciPy, and what its map costs the planner.

Run it as `python -m benchmarks.sections.collision.voxel_map`. OctoMap needs a C++ compiler and the
package `liboctomap-dev`. The last line is the result, as JSON.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import cKDTree

import mink_warp_ros as mw
from evaluation.oracles.collisions import random_q
from evaluation.oracles.depth_camera import DepthCamera, look_at, spoil

from ...environments import ROOT
from ...page import duration, number
from .edits import seconds

Row = dict[str, Any]
FRAMES, PEER_FRAMES, PLANS, PADDING = 30, 2, 40, 0.02
CAMERA, POSE = DepthCamera(640, 480), look_at((1.3, 0.2, 1.0), (0.4, 0.0, 0.1))
MODEL = mw.load_model()
HOME = MODEL.key("home").qpos
SOLIDS = [
    ((0.0, 0.0, -0.07), (3.0, 3.0, 0.05)),  # a table
    ((-0.65, 0.0, 1.0), (0.05, 3.0, 1.0)),  # a wall
    ((0.55, 0.25, 0.08), (0.05, 0.05, 0.1)),
    ((0.5, -0.3, 0.13), (0.1, 0.04, 0.15)),
    ((0.2, 0.45, 0.2), (0.01, 0.01, 0.22)),
    ((0.75, -0.05, 0.02), (0.06, 0.1, 0.04)),
]


def picture() -> np.ndarray:
    """The arm among the solids, with no faults."""
    data = mujoco.MjData(MODEL)
    data.qpos[:] = HOME
    mujoco.mj_forward(MODEL, data)
    room, (arm, _) = CAMERA.render_solids(POSE, SOLIDS), CAMERA.render(MODEL, data, POSE)
    return np.where((arm > 0.0) & (arm < room), arm, room)


def cloud(depth: np.ndarray) -> np.ndarray:
    return CAMERA.points(depth, POSE)[depth > 0.0].astype(np.float32)


def octomap(clouds: list[np.ndarray]) -> list[float]:
    """The seconds that OctoMap takes to insert each cloud into one map."""
    with tempfile.TemporaryDirectory() as folder:
        program, *files = (Path(folder, str(i)) for i in range(1 + len(clouds)))
        source = ROOT / "benchmarks" / "players" / "octomap.cpp"
        build = ["c++", "-O3", "-march=native", "-DNDEBUG", source, "-o", program]
        subprocess.run([*build, "-loctomap", "-loctomath"], check=True)
        for points, file in zip(clouds, files):
            points.tofile(file)
        output = subprocess.check_output([program, "0.01", *map(str, POSE[4:]), *files])
    return [*map(float, output.split())]


def frame_costs(scene: mw.CollisionScene, seen: mw.VoxelMap) -> Iterator[Row]:
    rng, truth = np.random.default_rng(0), picture()
    frames = [spoil(truth, rng) for _ in range(FRAMES)]
    clouds = [*map(cloud, frames)]
    shuffled = [rng.permutation(points) for points in clouds]
    on_robot = partial(scene.on_robot, q=HOME, padding=PADDING)
    inserted = octomap(clouds[:PEER_FRAMES])

    def from_depth(i: int) -> None:
        seen.add_depth(frames[i], CAMERA.intrinsics, POSE, ignore=on_robot)

    def from_points(i: int, given: list[np.ndarray] = clouds) -> None:
        seen.add_points(given[i], POSE[4:], ignore=on_robot)

    def row(name: str, add: Callable[[int], None], is_first: bool) -> Row:
        def usable(i: int) -> None:
            add(i)
            scene.add_points("camera", seen.points, seen.radius)
            scene.is_free(HOME)

        times, trees = [], []
        for i in range(FRAMES):
            if is_first or not i:
                seen.clear()
            times.append(seconds(partial(usable, i)))
            if i % 6 == 0:
                trees.append(seconds(partial(cKDTree, clouds[i])))
        ours, tree = float(np.median(times)), float(np.median(trees))
        peer = inserted[0] if is_first else min(inserted[1:])
        return {
            "640 × 480 at 1 cm": name,
            "Voxels": len(seen),
            "Ours": duration(ours),
            "OctoMap": duration(peer),
            "Ratio": f"{number(peer / ours)}×",
            "SciPy's `cKDTree`": duration(tree),
            "Share of that": f"{ours / tree:.3f}",
        }

    ways: dict[str, Callable[[int], None]] = {
        "shuffled cloud": partial(from_points, given=shuffled),
        "cloud": from_points,
        "depth image": from_depth,
    }
    for name, add in ways.items():
        yield row(f"A first {name}", add, True)
        yield row(f"Each of {FRAMES} {name}s", add, False)


def plan_costs(scene: mw.CollisionScene) -> Iterator[Row]:
    """Plans between the same ends in the map that `scene` has, and among the true solids."""
    exact = mw.CollisionScene(MODEL)
    for i, (centre, halves) in enumerate(SOLIDS):
        exact.add_box(str(i), centre, halves)
    ends = random_q(MODEL, np.random.default_rng(0), 20 * PLANS)
    ends = ends[np.minimum(scene.clearance(ends), exact.clearance(ends)) > scene.margin]
    for name, each in (("The solids themselves", exact), ("Their map", scene)):
        planner = mw.MotionPlanner(MODEL, ["tool"], collisions=each)
        planner.to_joints(HOME, ends[0])
        results: list[mw.MotionResult] = []

        def plan(a: np.ndarray, b: np.ndarray, planner: Any = planner, to: Any = results) -> None:
            to.append(planner.to_joints(a, b))

        times = [seconds(partial(plan, a, b)) for a, b in zip(ends[:PLANS], ends[1:])]
        yield {
            f"{PLANS} timed plans among": name,
            "Solved": sum(bool(result.success) for result in results),
            "Median": duration(float(np.median(times))),
            "p95": duration(float(np.percentile(times, 95))),
        }


def main() -> None:
    mw.set_num_threads(1)
    mw.VoxelMap.compile()
    scene = mw.CollisionScene(MODEL)
    rows = [*frame_costs(scene, mw.VoxelMap(0.01)), *plan_costs(scene)]
    notes = (
        "The built-in arm, a table, a wall and four objects. Each frame has new noise (2 mm at "
        "1 m, growing with the square of the depth), 5% holes and flying pixels. The cloud is the "
        "image's points without its holes, as a driver lists them. A shuffled one has them in a "
        "random order. Our time is the median, and includes masking the arm, "
        "clearing, `scene.add_points` and a first query. OctoMap is Debian's C++ library. It is "
        "given the points and masks nothing, and its time is that of `insertPointCloud` in the "
        "quicker of its two modes."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
