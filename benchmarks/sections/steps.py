"""Batched steps beside mink-warp."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import page, robots
from ..race import Entry, Result, Seat, Workers
from ..robots import BenchmarkRobot
from ..workloads import ITERATIONS, MAX_SPEED, Tracking, squatting, swaying

OURS, MINK_WARP = Seat("ours"), Seat("mink-warp")
BACKENDS = {"dls": "DLS", "constrained": "constrained", "lm": "LM", "lbfgs": "L-BFGS"}
NO_WORSE = 1.01
"""Our error may be this many times the peer's, for rounding in float32."""


class Case(NamedTuple):
    """A workload on a backend."""

    title: str
    work: Tracking
    backend: str

    @property
    def name(self) -> str:
        return f"{self.title}, {BACKENDS[self.backend]}"

    def entry(self, seat: Seat, device: str = "cpu") -> Entry:
        arguments = {
            "library": "mink_warp_ros" if seat.environment == "ours" else "mink_warp",
            "work": self.work.plain(),
            "backend": self.backend,
            "iterations": ITERATIONS[self.backend],
            "device": device,
        }
        return Entry(seat, "steps.Steps", arguments)

    def race(self, workers: Workers, device: str = "cpu") -> Iterable[Result]:
        """Our result, and mink-warp's."""
        entries = {seat: self.entry(seat, device) for seat in (OURS, MINK_WARP)}
        return workers.race(entries, wall_clock=device != "cpu").values()

    def per_world(self, result: Result) -> float:
        """Seconds for one step of one world."""
        return result.seconds / (self.work.steps * self.work.worlds)

    def resized(self, *size: int) -> "Case":
        return self._replace(work=self.work.resized(*size))


def cases_of(robot: BenchmarkRobot) -> Iterator[tuple[str, Case]]:
    """What is measured on an arm, a closed chain or a humanoid, each under a short key."""
    if robot.base is None:
        work = swaying(robot, robot.tips, 4096)
        yield "arm dls", Case(robot.name, work, "dls")
        yield "arm constrained", Case(robot.name, work, "constrained")
        fast = swaying(robot, robot.tips, 4096, speed=2.0 * MAX_SPEED)
        yield "arm saturated", Case(f"{robot.name}, targets too fast", fast, "constrained")
        for backend in ("lm", "lbfgs"):
            yield f"arm {backend}", Case(robot.name, work.resized(1024), backend)
    elif robot.model().neq:
        yield "loops dls", Case(f"{robot.name}, closed loops", squatting(robot, 1024), "dls")
    else:
        work = swaying(robot, [robot.base, None], 1024)
        yield "trunk dls", Case(f"{robot.name}, pelvis and CoM", work, "dls")
        work = swaying(robot, [*robot.tips, None], 1024)
        for backend in BACKENDS:
            yield f"body {backend}", Case(f"{robot.name}, whole body", work, backend)
        fast = swaying(robot, [*robot.tips, None], 1024, speed=2.0 * MAX_SPEED)
        yield "body saturated", Case(f"{robot.name}, targets too fast", fast, "constrained")


@cache
def cases() -> dict[str, Case]:
    """The cases of the Panda, the G1 and Cassie."""
    return dict(
        case for r in (robots.panda(), robots.g1(), robots.cassie()) for case in cases_of(r)
    )


def row(case: Case, ours: Result, theirs: Result, fault: str = "") -> dict[str, Any]:
    """The times, the judged errors and the ratio."""
    work, name = case.work, case.name
    error, their_error = (work.error(result.answers[-1]) for result in (ours, theirs))
    if np.isnan(error) or error > NO_WORSE * their_error:
        fault = fault or "a larger error"
    if case.backend == "constrained":
        fault = work.broken_limit(ours.answers) or fault
        name += f" ({np.mean(work.speed_shares(ours.answers) > 0.999):.0%} at a speed limit)"
    return {
        "Work": name,
        "Worlds": work.worlds,
        "Ours": page.duration(case.per_world(ours)),
        "mink-warp": page.duration(case.per_world(theirs)),
        "Error: ours / theirs": f"{page.number(error)} / {page.number(their_error)}",
        **page.ratio(theirs.seconds / ours.seconds, fault),
    }


def _compare(workers: Workers, chosen: Iterable[Case], device: str = "cpu") -> str:
    rows = []
    for case in chosen:
        rows.append(row(case, *case.race(workers, device)))
        print(" ", *rows[-1].values(), sep="  ", flush=True)
    return page.tables(rows)


def steps(workers: Workers) -> str:
    """Every backend, on an arm, a humanoid and a closed chain."""
    return _compare(workers, cases().values())


def steps_of_files(workers: Workers, files: Iterable[Path], device: str) -> str:
    """The same rows for the user's own robots."""
    chosen = (case for file in files for _, case in cases_of(robots.from_file(file)))
    return _compare(workers, chosen, device)
