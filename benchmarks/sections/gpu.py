"""The same races on a GPU, the peers' published figures, and the GPU beside the CPU."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import warp as wp

import mink_warp_ros as mw
from evaluation.oracles.collisions import load
from evaluation.oracles.poses import clutter, poses, uniform_q
from glass_kernels import jit

from .. import environments, page, robots
from ..page import Row
from ..race import Entry, Seat, Workers
from .poses import Queries
from .steps import Case, cases, row

STEP_MARKS = {"arm dls": 10.2e6, "trunk dls": 0.37e6}
"""mink-warp's published steps a second, at 4,096 worlds on an RTX 4070 Ti SUPER."""

POSE_MARK = 2000, 29.9e-3
"""PyRoki's published targets and seconds, for the Panda on an RTX 4090."""

ROW_PREFIX = "row: "
"""Starts each line of `main` that holds a row, as JSON."""

WORLDS = 4096
BATCHES = (256, 1024, 2048, 4096, 16_384, 65_536)


def _host_steps(case: Case, seat: Seat, device: str) -> Entry:
    return case.entry(seat, device)._replace(player="steps.HostSteps")


def _steps(key: str, device: str, workers: Workers) -> list[Row]:
    """A step row beside mink-warp, and beside its published figure if it has one."""
    case = cases()[key].resized(WORLDS)
    ours, theirs = case.race(workers, device)
    rows = [row(case, ours, theirs)]
    if key in STEP_MARKS:
        rows.append(_mark(case.name, "mink-warp", case.per_world(ours), 1.0 / STEP_MARKS[key]))
    return rows


def _poses(device: str, workers: Workers) -> list[Row]:
    """Pose IK beside Newton, and beside PyRoki's published figure."""
    count, seconds = POSE_MARK
    queries = Queries(robots.panda_arm(), count)
    entries = {name: queries.entry(Seat(name), name.title(), device) for name in ("ours", "newton")}
    ours, theirs = workers.race(entries, wall_clock=True).values()
    name = f"Panda, pose IK, {count:,} targets"
    times = {"Ours": ours, environments.title("newton"): theirs}
    cells = {n: f"{queries.per_target(r)}, {queries.rate(r):.2%} solved" for n, r in times.items()}
    mark = _mark(name, "PyRoki", ours.seconds / count, seconds / count)
    return [{"Work": name} | cells | queries.ratio(ours, theirs), mark]


def _mark(name: str, peer: str, own: float, mark: float) -> Row:
    times = {"Ours": page.duration(own), "Published": f"{peer}, {page.duration(mark)}"}
    return {"Work": name} | times | page.ratio(mark / own)


def _devices(
    workers: Workers, name: str, calls: int, entry: Callable[..., Entry], device: str
) -> list[Row]:
    """The time of one call with NumPy in and out: the evidence for `devices.GPU_FROM`."""
    cores = len(os.sched_getaffinity(0))
    entries = {
        "One core": entry(Seat("ours"), device="cpu"),
        f"{cores} cores": entry(Seat("ours", threads=cores), device="cpu"),
        "GPU": entry(Seat("ours"), device=device),
    }
    results = workers.race(entries, wall_clock=True)
    times = {title: page.duration(result.seconds / calls) for title, result in results.items()}
    return [{"One call, from the host and back": name} | times]


def _steps_by_device(key: str, size: int, device: str, workers: Workers) -> list[Row]:
    case = cases()[key].resized(size)
    name = f"{case.name}, {size:,} worlds"
    return _devices(workers, name, case.work.steps, partial(_host_steps, case), device)


def _poses_by_device(size: int, device: str, workers: Workers) -> list[Row]:
    entry = partial(Queries(robots.panda_arm(), size).entry, player="Ours")
    return _devices(workers, f"Panda, pose IK, {size:,} targets", 1, entry, device)


def _launches(with_scene: bool, device: str, _: Workers) -> list[Row]:
    """The longest launch of pose IK, while every thread has work."""
    model, rng = load("Panda"), np.random.default_rng(0)
    count = 2 * jit.resident_threads(jit.get_device(device))
    targets, scene = poses(model, ["panda_hand"], uniform_q(model, rng, count)), None
    if with_scene:
        clutter(scene := mw.CollisionScene(model), rng)
    else:
        targets[..., 6] += 2.0
    solver = mw.PoseSolver(model, "panda_hand", collisions=scene, device=device)
    solver.compile()
    times, launch = [], wp.Launch.launch

    def timed(record: wp.Launch) -> None:
        start = time.perf_counter()
        launch(record)
        wp.synchronize_device(device)
        times.append(time.perf_counter() - start)

    with mock.patch.object(wp.Launch, "launch", timed):
        solved = solver.solve(targets).success.mean()
    work = "among 10 obstacles, some blocked" if with_scene else "out of reach"
    cells = {"Solved": f"{solved:.0%}", "Launches": len(times)}
    cells |= {"All": page.duration(sum(times)), "The longest": page.duration(max(times))}
    return [{"Work": f"Panda, pose IK, {count:,} targets {work}"} | cells]


def races(device: str) -> list[Callable[[Workers], list[Row]]]:
    """Every measurement of the section. Each gives a row or two."""
    sizes = ("arm constrained", BATCHES), ("body dls", BATCHES[:-1])
    return [
        *(partial(_steps, key, device) for key in cases()),
        partial(_poses, device),
        *(partial(_steps_by_device, key, n, device) for key, batches in sizes for n in batches),
        *(partial(_poses_by_device, size, device) for size in BATCHES),
        *(partial(_launches, with_scene, device) for with_scene in (False, True)),
    ]


def gpu(workers: Workers, device: str = "cuda:0") -> str:
    """Every step row, pose IK beside Newton, the marks, the CPU, and the longest launches."""
    return page.tables(page.by_columns(row for race in races(device) for row in race(workers)))


def main() -> int:
    """Print each row as soon as it is measured, for the GPU report. Exits with 1 if any fails."""
    failed = False
    for race in races("cuda:0"):
        try:
            with Workers() as workers:  # New ones, since a CUDA error lasts as long as its process.
                for measured in race(workers):
                    print(ROW_PREFIX + json.dumps(measured), flush=True)
        except Exception:
            print(f"Failed: {race}", file=sys.stderr)
            traceback.print_exc()
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
