"""Workarounds for rclpy, mostly for `EventsExecutor`, which is quick but cannot await."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

import rclpy
from rclpy.action import ActionServer
from rclpy.executors import (
    Executor,
    ExternalShutdownException,
    ShutdownException,
    SingleThreadedExecutor,
)
from rclpy.node import Node


def make_executor(context: Any = None) -> Executor:
    """Returns the quickest executor that this rclpy has."""
    try:
        from rclpy.experimental import EventsExecutor
    except ImportError:  # Early Jazzy.
        return SingleThreadedExecutor(context=context)
    return EventsExecutor(context=context)


@contextmanager
def hidden_node(node: Node, name: str, *shared_topics: str) -> Iterator[tuple[Node, Executor]]:
    """Yields a second node and its executor, for topics that must be spun apart from `node`.

    Each of `shared_topics` means the same to both, remapping included.
    """
    rules = (("-r", f"{each}:={node.resolve_topic_name(each)}") for each in shared_topics)
    hidden = rclpy.create_node(
        f"_{name}_{os.getpid()}",
        context=node.context,
        cli_args=["--ros-args", *(word for rule in rules for word in rule)],
        use_global_arguments=False,
        enable_rosout=False,
        start_parameter_services=False,
    )
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(hidden)
    try:
        yield hidden, executor
    finally:
        executor.shutdown()
        hidden.destroy_node()


def create_deferred_service(node: Node, kind: type, name: str, handle: Callable[..., None]) -> None:
    """Offers a service that calls `handle(request, reply)`. Any thread may `reply`, later."""
    # An executor passes what the callback returns, here the request, to `send_response` at once.
    service = node.create_service(kind, name, lambda request, _: request)
    send = service.send_response
    service.send_response = lambda request, header: handle(request, lambda r: send(r, header))


@contextmanager
def service_read_aside(
    node: Node, kind: type, name: str, handle: Callable[..., None]
) -> Iterator[None]:
    """Offers a deferred service whose requests may be large. `handle` runs on `node`'s executor.

    rclpy converts a request on the thread that spins its service, which for a mesh takes tenths of
    a second. So this one belongs to a hidden node, with a thread of its own.
    """

    def pass_on(request: Any, reply: Callable[[Any], None]) -> None:
        node.executor.create_task(handle, request, reply)

    def spin() -> None:
        while not (node.executor or is_over.wait(0.01)):
            pass
        with suppress(ExternalShutdownException, ShutdownException):
            while not is_over.is_set() and node.context.ok():
                executor.spin_once()

    with hidden_node(node, name) as (hidden, executor):
        create_deferred_service(hidden, kind, node.resolve_service_name(name), pass_on)
        is_over, thread = threading.Event(), threading.Thread(target=spin, name=name, daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            executor.create_task(is_over.set)  # `wake` would not end its wait.
            thread.join()


class DeferredActionServer(ActionServer):
    """An action server whose goals can be marked as executing without running a callback.

    No callback may wait for a goal to end. So call `goal_handle.execute()` at its start, and
    `notify_execute` with a callback that returns the result, once that is known.
    """

    def notify_execute(self, goal_handle: Any, execute_callback: Any) -> None:
        if execute_callback:
            super().notify_execute(goal_handle, execute_callback)


def take_message(subscription: Any) -> Any:
    """Returns the next message and its info, or None. That costs a small fraction of a spin."""
    with subscription.handle:
        return subscription.handle.take_message(subscription.msg_type, subscription.raw)


def with_message_info(callback: Callable[[Any, dict[str, Any]], None]) -> Callable[..., None]:
    """Returns a subscription's callback that gets a message and its info, on any executor.

    `EventsExecutor` passes those as one tuple, and the other executors as two arguments.
    """

    @wraps(callback)  # rclpy reads from the signature that the info is wanted.
    def unpack(*arguments: Any) -> None:
        callback(*(arguments[0] if len(arguments) == 1 else arguments))

    return unpack
