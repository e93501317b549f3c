"""Asks ros2_control's controller manager which controllers run the robot."""

import time
from collections.abc import Collection
from typing import Any

from rclpy.node import Node

from mink_warp_ros.control.drivers.wiring import Wiring, needed
from mink_warp_ros.exceptions import choices
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes.core.rclpy_workarounds import hidden_node
from mink_warp_ros.nodes.messages.geometry import topic

_PATIENCE = 10.0  # Seconds for which a controller manager is waited for.
_ASK_PERIOD = 0.25  # Seconds.
_SPAWNING = 1.0  # Seconds that other controllers get, if the arm's has only just become active.


def find_controllers(
    node: Node, robot: str, manager: str, joints: Collection[str], tree: Joints
) -> list[Wiring]:
    """Waits until active trajectory controllers run all `joints`. Returns them, and any grippers.

    With no controller manager to ask, it warns and returns none.
    """
    log, name = node.get_logger(), manager if manager.startswith("/") else topic(robot, manager)
    service = node.resolve_service_name(f"{name}/list_controllers")
    try:
        from controller_manager_msgs.srv import ListControllers
    except ImportError:
        log.warning("No controller can be looked for: controller_manager_msgs is not installed.")
        return []
    with hidden_node(node, "controllers") as (hidden, executor):
        client, said = hidden.create_client(ListControllers, service), None
        if not client.wait_for_service(_PATIENCE):
            log.warning(f"No controller can be looked for: {service} is not there.")
            return []
        while True:
            answer = client.call_async(ListControllers.Request())
            executor.spin_until_future_complete(answer, _PATIENCE)
            listed = answer.result().controller if answer.done() else ()
            found = needed([_wiring(manager, each) for each in listed], joints, tree)
            missing = [j for j in joints if not any(j in each.joints for each in found)]
            if said and not missing:
                time.sleep(_SPAWNING)  # A gripper's controller may be the next to start.
            elif not missing:
                log.info(f"The active controllers are {choices(each.name for each in found)}.")
                return found
            elif missing != said:
                log.info(f"Waiting for an active trajectory controller of {choices(missing)}.")
            said = missing
            time.sleep(_ASK_PERIOD)


def _wiring(manager: str, state: Any) -> Wiring:
    """Returns a controller's wiring. One that is inactive, or of another kind, has no joints."""
    is_gripper = "Gripper" in state.type
    is_usable = state.state == "active" and (is_gripper or "Trajectory" in state.type)
    interfaces = (name.rpartition("/") for name in state.required_state_interfaces)
    joints = tuple(joint for joint, _, kind in interfaces if kind == "position" and is_usable)
    namespace, slash, _ = manager.rpartition("/")
    return Wiring(namespace + slash + state.name, joints, is_gripper)
