"""`ik_node`, with rviz2 and, for the built-in arm, the simulator."""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "mink_warp_ros"
MODEL_SOURCES = ("model", "robot_description", "robot_description_topic")

# The first four are parameters of the node. Left empty, they leave params_file's values alone.
ARGUMENTS = {
    "model": ("", "A URDF, xacro or MJCF file. Empty: the built-in arm."),
    "frames": ("", "The frames to move, separated by commas."),
    "solver": ("", "The solver backend."),
    "device": ("", "cpu, cuda or auto."),
    "params_file": ("", "A YAML file of parameters, such as a copy of config/ik.yaml."),
    "rviz": ("true", "Start rviz2."),
    "sim": ("auto", "Start sim_node: true, false, or auto for only with the built-in arm."),
}


def leaves(tree):
    """Every (key, value) of nested mappings whose value is not a mapping."""
    for key, value in tree.items():
        yield from leaves(value) if isinstance(value, dict) else [(key, value)]


def nodes(context):
    given = context.launch_configurations
    parameters, stated = [], {}
    if given["params_file"]:
        path = Path(given["params_file"]).expanduser()
        tree = yaml.safe_load(path.read_bytes())
        if not isinstance(tree, dict):
            raise ValueError(f"{path} is not a ROS parameter file")
        stated = {key: value for key, value in leaves(tree) if value}
        parameters.append(path)
    for name in ("model", "solver", "device"):
        if given[name]:
            stated[name] = given[name]
            parameters.append({name: ParameterValue(given[name], value_type=str)})
    frames = [word.strip(" '\"") for word in given["frames"].strip(" []").split(",")]
    if any(frames):
        parameters.append(
            {"frames": ParameterValue(list(filter(None, frames)), value_type=list[str])}
        )

    sim = given["sim"]
    if sim == "auto":  # Never by default beside what may be a real robot.
        sim = str(not any(source in stated for source in MODEL_SOURCES))
    rviz_config = get_package_share_path(PACKAGE) / "config" / "ik.rviz"
    return [
        Node(
            package=PACKAGE,
            executable="ik_node",
            parameters=parameters,
            output="screen",
            on_exit=Shutdown(),
        ),
        Node(
            package=PACKAGE,
            executable="sim_node",
            parameters=parameters,
            output="screen",
            condition=IfCondition(sim),
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(rviz_config), "-f", stated.get("world_frame", "world")],
            condition=IfCondition(given["rviz"]),
        ),
    ]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
