"""The services `pause` and `stop`: of the whole node under `~`, and of each group."""

from collections.abc import Sequence

from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from mink_warp_ros.exceptions import choices
from mink_warp_ros.nodes.core.loop import Loop


def offer_pause_and_stop(node: Node, namespace: str, loops: Sequence[Loop]) -> None:
    """Offers both services for these loops. Only the service that began a pause can end it."""
    name = f"{namespace}/pause"

    def on_pause(request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        if not request.data and any(loop.is_leaving for loop in loops):
            response.message = "The node is shutting down."
            return response
        for loop in loops:
            loop.pause(name, request.data)
        others = sorted(set[str]().union(*(loop.pauses for loop in loops)))
        response.success, response.message = True, "Braking to rest."
        if not request.data:
            remark = f" The pause by {choices(others)} still holds." if others else ""
            response.message = f"Resuming from the measured state.{remark}"
        return response

    def on_stop(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        for loop in loops:
            loop.stop()
        response.success, response.message = True, "Braking to rest. Every target is forgotten."
        return response

    node.create_service(SetBool, name, on_pause)
    node.create_service(Trigger, f"{namespace}/stop", on_stop)
