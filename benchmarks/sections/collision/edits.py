"""What an edit of a scene costs beside a plan, and how that grows with the scene, on one thread.

Run it as `python -m benchmarks.sections.collision.edits [FOLDER]`, where the folder holds
MotionBenchMaker's problems as `evaluation.trials.problems` reads them. The last line is the result,
as JSON.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

import mink_warp_ros as mw
from evaluation.trials.problems import FOLDER, Problems
from glass_kernels import jit

from ...page import duration

Row = dict[str, Any]
Edit = Callable[[int], object]  # takes the number of the step
EVERY = 3  # of the problems, one in this many is used
LINK = "tool"


def seconds(call: Callable[[], object]) -> float:
    start = time.thread_time()
    call()
    return time.thread_time() - start


def with_launch(edit: Callable[[], object], launch: Callable[[], object]) -> float:
    """The time of an edit, plus what the next launch takes longer than the one after it."""
    return seconds(lambda: (edit(), launch())) - seconds(launch)


def beside_a_plan(folder: Path) -> Iterator[Row]:
    work = Problems("panda", folder)
    scene, problems = work.scene, work.problems[::EVERY]
    scene.margin = 0.001
    planner, launch = mw.MotionPlanner(work.model, ["panda_hand"], collisions=scene), scene.is_free
    launch = partial(launch, work.model.qpos0.astype(np.float32))
    plans, moves, replacements = [], [], []
    for problem in problems:
        plans.append(seconds(partial(planner.find_path, *work.enter(problem))))
    for problem in np.random.default_rng(0).permutation(problems):
        replacements.append(with_launch(partial(work.enter, problem), launch))
        first = problem["obstacles"][0]
        pose = [*first["wxyz"], *(x + 0.01 for x in first["position"])]
        moves.append(with_launch(partial(scene.move, "0", pose), launch))
    plan = float(np.median(plans))
    for edit, times in (("Moving one obstacle", moves), ("Replacing all of them", replacements)):
        yield {
            "Edit": edit,
            "Median": duration(float(np.median(times))),
            "A Panda's `find_path`": duration(plan),
            "Share of that": f"{np.median(times) / plan:.3f}",
        }


def meshes(scene: mw.CollisionScene, places: list) -> Edit:
    cube = trimesh.creation.box((0.02, 0.02, 0.02))
    return lambda i: scene.add_mesh(str(i), places[i], (cube.vertices, cube.faces), 1 + i / 1e4)


def boxes(scene: mw.CollisionScene, places: list) -> Edit:
    return lambda i: scene.add_box(str(i), places[i], (0.01, 0.01, 0.01))


def by_world(method: str, scene: mw.CollisionScene, places: list) -> Edit:
    scene.add_box("part", places[0], (0.01, 0.01, 0.01))
    return {
        "move": lambda i: scene.move("part", places[i], world=i),
        "attach": lambda i: scene.attach("part", LINK, scene.model.qpos0, world=i),
        "allow": lambda i: scene.allow("part", "link7", world=i),
        "set_margin": lambda i: scene.set_margin("part", "link7", 0.002 + i / 1e6, world=i),
    }[method]


def growth(scene: mw.CollisionScene) -> Iterator[Row]:
    """Each series of edits ends with a launch, so that no work is left for later."""
    places = np.random.default_rng(0).uniform(-2, 2, (4000, 3)).tolist()
    launch = partial(scene.is_free, scene.model.qpos0.astype(np.float32))

    def series(start: Callable[..., Edit], count: int) -> float:
        with scene.edit():
            for name in scene.obstacles:
                scene.remove(name)
        edit = start(scene, places)
        return with_launch(lambda: [edit(i) for i in range(count)], launch)

    launch()
    kinds = [("Meshes, added one by one", meshes, 40), ("Boxes, added one by one", boxes, 400)]
    for method in ("move", "attach", "allow", "set_margin"):
        kinds.append((f"`{method}`, world by world", partial(by_world, method), 100))
    for edits, start, count in kinds:
        few, many = (min(series(start, n) for _ in range(2)) for n in (count, 10 * count))
        yield compared(f"{edits}: {count:,} and {10 * count:,}", few, many)

    for how, step in (("by 1 cm", 0.0), ("across the scene", 1.0)):
        times = []
        for count in (10, 4000):
            series(boxes, count)
            goals = (np.array(places) + 0.01 + step * (np.array(places[::-1]) - places)).tolist()
            moves = (partial(scene.move, str(i % count), goals[i]) for i in range(300))
            times.append(float(np.median([with_launch(move, launch) for move in moves])))
        yield compared(f"Moving one of 10 and of 4,000 boxes {how}", *times)


def compared(edits: str, few: float, many: float) -> Row:
    return {
        "Edits": edits,
        "Fewer": duration(few),
        "More": duration(many),
        "More over fewer": f"{many / few:.1f}",
    }


def main() -> None:
    jit.set_num_threads(1)
    folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
    rows = [*(beside_a_plan(folder) if folder.is_dir() else ())]
    rows += growth(mw.CollisionScene(mw.load_model()))
    notes = (
        "An edit's time includes what the next launch takes longer because of it. The problems are "
        "MotionBenchMaker's, with 7 to 21 boxes and cylinders, which one `edit()` replaces. Plans "
        "are at the default effort, with a margin of 1 mm. The larger scenes have the built-in arm."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
