"""A simulated robot whose two arms and waist are groups. Takes the arguments of ik.launch.py."""

from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription


def generate_launch_description():
    share = get_package_share_path("mink_warp_ros")
    defaults = {
        "model": share / "config" / "dual_arm.urdf.xacro",
        "srdf": share / "config" / "dual_arm.srdf",
        "params_file": share / "config" / "groups.yaml",
        "sim": "true",
    }
    declared = [DeclareLaunchArgument(k, default_value=str(v)) for k, v in defaults.items()]
    ik = IncludeLaunchDescription(str(share / "launch" / "ik.launch.py"))
    return LaunchDescription([*declared, ik])
