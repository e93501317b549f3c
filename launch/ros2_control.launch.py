"""`ik_node` for an arm that ros2_control already runs. Takes the arguments of ik.launch.py."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.conditions import IfCondition
from launch.substitutions import EqualsSubstitution, IfElseSubstitution, LaunchConfiguration
from launch_ros.actions import SetParameter, SetRemap


def generate_launch_description():
    share = get_package_share_path("mink_warp_ros")
    controller = LaunchConfiguration("controller")
    is_unnamed = EqualsSubstitution(controller, "")
    # The stock name stands in if there is no controller manager to ask.
    name = IfElseSubstitution(is_unnamed, "joint_trajectory_controller", controller)
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "controller",
                default_value="",
                description="The name of the arm's controller. Empty: the active one.",
            ),
            DeclareLaunchArgument(
                "controller_manager",
                default_value="controller_manager",
                description="The node to ask which controllers are active.",
            ),
            DeclareLaunchArgument(
                "params_file", default_value=str(share / "config" / "ros2_control.yaml")
            ),
            GroupAction(
                [
                    SetParameter(
                        "controller_manager",
                        LaunchConfiguration("controller_manager"),
                        condition=IfCondition(is_unnamed),
                    ),
                    SetRemap("joint_trajectory", [name, "/joint_trajectory"]),
                    SetRemap("joint_command", [name, "/commands"]),
                    IncludeLaunchDescription(
                        str(share / "launch" / "ik.launch.py"),
                        launch_arguments=[("more_arguments", "controller controller_manager")],
                    ),
                ]
            ),
        ]
    )
