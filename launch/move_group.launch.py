"""`move_group` from a MoveIt configuration, with no MoveIt installed. See docs/moveit.md.

It takes the arguments of ik.launch.py too.
"""

import warnings
from contextlib import suppress

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
)
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import SetRemap

# What ik.rviz listens to.
HANDLES = ("update", "feedback", "get_interactive_markers")
SHOWN = ("markers", "used_points", *(f"handles/{name}" for name in HANDLES))
FILES = ("model", "srdf", "joint_limits", "xacro_args")


def choose_fixed_frame(context):
    """Gives rviz the planning frame, since no TF need join that to `world`."""
    given = context.launch_configurations
    if given.get("rviz", "true").strip().lower() in ("false", "0"):
        return
    written = {name: given.get(name) or None for name in FILES}
    written |= {"moveit_config": given["config"], "moveit_controllers": given["controllers"]}
    written["package_dirs"] = given.get("package_dirs", "").split(",")
    # The node reports any fault. This Python may also lack the node's packages.
    with suppress(ImportError, ValueError), warnings.catch_warnings(action="ignore"):
        from mink_warp_ros.nodes.config.moveit.configuration import MoveItConfig

        given["fixed_frame"] = MoveItConfig(written, lambda *_: "").semantics.model_frame


def generate_launch_description():
    share = get_package_share_path("mink_warp_ros")
    arguments = {
        "more_arguments": "config controllers",
        "executable": "move_group",
        "moveit_config": LaunchConfiguration("config"),
        "moveit_controllers": LaunchConfiguration("controllers"),
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "config", description="A MoveIt configuration package or folder."
            ),
            DeclareLaunchArgument(
                "controllers",
                default_value="",
                description="Its file of controllers, if it has several.",
            ),
            DeclareLaunchArgument("sim", default_value="false", description="Start sim_node."),
            GroupAction(
                [
                    *(SetRemap(f"ik/{name}", f"move_group/{name}") for name in SHOWN),
                    OpaqueFunction(function=choose_fixed_frame),
                    IncludeLaunchDescription(
                        str(share / "launch" / "ik.launch.py"), launch_arguments=arguments.items()
                    ),
                ]
            ),
        ]
    )
