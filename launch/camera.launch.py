"""A simulated arm that waits for a depth camera. Takes the arguments of ik.launch.py."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription


def generate_launch_description():
    share = get_package_share_path("mink_warp_ros")
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "params_file", default_value=str(share / "config" / "camera.yaml")
            ),
            IncludeLaunchDescription(str(share / "launch" / "ik.launch.py")),
        ]
    )
