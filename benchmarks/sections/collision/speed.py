"""How the time of a scene's queries and edits grows with what it holds, on one thread.

Run it as `python -m benchmarks.sections.collision.speed [FOLDER]`, where the folder holds
MotionBenchMaker's problems as `evaluation.trials.problems` reads them. The last line is the result,
as JSON.
"""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.spatial import cKDTree

import mink_warp_ros as mw
from evaluation.oracles.collisions import load, random_q
from evaluation.trials.problems import FOLDER, Problems
from glass_kernels import jit

from ...page import duration

Row = dict[str, Any]
PER_RADIAN = 32
CLOUD = 300_000


def seconds(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """The least processor time of each call. They take turns, so they share any disturbance."""
    least = [math.inf] * len(calls)
    for _ in range(repeats):
        for i, call in enumerate(calls):
            start = time.thread_time()
            call()
            least[i] = min(least[i], time.thread_time() - start)
    return least


def edge(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Samples of a straight motion, as many as fill whole SIMD vectors."""
    count = 16 * math.ceil(PER_RADIAN * np.linalg.norm(end - start) / 16)
    return np.linspace(start, end, count, dtype=np.float32)


def along_edges(folder: Path) -> Iterator[Row]:
    """Each edge is repeated, so that the call's own 10 µs do not count."""
    for robot in ("panda", "ur5"):
        work, totals, samples, free_ends = Problems(robot, folder), np.zeros(2), 0, 0
        for problem in work.problems:
            ends, scene = work.enter(problem), work.scene
            free_ends, rows = free_ends + scene.is_free(ends).all(), edge(*ends)
            many = np.tile(rows, (16, 1))
            times = seconds(partial(scene.is_free, many), partial(scene.clearance, rows), repeats=3)
            totals, samples = totals + np.divide(times, (16, 1)), samples + len(rows)
        yield {
            "Problems": f"{len(work.problems)} for the {robot}",
            "Both ends free": f"{free_ends / len(work.problems):.1%}",
            "`is_free`, from start to goal": duration(totals[0] / samples),
            "`clearance`": duration(totals[1] / samples),
        }


def height(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A hilly floor that rises around the robot, within its reach."""
    return 0.6 * (x * x + y * y) - 0.1 + 0.05 * np.sin(9 * x) * np.cos(7 * y)


def floor_points(count: int, rng: np.random.Generator) -> np.ndarray:
    x, y = rng.uniform(-1, 1, (2, count))
    return np.column_stack([x, y, height(x, y)]).astype(np.float32)


def floor_mesh(triangles: int) -> tuple[np.ndarray, np.ndarray]:
    side = math.ceil(math.sqrt(triangles / 2)) + 1
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
    first = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = trimesh.geometry.triangulate_quads(first + (0, 1, side + 1, side))
    return np.column_stack([x, y, height(x, y)]), faces


def add_primitives(scene: mw.CollisionScene, count: int, rng: np.random.Generator) -> None:
    """Boxes and cylinders that cover a quarter of the floor, however many they are."""
    size = 0.5 / math.sqrt(count)
    with scene.edit():
        for i, place in enumerate(floor_points(count, rng)):
            pose = [*rng.normal(size=4), *place]
            if i % 2:
                scene.add_box(str(i), pose, [size] * 3)
            else:
                scene.add_cylinder(str(i), pose, size, size)


def sizes(scene: mw.CollisionScene) -> Iterator[Row]:
    """The same floor, in ten times as many pieces."""
    rng = np.random.default_rng(0)
    ends = random_q(scene.model, rng, 4000)
    ends = ends[scene.is_free(ends)][:80].reshape(-1, 2, scene.model.nq)
    rows = np.vstack([edge(*pair) for pair in ends])
    for kind, most in (("primitives", 2000), ("triangles", 10**6), ("points", 10**6)):
        for count in (most // 10, most):
            if kind == "primitives":
                add = partial(add_primitives, scene, count, rng)
            elif kind == "triangles":
                add = partial(scene.add_mesh, "floor", (0, 0, 0), floor_mesh(count))
            else:
                add = partial(scene.add_points, "floor", floor_points(count, rng))
            (adding,), free = seconds(add, repeats=1), scene.is_free(rows)
            times = seconds(partial(scene.is_free, rows), partial(scene.clearance, rows), repeats=2)
            yield {
                "Floor": f"{count:,} {kind}",
                "Adding": duration(adding),
                "Free": f"{free.mean():.0%}",
                "`is_free`": duration(times[0] / len(rows)),
                "`clearance`": duration(times[1] / len(rows)),
            }
            for name in scene.obstacles:
                scene.remove(name)


def camera(scene: mw.CollisionScene) -> Iterator[Row]:
    """A tenth of the points lie on the robot's links."""
    rng, q = np.random.default_rng(0), np.array([0, -0.3, 0, -2, 0, 1.8, 0.8, 0.02, 0.02])
    points, arm = floor_points(CLOUD, rng), mw.Configuration(scene.model, q, device="cpu")
    joints = [arm.get_transform_frame_to_world(f"panda_link{i}", "body") for i in (0, 2, 4, 5, 7)]
    corners = np.array([pose.numpy()[0, 4:] for pose in joints])
    along, aside = np.linspace(0, 4, CLOUD // 10), rng.normal(size=(CLOUD // 10, 3))
    axis = np.column_stack([np.interp(along, range(5), column) for column in corners.T])
    points[: len(axis)] = axis + 0.06 * aside / np.linalg.norm(aside, axis=1, keepdims=True)
    shuffled = rng.permutation(points)
    ours, tree, removing = seconds(
        partial(scene.add_points, "cloud", shuffled),
        partial(cKDTree, shuffled),
        partial(scene.on_robot, points, q, 0.02),
    )
    yield {
        "Cloud": f"{CLOUD:,} points",
        "Replacing it": duration(ours),
        "SciPy's `cKDTree`": duration(tree),
        "Share of that": f"{ours / tree:.2f}",
        "`on_robot`": duration(removing),
    }


def main() -> None:
    jit.set_num_threads(1)
    folder, scene = Path(sys.argv[1]) if sys.argv[1:] else FOLDER, mw.CollisionScene(load("Panda"))
    rows = [*(along_edges(folder) if folder.is_dir() else ()), *sizes(scene), *camera(scene)]
    notes = (
        f"Times of queries are for each configuration, along straight motions with {PER_RADIAN} "
        "samples a radian. The problems are MotionBenchMaker's, with 7 to 21 boxes and cylinders. "
        "The floor is a hilly bowl of 2 m by 2 m around a Panda."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
