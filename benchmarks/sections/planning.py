"""`MotionPlanner` beside RoboPlan, toppra and Ruckig, judged by coal on the triangle meshes.

Run it as `python -m benchmarks.sections.planning FOLDER`. The last line is the result, as JSON. The
folder holds `panda/` and `ur5/`. Each has that robot's URDF and SRDF under the same name, and
`problems.json`: `{"joints": [...], "problems": [...]}`, with the fields of `Problem`.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.planning import (
    MeshJudge,
    Problem,
    Robot,
    length,
    limit_shares,
    sampled,
)

from .. import page
from ..players.planning import ROBOPLAN
from ..race import Seat, Worker

PEER = "RoboPlan 0.7.0"
ARMS = ["panda", "ur5"]


class Trial(NamedTuple):
    """One planner on one problem. `corners` is None if it failed."""

    seconds: float | None
    corners: np.ndarray | None
    duration: float | None = None


def _limits(planner: mw.MotionPlanner) -> np.ndarray:
    return np.array([planner.max_velocity, planner.max_acceleration, planner.max_jerk])


def trials(robot: Robot, problem: Problem, pose: np.ndarray, peers: Worker) -> dict[str, Trial]:
    """Each planner in turn. Ours is timed around its first call."""
    planner, ends, limits = robot.planner, (problem.start, problem.goal), _limits(robot.planner)
    files = robot.urdf, robot.srdf, tuple(planner.joints)
    found = {PEER: Trial(*peers.ask("call", "planning.roboplan", *files, ends, problem.obstacles))}
    for name, goal in (("find_path", problem.goal), ("to_joints", problem.goal), ("to_pose", pose)):
        robot.furnish(problem)  # Each call then pays for binding a new scene.
        call, before = getattr(planner, name), time.process_time()
        result = call(problem.start, goal)
        seconds = time.process_time() - before
        if name == "find_path" or not result.success:
            found[f"`{name}`"] = Trial(seconds, result[2])
        else:
            assert limit_shares(result.trajectory, limits).max() <= 1.0
            found[f"`{name}`"] = Trial(seconds, sampled(result.trajectory), result[2].duration)
    if (corners := found["`find_path`"].corners) is not None:
        duration, positions = peers.ask("call", "planning.toppra", corners, limits)
        found["toppra through `find_path`'s corners"] = Trial(None, positions, duration)
    return found


def among_obstacles(robot: Robot, problems: list[Problem], peers: Worker) -> Iterator[dict]:
    """A row for each planner."""
    judge, results = MeshJudge(robot.urdf, robot.srdf), defaultdict(list)
    for problem in problems:
        judge.furnish(problem.obstacles)
        pose = judge.pose(robot.tips[0], problem.goal)
        for name, (seconds, corners, duration) in trials(robot, problem, pose, peers).items():
            judged = (None, None) if corners is None else (length(corners), judge.touches(corners))
            results[name].append((seconds, duration, *judged))
    columns = {name: np.array(rows, float).T for name, rows in results.items()}
    for name, (seconds, durations, lengths, touches) in columns.items():
        solved, median, timed = np.isfinite(lengths), np.median(seconds), np.isfinite(seconds).all()
        yield {
            robot.urdf.stem: name,
            "Solved": f"{solved.sum()} of {len(problems)}",
            "Touch": int(touches[solved].sum()),
            "Median": page.duration(median) if timed else None,
            "95th percentile": page.duration(np.percentile(seconds, 95)) if timed else None,
            "Ratio": f"{page.number(np.median(columns[PEER][0]) / median)}×" if timed else None,
            "Mean length (rad)": lengths[solved].mean(),
            "Mean duration (s)": durations[solved].mean() if np.isfinite(durations).any() else None,
        }


def in_free_space(robot: Robot, problems: list[Problem], peers: Worker) -> dict[str, Any]:
    """The same ends with no scene, beside the time-optimal motion."""
    limits, ratios = _limits(robot.planner), []
    caps = dict(zip(("max_velocity", "max_acceleration", "max_jerk"), limits))
    planner = mw.MotionPlanner(robot.model, robot.tips, collisions=False, **caps)
    for problem in problems:
        least = peers.ask("call", "planning.ruckig", np.array(problem[2:4]), limits)
        ratios.append(planner.to_joints(problem.start, problem.goal).trajectory.duration / least)
    return {
        "Nothing in the way": robot.urdf.stem,
        "Duration over Ruckig's: mean": f"{np.mean(ratios):.3f}",
        "Most": f"{max(ratios):.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--robots", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each Nth problem")
    options, rows, free = parser.parse_args(), [], []
    mw.set_num_threads(1)
    with Worker(Seat("roboplan")) as peers:
        for name in options.robots:
            robot = Robot(options.folder.resolve() / name)
            robot.planner.compile()
            rows += among_obstacles(robot, robot.problems[:: options.every], peers)
            free.append(in_free_space(robot, robot.problems[:: options.every], peers))
    notes = (
        "Times are the CPU time of the process, around the first call for each problem, with the "
        "planners taking turns. Touch counts the results in which coal finds a contact with the "
        f"triangle meshes, looking every 0.005 rad. RoboPlan runs {ROBOPLAN}. toppra follows its "
        "own spline through the corners, and does not limit jerk."
    )
    print(json.dumps({"rows": rows + free, "notes": notes}))


if __name__ == "__main__":
    main()
