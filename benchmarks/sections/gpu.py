"""The same races on a GPU, the peers' published figures, and the GPU beside the CPU."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import environments, page, robots
from ..race import Entry, Seat, Workers
from .poses import Queries
from .steps import Case, cases, row

STEP_MARKS = {"arm dls": 10.2e6, "trunk dls": 0.37e6}
"""mink-warp's published steps a second, at 4,096 worlds on an RTX 4070 Ti SUPER."""

POSE_MARK = 2000, 29.9e-3
"""PyRoki's published targets and seconds, for the Panda on an RTX 4090."""

BATCHES = (256, 1024, 2048, 4096, 16_384, 65_536)


def _host_steps(case: Case, seat: Seat, device: str) -> Entry:
    return case.entry(seat, device)._replace(player="steps.HostSteps")


def _devices(
    workers: Workers, name: str, calls: int, entry: Callable[..., Entry], device: str
) -> dict[str, Any]:
    """The time of one call with NumPy in and out: on one core, on all, and on the GPU."""
    cores = len(os.sched_getaffinity(0))
    entries = {
        "One core": entry(Seat("ours"), device="cpu"),
        f"{cores} cores": entry(Seat("ours", threads=cores), device="cpu"),
        "GPU": entry(Seat("ours"), device=device),
    }
    results = workers.race(entries, wall_clock=True)
    times = {title: page.duration(result.seconds / calls) for title, result in results.items()}
    return {"One call, from the host and back": name} | times


def _crossover(workers: Workers, device: str) -> list[dict[str, Any]]:
    """From which batch size a GPU pays: the evidence for `devices.GPU_FROM`."""
    rows = []
    for key, sizes in ("arm constrained", BATCHES), ("body dls", BATCHES[:-1]):
        for case in (cases()[key].resized(size) for size in sizes):
            name, entry = f"{case.name}, {case.work.worlds:,} worlds", partial(_host_steps, case)
            rows.append(_devices(workers, name, case.work.steps, entry, device))
    for size in BATCHES:
        entry = partial(Queries(robots.panda_arm(), size).entry, player="Ours")
        rows.append(_devices(workers, f"Panda, pose IK, {size:,} targets", 1, entry, device))
    return rows


def gpu(workers: Workers, device: str = "cuda:0") -> str:
    """Every step row at 4,096 worlds, pose IK beside Newton, the marks and the CPU."""
    rows, marks = [], []
    for key, case in cases().items():
        case = case.resized(4096)
        ours, theirs = case.race(workers, device)
        rows.append(row(case, ours, theirs))
        if key in STEP_MARKS:
            marks.append((case.name, "mink-warp", case.per_world(ours), 1.0 / STEP_MARKS[key]))

    count, seconds = POSE_MARK
    queries = Queries(robots.panda_arm(), count)
    entries = {name: queries.entry(Seat(name), name.title(), device) for name in ("ours", "newton")}
    ours, theirs = workers.race(entries, wall_clock=True).values()
    name = f"Panda, pose IK, {count:,} targets"
    times = {"Ours": ours, environments.title("newton"): theirs}
    rows.append(
        {"Work": name}
        | {n: f"{queries.per_target(r)}, {queries.rate(r):.2%} solved" for n, r in times.items()}
        | queries.ratio(ours, theirs)
    )
    marks.append((name, "PyRoki", ours.seconds / count, seconds / count))

    for name, peer, own, mark in marks:
        times = {"Ours": page.duration(own), "Published": f"{peer}, {page.duration(mark)}"}
        rows.append({"Work": name} | times | page.ratio(mark / own))

    rows += _crossover(workers, device)
    return page.tables(rows)
