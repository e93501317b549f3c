"""`ik_node`, with rviz2 and, for the built-in arm, the simulator."""

import atexit
import math
import sys
import tempfile
from difflib import get_close_matches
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
HALF_VIEW = math.pi / 8  # Radians from the middle of rviz's picture to its top.
MODEL_SOURCES = ("model", "robot_description", "robot_description_topic")
OF_MOVEIT = ("moveit_config", "moveit_controllers")  # move_group.launch.py sets these.

# Those before params_file are parameters of the nodes. An empty one leaves that file's value alone.
ARGUMENTS = {
    "model": ("", "A URDF, xacro or MJCF file. Empty: the built-in arm."),
    "xacro_args": ("", "Arguments of a xacro model, as name:=value with spaces between them."),
    "package_dirs": ("", "Folders in which to look for package:// meshes, separated by commas."),
    "srdf": ("", "An SRDF file: the links that may touch, passive joints and named states."),
    "joint_limits": ("", "MoveIt's joint_limits.yaml."),
    "frames": ("", "The frames to move, separated by commas."),
    "solver": ("", "The solver backend."),
    "device": ("", "cpu, cuda or auto."),
    "avoid_collisions": ("", "false to check no collisions."),
    "start": ("", "Where sim_node starts: a state's name, or joint positions separated by commas."),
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


def rviz_config(stated):
    """Returns config/ik.rviz or, if the parameters give base poses, a copy that shows them all."""
    path = get_package_share_path(PACKAGE) / "config" / "ik.rviz"
    default = stated.get("base_pose", [0, 0, 0])
    try:
        robots = stated.get("robots", [""])
        own = (stated.get(f"base_poses.{name}", stated.get(name, default)) for name in robots)
        bases = [(float(x), float(y), float(z)) for x, y, z, *_ in own]
    except (TypeError, ValueError):
        return path  # ik_node says what is wrong with them.
    if not any(map(any, bases)):
        return path
    centre = [(min(axis) + max(axis)) / 2 for axis in zip(*bases)]
    config = yaml.safe_load(path.read_bytes())
    view = config["Visualization Manager"]["Views"]["Current"]
    height = view["Focal Point"]["Z"]
    view["Focal Point"] = {"X": centre[0], "Y": centre[1], "Z": centre[2] + height}
    view["Distance"] += max(math.dist(base, centre) for base in bases) / math.sin(HALF_VIEW)
    folder = tempfile.TemporaryDirectory(prefix=f"{PACKAGE}-")
    atexit.register(folder.cleanup)
    (copy := Path(folder.name) / path.name).write_text(yaml.safe_dump(config))
    return copy


def refuse_unknown_arguments(context):
    """`ros2 launch` ignores them. If another package's file includes this, they may be its own."""
    folder = Path(__file__).resolve().parent
    files = [word for word in sys.argv if word.endswith(".launch.py")]
    if PACKAGE not in sys.argv and not any(Path(f).resolve().parent == folder for f in files):
        return
    known = [*ARGUMENTS, *context.launch_configurations.get("more_arguments", "").split()]
    for name in (word.partition(":=")[0] for word in context.argv):
        if name not in known:
            hint = "".join(f" Did you mean '{x}'?" for x in get_close_matches(name, known, 1, 0.7))
            raise ValueError(
                f"there is no argument '{name}'.{hint} The arguments are {', '.join(known)}. "
                "Other parameters of the nodes go into the params_file"
            )


def nodes(context):
    """Checks every argument before any node starts: a later error would leave nodes running."""
    refuse_unknown_arguments(context)
    given = context.launch_configurations
    parameters, stated = [], {}
    if given["params_file"]:
        path = Path(given["params_file"]).expanduser()
        tree = yaml.safe_load(path.read_bytes())
        if not isinstance(tree, dict):
            raise ValueError(f"{path} is not a ROS parameter file")
        stated = {key: value for key, value in leaves(tree) if value}
        parameters.append(path)
    for name in ("model", "xacro_args", "srdf", "joint_limits", "solver", "device", *OF_MOVEIT):
        if given.get(name):
            stated[name] = given[name]
            parameters.append({name: ParameterValue(given[name], value_type=str)})
    for name in ("avoid_collisions", "use_sim_time"):
        if given[name]:
            stated[name] = is_true(given, name)
            parameters.append({name: stated[name]})
    for name in ("frames", "package_dirs"):
        words = [word.strip(" '\"") for word in given[name].strip(" []").split(",")]
        if any(words):
            value = ParameterValue(list(filter(None, words)), value_type=list[str])
            parameters.append({name: value})

    options = {"package": PACKAGE, "output": "screen"}
    executable = given.get("executable", "ik_node")  # move_group.launch.py sets it.
    actions = [Node(executable=executable, parameters=parameters, on_exit=Shutdown(), **options)]
    # By default, a simulator never starts beside what may be a real robot.
    built_in = executable == "ik_node" and not any(source in stated for source in MODEL_SOURCES)
    if built_in if given["sim"] == "auto" else is_true(given, "sim"):
        start = [{"start": ParameterValue(given["start"], value_type=str)}] * bool(given["start"])
        own = [*parameters, *start]
        actions.append(Node(executable="sim_node", parameters=own, on_exit=Shutdown(), **options))
    elif given["start"]:
        raise ValueError("start is where the simulator starts, so it needs sim:=true")
    if is_true(given, "rviz") and has_rviz(context):
        config = rviz_config(stated)
        frame = stated.get("world_frame", given.get("fixed_frame", "world"))
        rviz = Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(config), "-f", frame],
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
