"""Solve rates and scaling of `PoseSolver`, judged by MuJoCo in float64.

Run it as `python -m benchmarks.sections.pose_rates [FOLDER]`. The last line is the result, as JSON.
Robots come from example-robot-data, or from a folder that holds makers' files under the names
below.
"""

import argparse
import json
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge, example_robots, load
from evaluation.oracles.poses import MAKERS, clutter, poses, solves, uniform_q

from ..race import best_times

TARGETS = 10_000
PACKAGED = {
    "panda_description/urdf/panda.urdf": ["panda_hand"],
    "ur_description/urdf/ur5_robot.urdf": ["tool0"],
    "kinova_description/robots/kinova.urdf": ["j2s6s200_end_effector"],
    "xarm_description/urdf/xarm7.urdf": ["link_eef"],
    "pr2_description/urdf/pr2.urdf": ["r_gripper_tool_frame", "l_gripper_tool_frame"],
    "baxter_description/urdf/baxter.urdf": ["left_gripper", "right_gripper"],
    "g1_description/urdf/g1_29dof_rev_1_0.urdf": ["left_rubber_hand", "right_rubber_hand"],
}


def _seconds(*calls: Callable[[], object]) -> Iterable[float]:
    return best_times(dict(enumerate(calls)), rounds=7, repeats=1).values()


def _rate(work: str, success: np.ndarray, good: np.ndarray, seconds: float) -> dict:
    solved, wrong = float(np.mean(success & good)), int(np.sum(success & ~good))
    return {
        "Work": work,
        "Solved": f"{solved:.2%}",
        "Wrongly called solved": wrong,
        "Per target": f"{1e6 * seconds / len(good):.2f} µs",
    }


def rates(files: list[tuple[Path, list[str]]]) -> Iterator[dict[str, Any]]:
    """One arm, or two hands at once, of each file."""
    for path, frames in files:
        with warnings.catch_warnings(action="ignore", category=mw.ModelWarning):
            model = mw.load_model(path)
        solver = mw.PoseSolver(model, frames)
        targets = poses(model, frames, uniform_q(model, np.random.default_rng(0), TARGETS))
        result = solver.solve(targets)
        (seconds,) = _seconds(partial(solver.solve, targets))
        work = "one arm" if len(frames) == 1 else "two hands"
        good = solves(solver, result.q, targets)
        yield _rate(f"{path.name}, {work}", result.success, good, seconds)


def among_obstacles(model: mujoco.MjModel, plain: mw.PoseSolver) -> Iterator[dict[str, Any]]:
    """Targets are the poses of configurations that MuJoCo finds free, however narrowly."""
    rng, scene = np.random.default_rng(0), mw.CollisionScene(model)
    clutter(scene, rng)
    geometry = Judge(model, scene.obstacles)

    def is_free(rows: np.ndarray) -> np.ndarray:
        return np.array([geometry.least([q]) > 0 for q in rows])

    q = uniform_q(model, rng, 2 * TARGETS)
    q[:, 7:] = 0.0  # the fingers, as they are without q0
    targets = poses(model, plain.frames, q[is_free(q)][:TARGETS])
    solver = mw.PoseSolver(model, plain.frames, collisions=scene)
    result = solver.solve(targets)
    good = solves(solver, result.q, targets) & is_free(result.q)
    ours, base = _seconds(partial(solver.solve, targets), partial(plain.solve, targets))
    yield _rate("Panda among 10 obstacles", result.success, good, ours)
    yield _ratio("Time among 10 obstacles, over time without", ours / base)


def _ratio(work: str, ratio: float) -> dict[str, Any]:
    return {"Work": work, "Ratio": f"{ratio:.1f}×"}


def scaling(model: mujoco.MjModel, solver: mw.PoseSolver) -> Iterator[dict[str, Any]]:
    """Ten times the targets. Each pose stands ten times in the large batch."""
    small = poses(model, solver.frames, uniform_q(model, np.random.default_rng(1), 100_000))
    batches, peaks = (small, np.tile(small, (10, 1, 1))), []
    for targets in batches:
        tracemalloc.start()
        solver.solve(targets)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    def ten_small() -> None:  # as long as the large one, so that both meet as many disturbances
        for _ in range(10):
            solver.solve(small)

    ten, long = _seconds(ten_small, partial(solver.solve, batches[1]))
    yield _ratio("Time for 1,000,000 targets, over 100,000", 10 * long / ten)
    yield _ratio("Memory for 1,000,000 targets, over 100,000", peaks[1] / peaks[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="holds urdf/ and mjcf/")
    folder, names = parser.parse_args().folder, MAKERS
    if folder is None:
        folder, names = example_robots(), list(PACKAGED.items())
    mw.set_num_threads(1)
    panda = load("Panda")
    plain = mw.PoseSolver(panda, ["panda_hand"])
    files = [(folder / name, frames) for name, frames in names]
    rows = [*rates(files), *among_obstacles(panda, plain), *scaling(panda, plain)]
    notes = (
        f"{TARGETS:,} targets a row, each the pose of uniform random joints, solved from mid-range "
        "to 0.1 mm and 1 mrad on one thread. MuJoCo in float64 judges poses and limits, and with "
        "coal, collisions of the original meshes."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
