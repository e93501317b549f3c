"""Action servers that take every goal, and whose results are sent before the node exits."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rclpy.action import CancelResponse

from mink_warp_ros.nodes.core.rclpy_workarounds import DeferredActionServer

if TYPE_CHECKING:
    from mink_warp_ros.nodes.context import Context

_SENDING = 0.3  # seconds that rclpy gets to send a result, before the node exits
_RESULT_KEPT = 60  # seconds for which a client may still ask for a result


class Results:
    """Makes such servers, and answers their goals.

    A malformed goal is accepted and aborted, since a rejection carries no cause.
    """

    def __init__(self, context: "Context") -> None:
        self._context = context
        self._unanswered = 0  # goals, including those whose results are being written
        self._answered_at = -math.inf
        context.loop.unfinished.append(self._is_busy)

    def serve(
        self,
        kind: Any,
        name: str,
        on_goal: Callable[[Any], None],
        on_cancel: Callable[[Any], CancelResponse],
    ) -> DeferredActionServer:
        """Returns a server that passes on each goal's handle. Each must get one `send`."""

        def accept(handle: Any) -> None:
            handle.execute()
            self._unanswered += 1
            on_goal(handle)

        server = DeferredActionServer(
            self._context.node,
            kind,
            name,
            lambda _: kind.Result(),
            handle_accepted_callback=accept,
            cancel_callback=on_cancel,
            result_timeout=_RESULT_KEPT,
        )
        self._context.cleanup.callback(server.destroy)
        return server

    def send(
        self, server: DeferredActionServer, handle: Any, result: Any, has_succeeded: bool
    ) -> None:
        """Ends a goal with its result. One that has not succeeded is canceled or aborted."""

        def conclude(_: Any) -> Any:
            self._unanswered -= 1
            self._answered_at = time.monotonic()
            if has_succeeded:
                handle.succeed()
            elif handle.is_cancel_requested:
                handle.canceled()
            else:
                handle.abort()
            return result

        server.notify_execute(handle, conclude)

    def _is_busy(self) -> bool:
        return self._unanswered > 0 or time.monotonic() < self._answered_at + _SENDING
