"""Workarounds for rclpy, mostly for `EventsExecutor`, which is quick but cannot await."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from rclpy.action import ActionServer
from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.service import Service


def make_executor(context: Any = None) -> Executor:
    """Returns the quickest executor that this rclpy has."""
    try:
        from rclpy.experimental import EventsExecutor
    except ImportError:  # Early Jazzy.
        return SingleThreadedExecutor(context=context)
    return EventsExecutor(context=context)


def speed_up_first_log() -> None:
    """Tells `inspect` the module of each loaded file.

    rclpy's logger asks for its caller's. To find that out, `inspect` would resolve the path of
    every module, which takes about 50 ms.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith(("rclpy", "mink_warp_ros.nodes")) and module.__file__:
            inspect.modulesbyfile[module.__file__] = name


class DeferredService(Service):
    """A service that may answer after its callback has returned, from any thread.

    It stands in for `plain`, whose callback must return the request itself. An executor passes
    that to `send_response`, which here calls `handle(request, reply)` in place of sending.
    """

    def __init__(
        self, plain: Service, handle: Callable[[Any, Callable[[Any], None]], None]
    ) -> None:
        group = plain.callback_group
        super().__init__(
            plain.handle, plain.srv_type, plain.srv_name, plain.callback, group, plain.qos_profile
        )
        group.add_entity(self)
        self._on_request = handle

    def send_response(self, request: Any, header: Any) -> None:
        send = super().send_response
        self._on_request(request, lambda response: send(response, header))


class DeferredActionServer(ActionServer):
    """An action server whose goals can be marked as executing without running a callback.

    No callback may wait for a goal to end. So call `goal_handle.execute()` at its start, and
    `notify_execute` with a callback that returns the result, once that is known.
    """

    def notify_execute(self, goal_handle: Any, execute_callback: Any) -> None:
        if execute_callback:
            super().notify_execute(goal_handle, execute_callback)


def with_message_info(callback: Callable[[Any, dict[str, Any]], None]) -> Callable[..., None]:
    """Returns a subscription's callback that gets a message and its info, on any executor.

    `EventsExecutor` passes those as one tuple, and the other executors as two arguments.
    """

    @wraps(callback)  # rclpy reads from the signature that the info is wanted.
    def unpack(*arguments: Any) -> None:
        callback(*(arguments[0] if len(arguments) == 1 else arguments))

    return unpack
