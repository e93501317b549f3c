"""Batch size, threads, memory and start-up."""

import os
import statistics
import tempfile
from pathlib import Path

import numpy as np

from .. import page, robots
from ..players.arithmetic import MultiplyAdds
from ..race import Entry, Seat, Worker, Workers
from .poses import Queries
from .steps import MINK_WARP, OURS, cases

TWO_THREADS = Seat("ours", threads=2)
SIZES = (1, 8, 64, 512, 4096, 32768)
PLOT = "images/throughput.svg"
GROWTH_STEPS = 20_000


def batches(workers: Workers, folder: Path) -> str:
    """Draw steps a second against the batch size, into `folder`."""
    seats = {"ours, 2 threads": TWO_THREADS, "ours, 1 thread": OURS, "mink-warp": MINK_WARP}
    if len(os.sched_getaffinity(0)) < 2:
        del seats["ours, 2 threads"]
    panels = {}
    # mink-warp's curve is flat well before its last size, and slow to measure.
    for key, its_last in (("arm dls", 4096), ("arm constrained", 4096), ("body dls", 512)):
        curves = panels[cases()[key].name] = {name: {} for name in seats}
        for worlds in SIZES:
            case = cases()[key].resized(worlds, 4)
            playing = [name for name in seats if name != "mink-warp" or worlds <= its_last]
            entries = {name: case.entry(seats[name]) for name in playing}
            for name, result in workers.race(entries, wall_clock=True).items():
                curves[name][worlds] = 1.0 / case.per_world(result)
    path = folder / PLOT
    path.parent.mkdir(exist_ok=True)
    workers.at(Seat("plot")).ask("call", "plot.throughput", panels, str(path))
    return f"![World-steps a second against the number of worlds]({PLOT})"


def threads(workers: Workers) -> str:
    """Two threads against one, on large batches."""
    if len(os.sched_getaffinity(0)) < 2:
        return "Not measured: this machine has one core."
    rows = []

    def add(name: str, size: int, calls: int, entry: Entry) -> None:
        seats = entry.seat, entry.seat._replace(first_core=1), TWO_THREADS
        entries = {seat: entry._replace(seat=seat) for seat in seats}
        one, other, two = workers.race(entries, wall_clock=True, least=40).values()
        alone = statistics.harmonic_mean([one.seconds, other.seconds])
        fault = "" if np.array_equal(one.answers, two.answers) else "the answers differ"
        seconds = {"One thread": alone, "Two threads": two.seconds}
        times = {title: page.duration(value / calls) for title, value in seconds.items()}
        rows.append({"Work": name, "Batch": size} | times | page.ratio(alone / two.seconds, fault))

    for key, worlds in (("arm dls", 65536), ("arm constrained", 65536), ("body dls", 16384)):
        case = cases()[key].resized(worlds, 4)
        add(case.name, worlds, case.work.steps, case.entry(OURS))
    queries = Queries(robots.panda_arm(), 100_000)
    add("Panda, pose IK", len(queries.targets), 1, queries.entry(OURS, "Ours"))
    add("Multiply-adds alone", MultiplyAdds.ROWS, 1, Entry(OURS, "arithmetic.MultiplyAdds", {}))
    return page.tables(rows)


def memory(workers: Workers) -> str:
    """What a long run of steps leaves allocated."""
    rows = []
    for key in ("arm dls", "arm constrained"):
        case = cases()[key].resized(256)
        arguments = case.entry(OURS).arguments
        heap, resident = workers.at(OURS).ask("call", "steps.growth", arguments, GROWTH_STEPS)
        row = {"Work": case.name, "Steps": GROWTH_STEPS}
        row |= {"Python's heap": f"{heap:+,} B", "Resident set": f"{resident:+,} B"}
        rows.append(row)
    return page.tables(rows)


def startup(_: Workers) -> str:
    """The first step of a new process, with an empty kernel cache and then with a full one."""
    rows = []
    for key in ("arm dls", "body constrained"):
        case, cold, warm = cases()[key].resized(16), {}, {}
        for seat in (OURS, MINK_WARP):
            with tempfile.TemporaryDirectory() as cache:
                for times in (cold, warm):
                    with Worker(seat, WARP_CACHE_PATH=cache) as worker:
                        arguments = case.entry(seat).arguments
                        times[seat] = worker.ask("call", "steps.first_solve", arguments)
        for cache, times in (("empty", cold), ("full", warm)):
            row = {"Work": case.name, "Kernel cache": cache}
            row |= {
                "Ours": page.duration(times[OURS]),
                "mink-warp": page.duration(times[MINK_WARP]),
            }
            rows.append(row | page.ratio(times[MINK_WARP] / times[OURS]))
    return page.tables(rows)
