"""Asks ros2_control's controller manager which controllers run the robot."""

import time
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

from rclpy.executors import Executor
from rclpy.node import Node

from mink_warp_ros.control.drivers.wiring import Wiring, needed
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes.core.rclpy_workarounds import hidden_node
from mink_warp_ros.nodes.messages.geometry import topic

_PATIENCE = 10.0  # Seconds for which a controller manager is waited for.
_ASK_PERIOD = 0.25  # Seconds.
_SPAWNING = 1.0  # Seconds that other controllers get, if the arm's has only just become active.
_SETTLING = 5.0  # Seconds with no new controller, after which no other is waited for.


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
            found = needed(_ask(client, executor, manager), joints, tree)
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


def wait_for_controllers(
    node: Node, manager: str, joints: Collection[str], tree: Joints
) -> list[Wiring]:
    """Returns the active controllers of `joints`, once they run all, or no more are coming.

    It waits without end for the controller manager, and for its first trajectory controller.
    """
    if not find_spec("controller_manager_msgs"):
        raise InvalidArgument(f"install controller_manager_msgs, so that {manager} can be asked")
    from controller_manager_msgs.srv import ListControllers

    log, service = node.get_logger(), node.resolve_service_name(f"{manager}/list_controllers")
    log.info(f"Waiting for an active trajectory controller in {service}.")
    known, found, changed_at = {joint.name for joint in tree}, list[Wiring](), 0.0
    with hidden_node(node, "controllers") as (hidden, executor):
        client = hidden.create_client(ListControllers, service)
        while True:
            listed = _ask(client, executor, manager) if client.service_is_ready() else []
            own = [each for each in listed if each.joints and known.issuperset(each.joints)]
            if own != found:
                found, changed_at = own, time.monotonic()
            missing = [j for j in joints if not any(j in each.joints for each in found)]
            is_settled = not missing or time.monotonic() > changed_at + _SETTLING
            if is_settled and not all(each.is_gripper for each in found):
                break
            time.sleep(_ASK_PERIOD)
    log.info(f"The active controllers are {choices(each.name for each in found)}.")
    if missing:
        log.warning(f"None runs {choices(missing)}. Start this node again once one does.")
    return found


def _ask(client: Any, executor: Executor, manager: str) -> list[Wiring]:
    answer = client.call_async(client.srv_type.Request())
    executor.spin_until_future_complete(answer, _PATIENCE)
    return [_wiring(manager, each) for each in answer.result().controller] if answer.done() else []


def _wiring(manager: str, state: Any) -> Wiring:
    """Returns a controller's wiring. One that is inactive, or of another kind, has no joints."""
    is_gripper = "Gripper" in state.type
    is_usable = state.state == "active" and (is_gripper or "Trajectory" in state.type)
    interfaces = (name.rpartition("/") for name in state.required_state_interfaces)
    joints = tuple(joint for joint, _, kind in interfaces if kind == "position" and is_usable)
    namespace, slash, _ = manager.rpartition("/")
    return Wiring(namespace + slash + state.name, joints, is_gripper)
