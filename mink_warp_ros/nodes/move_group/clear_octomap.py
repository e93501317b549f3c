"""`clear_octomap`, which is MoveIt's name for `~/clear_map`."""

from collections.abc import Callable

from std_srvs.srv import Empty

from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service
from mink_warp_ros.nodes.move_group.context import MoveGroupContext


class ClearOctomap:
    """Answers once the map is empty. The response has no field, so a refusal goes to the log."""

    def __init__(self, context: MoveGroupContext) -> None:
        self._context = context
        create_deferred_service(context.node, Empty, "clear_octomap", self._clear)

    def _clear(self, request: Empty.Request, respond: Callable[[Empty.Response], None]) -> None:
        def finish(error: object) -> None:
            if error:
                self._context.node.get_logger().warning(f"clear_octomap is refused: {error}.")
            respond(Empty.Response())

        if cameras := self._context.cameras:
            cameras.clear(finish)
        else:
            finish(self._context.first.no_scene)
