"""The life of a node's process: start, spin, wind down on a signal, exit."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.nodes.core.rclpy_workarounds import make_executor
from mink_warp_ros.runtime.workers import Builder

_SWITCH_INTERVAL = 2e-4  # Seconds for which another thread may keep Python's lock from a tick.
_CLEAN_UP_TIME = 0.5  # Seconds that a start gets to clean up after a signal.


def run(make_node: Callable[[], Node], args: Sequence[str] | None = None) -> int:
    """Spins a node until SIGINT or SIGTERM, and returns the process's exit code.

    If the node has a method `wind_down`, spinning goes on after the signal until that returns
    true. If it has a `builder` that is still compiling then, the process exits here, since a
    compiler cannot be interrupted. A `MinkWarpError` becomes one line and exit code 1.
    """
    signals: list[int] = []
    builder = Builder()
    gc.disable()  # Until all is compiled: one collection over a traced graph would take many ticks.
    try:
        with _abandoned_on_signal():
            _init(args)
            node = make_node()
            _handle_signals(lambda number, _: signals.append(number))
        builder = getattr(node, "builder", builder)
        try:
            _spin(node, builder, signals)
        finally:
            node.destroy_node()
    except KeyboardInterrupt:
        pass
    except MinkWarpError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        rclpy.try_shutdown()
    if not builder.is_done():
        _exit_now()
    return 0


def _handle_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


@contextmanager
def _abandoned_on_signal() -> Iterator[None]:
    """A block in which a signal raises `KeyboardInterrupt`, and soon ends the process regardless.

    Python runs no handler while the main thread is in a compiler. It does write to its wake-up
    file at once, so another thread watches that.
    """
    reader, writer = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(writer, False)

    def interrupt(*_: Any) -> None:
        _handle_signals(signal.SIG_IGN)
        raise KeyboardInterrupt

    def watch() -> None:
        with open(reader, "rb") as pipe:
            if pipe.read(1):
                time.sleep(_CLEAN_UP_TIME)
                _exit_now()

    threading.Thread(target=watch, name="signals", daemon=True).start()
    signal.set_wakeup_fd(writer)
    try:
        _handle_signals(interrupt)
        yield
    finally:
        signal.set_wakeup_fd(-1)
        os.close(writer)


def _exit_now() -> NoReturn:
    """Ends the process with code 0, without waiting for its threads."""
    sys.stdout.flush()
    os._exit(0)


def _init(args: Sequence[str] | None) -> None:
    try:
        # rclpy's own handlers would close the context before a last message could be sent.
        rclpy.init(args=args, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InvalidArgument(" ".join(str(error).split())) from None


def _spin(node: Any, builder: Builder, signals: list[int]) -> None:
    executor = make_executor()
    executor.add_node(node)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        while not signals:
            executor.spin_once(0.1)  # spin() can miss a signal.
            if not gc.isenabled() and builder.is_done():
                gc.freeze()  # Later collections pass over all that the start built.
                gc.enable()
        while hasattr(node, "wind_down") and not node.wind_down():
            executor.spin_once(0.01)
    finally:
        executor.shutdown()
