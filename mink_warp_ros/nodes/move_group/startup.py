"""What `move_group` and `sim_node` wait for before they can read a MoveIt configuration."""

from functools import partial

from rclpy.node import Node

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.nodes.config.moveit import settings
from mink_warp_ros.nodes.config.moveit.configuration import MoveItConfig
from mink_warp_ros.nodes.core.robot_description import wait_for_text
from mink_warp_ros.nodes.drivers.discovery import wait_for_controllers
from mink_warp_ros.nodes.parameters import overrides


def read_config(node: Node) -> MoveItConfig:
    """Returns the configuration that the node was started with."""
    return MoveItConfig(overrides(node), partial(wait_for_text, node))


def active_controllers(node: Node, config: MoveItConfig) -> list[Wiring]:
    """Returns the controllers that the configuration leaves to a controller manager, if any."""
    if not (config.manager and settings.executes(config.given)):
        return []
    joints = {name for group in config.semantics.groups.values() for name in group.joints}
    return wait_for_controllers(node, config.manager, sorted(joints), config.semantics.tree)
