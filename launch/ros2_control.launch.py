"""`ik_node` for an arm that ros2_control already runs. Takes the arguments of ik.launch.py."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import SetRemap


def generate_launch_description():
    share = get_package_share_path("mink_warp_ros")
    controller = LaunchConfiguration("controller")
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "controller",
                default_value="joint_trajectory_controller",
                description="The name of the arm's controller.",
            ),
            DeclareLaunchArgument(
                "params_file", default_value=str(share / "config" / "ros2_control.yaml")
            ),
            GroupAction(
                [
                    SetRemap("joint_trajectory", [controller, "/joint_trajectory"]),
                    SetRemap("joint_command", [controller, "/commands"]),
                    IncludeLaunchDescription(
                        str(share / "launch" / "ik.launch.py"),
                        launch_arguments=[("more_arguments", "controller")],
                    ),
                ]
            ),
        ]
    )
