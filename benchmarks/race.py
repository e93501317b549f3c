"""Time several libraries on one workload, in turns, so that other load slows all alike."""

import math
import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

from . import environments

ROUNDS = 5
TURN_SECONDS = 0.05


def best_times(calls: Mapping[Any, Callable], rounds: int, repeats: int = 2) -> dict[Any, float]:
    """The least CPU time of each call in this process. A repeat finds its arrays in the cache."""
    best = dict.fromkeys(calls, math.inf)
    for name in [name for name in calls for _ in range(repeats)] * rounds:
        start = time.process_time()
        calls[name]()
        best[name] = min(best[name], time.process_time() - start)
    return best


class Seat(NamedTuple):
    """Where a worker runs: its environment, its cores, and our `GLASS_LANES`."""

    environment: str
    threads: int = 1
    lanes: int | None = None
    first_core: int = 0  # counted from the last


class Entry(NamedTuple):
    """A class of `players`, as ``module.Name``, with its arguments and where it runs."""

    seat: Seat
    player: str
    arguments: dict[str, Any]


class Result(NamedTuple):
    """Seconds for the whole workload, an answer per piece, and the player's settings."""

    seconds: float
    answers: list[Any]
    settings: str


class WorkerError(RuntimeError):
    """A player raised, or its process died."""


class Worker:
    """A process that is pinned to its cores, and runs what it is asked to."""

    def __init__(self, seat: Seat, **variables: str) -> None:
        self.seat = seat
        for library in ("OMP", "OPENBLAS", "RAYON"):
            variables[f"{library}_NUM_THREADS"] = "1"
        if seat.lanes:
            variables["GLASS_LANES"] = str(seat.lanes)
        cores = sorted(os.sched_getaffinity(0), reverse=True)[seat.first_core :][: seat.threads]
        python = environments.python(seat.environment)
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [python, "-m", "benchmarks.worker", str(theirs.fileno()), *map(str, cores)],
                cwd=environments.ROOT,
                env=environments.variables() | variables,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
            )

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of `worker.Service`, and wait for its result."""
        try:
            self._connection.send((method, arguments))
            result, failure = self._connection.recv()
        except (EOFError, ConnectionError):
            result, failure = None, f"it exited with status {self._process.wait()}"
        if failure:
            raise WorkerError(f"the {self.seat.environment} worker failed: {failure}")
        return result

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()


class Workers(ExitStack):
    """The workers of a run. Each starts when it is first needed, and stays."""

    def __init__(self) -> None:
        super().__init__()
        self._workers: dict[tuple[Seat, int], Worker] = {}

    def at(self, seat: Seat, copy: int = 0) -> Worker:
        """The worker for a seat. Entries that share a seat in one race each have a copy."""
        if (seat, copy) not in self._workers:
            self._workers[seat, copy] = self.enter_context(Worker(seat))
        return self._workers[seat, copy]

    def race(
        self, entries: Mapping[Any, Entry], wall_clock: bool = False, least: int = ROUNDS
    ) -> dict[Any, Result]:
        """Alternate turns until each entry has had `least` and has done all of its work.

        The clock is the process's CPU time, unless `wall_clock`: that is for threads and GPUs.
        """
        workers: dict[Any, Worker] = {}
        for name, (seat, player, arguments) in entries.items():
            workers[name] = self.at(seat, sum(other.seat == seat for other in workers.values()))
            workers[name].ask("enter", player, arguments, wall_clock)
        rounds, finished = 0, [False]
        while rounds < least or not all(finished):
            finished = [worker.ask("turn", TURN_SECONDS) for worker in workers.values()]
            rounds += 1
        return {name: Result(*worker.ask("result")) for name, worker in workers.items()}
