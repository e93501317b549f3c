"""Writes a timed joint trajectory through the poses in a CSV file."""

import argparse
import csv
import math
import sys

import mujoco
import numpy as np

from mink_warp_ros.cli import files, obstacles
from mink_warp_ros.cli.model_options import open_model
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget, ModelError, choices
from mink_warp_ros.model.xml_files import parse_xacro_args
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.planning.arguments import read_number
from mink_warp_ros.planning.moves import joined
from mink_warp_ros.planning.result import NotPlanned
from mink_warp_ros.trajectory import Trajectory

_MARGIN = 0.01  # m
_ROWS_AT_ONCE = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that follow the model's."""
    files.add_arguments(parser)
    add = parser.add_argument
    add("--start", metavar="Q,...", help="a value for each joint that moves, or a keyframe's name")
    add("--speed", type=float, metavar="M/S", help="go straight through the poses at this speed")
    add("--keep-level", type=float, metavar="RAD", help="the most tilt of the tool from the start")
    add("--joint-limits", metavar="FILE", help="MoveIt's joint_limits.yaml")
    for kind in ("velocity", "acceleration", "jerk"):
        add(f"--max-{kind}", type=_numbers, metavar="X[,...]", help="one limit, or one per joint")
    add("--obstacles", metavar="FILE", help="a parameter file of ik_node that lists obstacles")
    add("--srdf", metavar="FILE", help="an SRDF, for the links that may touch")
    add("--margin", type=float, metavar="M", help=f"the distance to keep (default: {_MARGIN})")
    add("--no-collisions", action="store_true", help="check nothing, not even the robot itself")
    add("--timeout", type=float, default=10.0, metavar="S", help="for each move (default: 10)")
    add("--seed", type=int, default=0, help="of the search (default: 0)")
    add("--rate", type=float, default=100.0, metavar="HZ", help="of the rows; 0 writes the knots")
    add("--plot", metavar="FILE", help="draw the motion against its limits, as PNG, SVG or PDF")


def run(arguments: argparse.Namespace) -> int:
    """Returns 1, and writes nothing, unless the whole motion is found."""
    read_number(arguments.rate, "--rate", 0.0, 1e4)
    if arguments.plot:
        from mink_warp_ros.cli import plot  # Importing matplotlib takes half a second.

        plot.check_format(arguments.plot)
    model = open_model(arguments, solvable=True)
    offset = files.offsets(arguments, model)
    poses = files.read(arguments, arguments.obstacles, arguments.joint_limits, arguments.srdf)
    for fault in poses.faults.values():
        raise InvalidTarget(f"{arguments.poses}: {fault}")
    planner = MotionPlanner(
        model,
        arguments.frame,
        collisions=_scene(arguments, model),
        joint_limits=arguments.joint_limits,
        max_velocity=arguments.max_velocity,
        max_acceleration=arguments.max_acceleration,
        max_jerk=arguments.max_jerk,
        timeout=arguments.timeout,
        seed=arguments.seed,
        offset=offset,
        orientation_axes="xyz" if poses.oriented else "",
    )
    try:
        motion = _plan(planner, _start(planner, arguments.start), poses.targets, arguments)
    except NotPlanned as failure:
        print(f"not planned: {failure}", file=sys.stderr)
        return 1
    if arguments.plot:
        plot.draw(planner, motion, arguments.plot)
    _write(planner, motion, arguments)
    print(f"{len(poses.targets)} poses in {motion.duration:.3f} s", file=sys.stderr)
    return 0


def _numbers(text: str) -> list[float]:
    try:
        return [float(cell) for cell in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers, not {text!r}") from None


def _scene(arguments: argparse.Namespace, model: mujoco.MjModel) -> CollisionScene | None:
    """The options override the file's `srdf` and `collision_margin`."""
    if arguments.no_collisions:
        if arguments.obstacles or arguments.srdf or arguments.margin is not None:
            raise InvalidArgument("--no-collisions excludes --obstacles, --srdf and --margin")
        return None
    values = obstacles.read_parameters(arguments.obstacles) if arguments.obstacles else {}
    margin = arguments.margin
    try:
        scene = CollisionScene(
            model,
            srdf=arguments.srdf or str(values.get("srdf") or "") or None,
            margin=values.get("collision_margin", _MARGIN) if margin is None else margin,
            xacro_args=parse_xacro_args(arguments.xacro_arg),
            package_dirs=arguments.package_dir,
        )
    except ModelError as error:
        raise ModelError(f"{error}; --no-collisions plans without checking") from None
    if values:
        obstacles.add_obstacles(scene, values)
    return scene


def _start(planner: MotionPlanner, text: str | None) -> np.ndarray:
    """By default the first keyframe, or else the model's rest position, brought into range."""
    model, group = planner.model, planner.group
    keys = [model.key(i).name for i in range(model.nkey)]
    if text in keys:
        return model.key(text).qpos
    q = model.key(0).qpos.tolist() if keys else group.clip(model.qpos0.tolist())
    try:
        values = group.positions(q) if text is None else _numbers(text)
    except argparse.ArgumentTypeError:
        values = []
    if len(values) == len(group):
        return np.array(group.configuration(values, q))
    if len(values) == model.nq:
        return np.array(values)
    raise InvalidArgument(
        f"--start must have a number for each of {choices(planner.joints)}"
        + (f", or be one of the keyframes {choices(keys)}" if any(keys) else "")
    )


def _plan(
    planner: MotionPlanner, q: np.ndarray, poses: np.ndarray, arguments: argparse.Namespace
) -> Trajectory:
    level = arguments.keep_level
    if arguments.speed is not None:
        result = planner.along(q, poses, arguments.speed, keep_level=level)
        if result.trajectory is None:
            raise NotPlanned(result.status, result.message)
        return result.trajectory
    motions, upright = [], q
    for index, pose in enumerate(poses):
        result = planner.to_pose(q, pose[None], keep_level=level, upright=upright)
        if result.trajectory is None:
            raise NotPlanned(result.status, f"at pose {index}, {result.message}")
        motions.append(result.trajectory)
        q = result.trajectory.knots[-1, 0]
    return joined(motions)


def _write(planner: MotionPlanner, motion: Trajectory, arguments: argparse.Namespace) -> None:
    """The last row is at rest, at the end or at the first whole interval after it."""
    times, rate = motion.times, arguments.rate
    if rate:
        times = np.arange(math.ceil(motion.duration * rate) + 1) / rate
    columns = files.joint_columns(planner.group)
    titles = [name + part for part in ("", ".velocity", ".acceleration") for name in columns]
    with files.output(arguments) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *titles])
        for first in range(0, len(times), _ROWS_AT_ONCE):
            some = times[first : first + _ROWS_AT_ONCE]
            parts = [part[:, list(columns.values())] for part in motion.at(some)]
            writer.writerows(np.column_stack([some.round(9), *parts]).tolist())
