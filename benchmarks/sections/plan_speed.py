"""`find_path` beside VAMP, and a batch of motions beside single calls.

Run it as `python -m benchmarks.sections.plan_speed FOLDER`, with the folder of `planning.py`. That
may also hold `fetch/`, a mobile manipulator, and `baxter/`, which has two arms. VAMP has to be
built from its source, so `VAMP_PYTHON` must name an interpreter that can import it.
"""

import argparse
import json
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.planning import TIPS, MeshJudge, Robot, length

from .. import page
from ..players.planning import VAMP
from ..race import Seat, Worker

PEER, EFFORTS = "VAMP 0.6.4", {"`effort=0`": 0.0, "Default effort": 1.0}
TURN = 25  # problems
BATCH, BATCH_SCENE, ROUNDS = 1000, "table_pick", 5


def beside_vamp(robot: Robot, peer: Worker, every: int) -> Iterator[dict]:
    """A row for each planner. Times and lengths are of the problems that all have solved."""
    name, planner = robot.urdf.stem, robot.planner
    judge = MeshJudge(robot.urdf, robot.srdf, planner.joints)
    planner.compile(poses=False, lines=False)
    rows: dict[str, list] = {title: [] for title in (PEER, *EFFORTS)}
    paths, posed = [], dict.fromkeys(rows, 0)
    problems = list(zip(robot.problems, robot.listed))[::every]
    for turn in (problems[first : first + TURN] for first in range(0, len(problems), TURN)):
        for _, listed in turn:
            seconds, corners = peer.ask("call", "planning.vamp", name, listed)
            rows[PEER].append((seconds, np.nan if corners is None else length(corners)))
            posed[PEER] += seconds > 0.0
        for (title, planner.effort), (problem, _) in product(EFFORTS.items(), turn):
            robot.furnish(problem)  # Each call then pays for binding a new scene.
            before = time.process_time()
            path = planner.find_path(problem.start, problem.goal)
            seconds = time.process_time() - before
            rows[title].append((seconds, length(path.q) if path.success else np.nan))
            posed[title] += path.status in (mw.PlanStatus.SUCCESS, mw.PlanStatus.NO_WAY_FOUND)
            paths += [(title, problem, path.q)] * path.success
    touches = dict.fromkeys(EFFORTS, 0)
    for title, problem, corners in paths:
        judge.furnish(problem.obstacles)
        touches[title] += judge.touches(corners)
    columns = {title: np.array(values).T for title, values in rows.items()}
    by_all = np.isfinite([lengths for _, lengths in columns.values()]).all(axis=0)
    marks = np.percentile(columns[PEER][0][by_all], [50, 95])
    for title, (seconds, lengths) in columns.items():
        own = np.percentile(seconds[by_all], [50, 95])
        yield {
            name: title,
            "Solved": f"{np.isfinite(lengths).sum()} of {posed[title]}",
            "Touch": touches.get(title),
            "Median": page.duration(own[0]),
            "Over VAMP's": own[0] / marks[0],
            "95th percentile": page.duration(own[1]),
            "Over VAMP's ": own[1] / marks[1],
            "Mean length (rad)": lengths[by_all].mean(),
        }


def in_a_batch(robot: Robot) -> dict:
    """Motions that each have a world of their own, in one batch and one by one."""
    problems = [each for each in robot.problems if each.scene == BATCH_SCENE]
    problems = [problems[i % len(problems)] for i in range(BATCH)]
    scene, planner = robot.scene, robot.planner
    robot.furnish(problems[0])  # The problems of one scene differ only in their obstacles' poses.
    for i, entries in enumerate(zip(*(each.obstacles for each in problems))):
        scene.move(str(i), [entry["wxyz"] + entry["position"] for entry in entries])
    starts, goals = np.array([(each.start, each.goal) for each in problems]).transpose(1, 0, 2)

    def one_by_one() -> Iterator[mw.MotionResult]:
        for world, ends in enumerate(zip(starts, goals)):
            with scene.frozen(world):
                yield planner.to_joints(*ends)

    planner.effort, seconds = 1.0, np.zeros((ROUNDS, 2))
    mw.set_num_threads(2)
    for row in seconds:
        times = [time.perf_counter()]
        singles = list(one_by_one())
        times.append(time.perf_counter())
        together = planner.to_joints_batch(starts, goals)
        row[:] = np.diff([*times, time.perf_counter()])
    mw.set_num_threads(1)
    pairs = [(a.trajectory, b.trajectory) for a, b in zip(singles, together)]
    single, batch = np.median(seconds, axis=0)
    return {
        "Batch": f"{BATCH:,} motions of the Panda, on two threads",
        "Equal to the single call": sum(
            a and b and np.array_equal(a.knots, b.knots) for a, b in pairs
        ),
        "Single calls": page.duration(single),
        "`to_joints_batch`": page.duration(batch),
        **page.ratio(single / batch),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--robots", nargs="+", choices=TIPS, default=list(TIPS))
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each Nth problem")
    options, rows = parser.parse_args(), []
    folder = options.folder.resolve()
    mw.set_num_threads(1)
    with Worker(Seat("vamp")) as peer:
        for name in options.robots:
            if (folder / name).is_dir():
                rows += beside_vamp(Robot(folder / name), peer, options.every)
    notes = (
        f"`find_path` on one thread, in turns of {TURN} problems. Our time is the CPU time "
        "around the call from Python, just after the scene was replaced; VAMP's is that of its own "
        "C++ clock. Over VAMP's, smaller is better. Solved counts the problems whose ends a "
        "planner's own model leaves free; times and lengths are of those that all three solved. "
        "Touch counts our paths in which coal finds a contact with the triangle meshes, looking "
        "every 0.005 rad. "
        f"VAMP runs {VAMP}. The batch is timed by the wall clock."
    )
    print(json.dumps({"rows": [*rows, in_a_batch(Robot(folder / "panda"))], "notes": notes}))


if __name__ == "__main__":
    main()
