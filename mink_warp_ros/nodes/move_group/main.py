"""The executable `move_group`. It looks for `moveit_msgs` before it imports the node."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec


def main(args: Sequence[str] | None = None) -> int:
    if not find_spec("moveit_msgs"):
        print(
            "error: move_group needs the package moveit_msgs, and nothing else of MoveIt: "
            "sudo apt install ros-$ROS_DISTRO-moveit-msgs, or build it in your workspace",
            file=sys.stderr,
        )
        return 1
    from mink_warp_ros.nodes import ik_node
    from mink_warp_ros.nodes.move_group.node import MoveGroupNode

    return ik_node.main(args, MoveGroupNode)
