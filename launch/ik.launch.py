"""`ik_node`, with rviz2 and, for the built-in arm, the simulator."""

from pathlib import Path

import yaml
from ament_index_python.packages import PackageNotFoundError, get_package_share_path
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch.substitutions import SubstitutionFailure
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import ExecutableInPackage

PACKAGE = "mink_warp_ros"
MODEL_SOURCES = ("model", "robot_description", "robot_description_topic")

# Those before params_file are parameters of the nodes. An empty one leaves that file's value alone.
ARGUMENTS = {
    "model": ("", "A URDF, xacro or MJCF file. Empty: the built-in arm."),
    "xacro_args": ("", "Arguments of a xacro model, as name:=value with spaces between them."),
    "frames": ("", "The frames to move, separated by commas."),
    "solver": ("", "The solver backend."),
    "device": ("", "cpu, cuda or auto."),
    "avoid_collisions": ("", "true to avoid the robot itself and obstacles."),
    "use_sim_time": ("", "true to take the time from /clock."),
    "params_file": ("", "A YAML file of parameters, such as a copy of config/ik.yaml."),
    "rviz": ("true", "Start rviz2."),
    "sim": ("auto", "Start sim_node: true, false, or auto for only with the built-in arm."),
}


def leaves(tree):
    """Every (key, value) of nested mappings whose value is not a mapping."""
    for key, value in tree.items():
        yield from leaves(value) if isinstance(value, dict) else [(key, value)]


def is_true(given, name):
    value = given[name].strip().lower()
    if value not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be true or false, not '{given[name]}'")
    return value in ("true", "1")


def has_rviz(context):
    try:
        ExecutableInPackage("rviz2", "rviz2").perform(context)
    except (PackageNotFoundError, SubstitutionFailure):
        get_logger("launch.user").warning("rviz2 is not installed; going on without it.")
        return False
    return True


def nodes(context):
    """Checks every argument before any node starts: a later error would leave nodes running."""
    given = context.launch_configurations
    parameters, stated = [], {}
    if given["params_file"]:
        path = Path(given["params_file"]).expanduser()
        tree = yaml.safe_load(path.read_bytes())
        if not isinstance(tree, dict):
            raise ValueError(f"{path} is not a ROS parameter file")
        stated = {key: value for key, value in leaves(tree) if value}
        parameters.append(path)
    for name in ("model", "xacro_args", "solver", "device"):
        if given[name]:
            stated[name] = given[name]
            parameters.append({name: ParameterValue(given[name], value_type=str)})
    for name in ("avoid_collisions", "use_sim_time"):
        if given[name]:
            stated[name] = is_true(given, name)
            parameters.append({name: stated[name]})
    frames = [word.strip(" '\"") for word in given["frames"].strip(" []").split(",")]
    if any(frames):
        parameters.append(
            {"frames": ParameterValue(list(filter(None, frames)), value_type=list[str])}
        )

    options = {"package": PACKAGE, "parameters": parameters, "output": "screen"}
    actions = [Node(executable="ik_node", on_exit=Shutdown(), **options)]
    # By default, a simulator never starts beside what may be a real robot.
    built_in = not any(source in stated for source in MODEL_SOURCES)
    if built_in if given["sim"] == "auto" else is_true(given, "sim"):
        actions.append(Node(executable="sim_node", **options))
    if is_true(given, "rviz") and has_rviz(context):
        config = get_package_share_path(PACKAGE) / "config" / "ik.rviz"
        rviz = Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(config), "-f", stated.get("world_frame", "world")],
            parameters=[{"use_sim_time": stated.get("use_sim_time", False)}],
        )
        actions.append(rviz)
    return actions


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
