"""A Panda's cycle from a bin to a shelf, planned by `through` and judged by coal.

Run it as `python -m benchmarks.sections.sequences`. The last line is the result, as JSON.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.planning import limit_shares
from evaluation.trials import bin_to_shelf as task

from .. import page

GRIPS = (2, 8)  # segments
STILL = 0.01  # rad/s, below which all joints count as stopped


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    before = time.process_time()
    return call(*arguments), time.process_time() - before


def full_stops(motion: mw.Trajectory) -> int:
    """How often the arm comes to rest and moves again, by samples 1 ms apart."""
    moves = abs(motion.at(np.arange(0.0, motion.duration, 1e-3))[1][:, :7]).max(axis=1) > STILL
    return int((np.diff(moves.astype(int)) > 0).sum()) - 1


def works(results: list[mw.MotionResult]) -> bool:
    return all(result.success for result in results)


def some_grasp_works(cell: task.Cell, solver: mw.PoseSolver) -> bool:
    """Whether single calls can make the cycle, with any grasp that pose IK finds at both ends."""
    cell.scene.move("part", (0.0, 0.0, 9.0))
    ends = [task.composed(pose, task.grasps()) for pose in (cell.part, task.PLACE)]
    found = np.logical_and(*(solver.solve(poses, task.HOME).success for poses in ends))
    cell.scene.move("part", cell.part)
    return any(works(cell.separate_moves(grasp)) for grasp in np.flatnonzero(found))


def single_moves(cell: task.Cell, motion: mw.MotionResult) -> tuple[float, float]:
    """The CPU seconds of `to_pose` to the cycle's pose above the bin, and on to the shelf."""
    scene, planner, grasp = cell.scene, cell.planner, motion.choices[0]
    to_bin = timed(planner.to_pose, task.HOME, cell.above_grasps()[grasp])[1]
    held, lifted = motion.trajectory.at([motion.times[3], motion.times[4]])[0]
    above = task.composed(task.shift(0.0, 0.0, task.SET_DOWN), task.PLACE)
    scene.attach("part", task.HAND, held, task.FINGERS)
    to_shelf = timed(planner.to_pose, lifted, task.composed(above, task.grasps()[grasp]))[1]
    scene.detach("part", held)
    scene.move("part", cell.part)
    return to_bin, to_shelf


def measure(count: int) -> tuple[dict[str, np.ndarray], int]:
    """Figures of `count` cycles where some grasp works, and how many places were drawn."""
    cell, judge, rng, found = task.Cell(), task.Judge(), np.random.default_rng(0), defaultdict(list)
    solver, drawn = mw.PoseSolver(cell.model, task.TOOL, collisions=cell.scene), 0
    limits = [np.array(limit) for limit in task.LIMITS.values()]
    cell.planner.compile()
    while len(found["solved"]) < count:
        cell.put(rng)
        drawn += 1
        motion, seconds = timed(cell.planner.through, task.HOME, cell.cycle())
        if not (motion.success or some_grasp_works(cell, solver)):
            found["refusal"].append(seconds)
            continue
        found["solved"].append(motion.success)
        if not motion.success:
            continue
        whole = motion.trajectory
        assert limit_shares(mw.Trajectory(whole.times, whole.knots[..., :7]), limits).max() <= 1.0
        touches, placed = judge.touches(motion, cell.part)
        assert np.linalg.norm(placed[4:] - task.PLACE[4:]) < 5e-4
        moving = whole.duration - sum(motion.times[i] - motion.times[i - 1] for i in GRIPS)
        figures = seconds, touches, full_stops(whole), moving, *single_moves(cell, motion)
        for name, value in zip(("seconds", "touches", "stops", "moving", "bin", "shelf"), figures):
            found[name].append(value)
        if works(separate := cell.separate_moves(motion.choices[0])):
            found["share"].append(moving / sum(each.trajectory.duration for each in separate))
    return {name: np.array(values) for name, values in found.items()}, drawn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=200)
    mw.set_num_threads(1)
    found, drawn = measure(count := parser.parse_args().cycles)
    median = {name: float(np.median(values)) for name, values in found.items()}

    def over(name: str) -> str:
        return f"{page.number(median['seconds'] / median[name])}× its {page.duration(median[name])}"

    figures = {
        "Cycles solved, where some grasp works": f"{found['solved'].sum()} of {count}",
        "Cycles in which coal finds a contact": int(found["touches"].sum()),
        "Full stops in a cycle, at most": int(found["stops"].max()),
        "Time in motion, median": page.duration(median["moving"]),
        "Over the same poses as separate moves, median": median["share"],
        "Planning the cycle, median": page.duration(median["seconds"]),
        "95th percentile": page.duration(np.percentile(found["seconds"], 95)),
        "Over one `to_pose`, from the bin to the shelf": over("shelf"),
        "Over one `to_pose`, from home to above the bin": over("bin"),
        "Refusing a part that no grasp fits, median": page.duration(median.get("refusal", 0.0)),
    }
    rows = [{"Panda, bin to shelf": name, "Measured": value} for name, value in figures.items()]
    notes = (
        "The bin, the shelf and the part are meshes, and the limits are Franka's. The cycle has 48 "
        f"grasps, four lines at {task.SPEED} m/s, and blends of {task.BLEND} m. Of {drawn} random "
        f"places of the part, {count} count: those for which `through`, or else `along` with any "
        "one grasp, makes the cycle. The separate moves work with the chosen grasp in "
        f"{len(found['share'])} cycles. Times are the CPU time of the first call for each place, "
        f"on one thread. coal looks every {1e3 * task.JUDGED_EVERY:g} ms. It lets the fingers "
        "touch the part, and the part's lowest millimetre touch while it is lifted or set down."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
