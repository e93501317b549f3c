"""The process in which players run: ``python -m benchmarks.worker DESCRIPTOR CORE...``."""

import importlib
import os
import statistics
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from .players import Player


class Stopwatch:
    """Takes a player through its pieces, over and over, and keeps every piece's times."""

    def __init__(self, player: Player, wall_clock: bool) -> None:
        self.player = player
        self.clock = time.perf_counter if wall_clock else time.process_time
        self.times: list[list[float]] = [[] for _ in range(player.pieces)]
        self.answers: list[Any] = []
        self.played = 0
        player.rewind()
        player.play(0)  # compiles

    def turn(self, seconds: float) -> bool:
        """Play on for at least `seconds`. True once every piece has been timed."""
        player, clock = self.player, self.clock
        while seconds > 0:
            piece = self.played % player.pieces
            if piece == 0:
                player.rewind()
            start = clock()
            player.play(piece)
            elapsed = clock() - start
            self.times[piece].append(elapsed)
            if self.played < player.pieces:
                self.answers.append(player.answer())
            self.played += 1
            seconds -= elapsed
        return self.played >= player.pieces

    def result(self) -> tuple[float, list[Any], str]:
        """Seconds for the whole work, each piece at its median; the answers; the settings."""
        return sum(map(statistics.median, self.times)), self.answers, self.player.settings


def find(name: str) -> Any:
    """What ``module.name`` stands for in `players`."""
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(f"benchmarks.players.{module}"), attribute)


class Service:
    """What the runner may ask for."""

    def enter(self, player: str, arguments: dict[str, Any], wall_clock: bool) -> None:
        self.stopwatch = Stopwatch(find(player)(**arguments), wall_clock)

    def turn(self, seconds: float) -> bool:
        return self.stopwatch.turn(seconds)

    def result(self) -> tuple[float, list[Any], str]:
        return self.stopwatch.result()

    def call(self, function: str, *arguments: Any) -> Any:
        return find(function)(*arguments)


def serve(connection: Connection) -> None:
    """Answer each (method, arguments) with (result, traceback) until the runner hangs up."""
    service = Service()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((getattr(service, method)(*arguments), None))
        except Exception:
            connection.send((None, traceback.format_exc()))


if __name__ == "__main__":
    os.sched_setaffinity(0, map(int, sys.argv[2:]))
    serve(Connection(int(sys.argv[1])))
