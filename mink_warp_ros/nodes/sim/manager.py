"""A controller manager for the simulated controllers, which only lists them."""

from collections.abc import Sequence
from importlib.util import find_spec

from rclpy.node import Node

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.exceptions import InvalidArgument

_TYPE = "joint_trajectory_controller/JointTrajectoryController"


def offer_list(node: Node, manager: str, controllers: Sequence[Wiring]) -> None:
    """Answers `<manager>/list_controllers` with these trajectory controllers, all active."""
    if not find_spec("controller_manager_msgs"):
        raise InvalidArgument("a simulated controller manager needs controller_manager_msgs")
    from controller_manager_msgs.msg import ControllerState
    from controller_manager_msgs.srv import ListControllers

    states = [
        ControllerState(
            name=each.name,
            state="active",
            type=_TYPE,
            required_state_interfaces=[f"{joint}/position" for joint in each.joints],
        )
        for each in controllers
    ]
    answer = ListControllers.Response(controller=states)
    node.create_service(ListControllers, f"{manager}/list_controllers", lambda *_: answer)
