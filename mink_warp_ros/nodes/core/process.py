"""The life of a node process: start, spin, wind down on a signal, exit."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.nodes.core.rclpy_workarounds import make_executor

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SWITCH_INTERVAL = 2e-4  # s for which a worker thread may keep Python's lock from a tick


def run(make_node: Callable[[], Node], args: Sequence[str] | None = None) -> int:
    """Spins a node until SIGINT or SIGTERM, and returns the process's exit code.

    If the node has a method `wind_down`, spinning goes on after the signal until that returns
    true. A `MinkWarpError` becomes one line on standard error and exit code 1.
    """
    for number in _SIGNALS:
        signal.signal(number, _abandon_start)
    gc.disable()  # Until `_spin`. What start-up builds stays, so collecting would find nothing.
    try:
        _init(args)
        node = make_node()
        try:
            _spin(node)
        finally:
            node.destroy_node()
    except KeyboardInterrupt:
        pass
    except MinkWarpError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        gc.enable()
        rclpy.try_shutdown()
    return 0


def _abandon_start(*_: Any) -> None:
    """Nothing needs winding down yet. A second signal ends the wait for a running compiler."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _init(args: Sequence[str] | None) -> None:
    try:
        # rclpy's own handlers would close the context before a last message could be sent.
        rclpy.init(args=args, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InvalidArgument(" ".join(str(error).split())) from None


def _spin(node: Any) -> None:
    received: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: received.append(number))
    executor = make_executor()
    executor.add_node(node)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.collect()
    gc.freeze()  # A full collection over what start-up built would take many ticks.
    gc.enable()
    try:
        while not received:
            executor.spin_once(0.1)  # spin() can miss a signal.
        while hasattr(node, "wind_down") and not node.wind_down():
            executor.spin_once(0.01)
    finally:
        executor.shutdown()
