"""Writes a timed joint trajectory through the poses in a CSV file, or a sequence in YAML."""

import argparse
import csv
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.cli import files, problem, sequence
from mink_warp_ros.cli.files import parse_numbers
from mink_warp_ros.cli.problem import Problem
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget, choices
from mink_warp_ros.model import units
from mink_warp_ros.model.metadata import RATE_LIMITS
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.planning.point_to_point import joined
from mink_warp_ros.planning.result import FOUND, MotionResult, NotPlanned
from mink_warp_ros.planning.sequence.segments import Grip, ToPose
from mink_warp_ros.ros_parameters.specs import number
from mink_warp_ros.trajectory import SAME_TIME, Trajectory
from mink_warp_ros.transforms import rotate

_TIMEOUT = 10.0  # s for each move, unless the node's is longer
_TOLERANCES = 1e-4, 1e-3  # m and rad, unless the node's are tighter
_ROWS_AT_ONCE = 4096
_SHARE = number(0.001, 1)
_OPTIONS = {  # the valid values of each
    "rate": number(0, 1e4),
    "speed": number(0, 10, above=True, unit="m/s"),
    "keep_level": number(0, math.pi, unit="radians"),
    "speed_scale": _SHARE,
    "acceleration_scale": _SHARE,
}


class _Planned(NamedTuple):
    """A motion that is to be written."""

    planner: MotionPlanner
    motion: Trajectory
    summary: str  # of the input
    grippers: Sequence[str] = ()  # the joints that a sequence's grips move
    ends: Sequence[float] = ()  # the times at which a sequence's segments end


def add_arguments(parser: argparse.ArgumentParser) -> None:
    problem.add_arguments(parser, "; or a sequence in YAML, as below")
    parser.epilog, parser.formatter_class = sequence.HELP, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("--start", metavar="Q,...", help="a value for each joint that moves, or a state's name")
    add("--speed", type=float, metavar="M/S", help="go straight through the poses at this speed")
    add("--keep-level", type=float, metavar="RAD", help="the most that the tool's load may tilt")
    for kind in RATE_LIMITS:
        add(f"--max-{kind}", type=parse_numbers, metavar="X[,...]", help="for all joints, or each")
    for name, kind in (("speed", "velocity"), ("acceleration", "acceleration")):
        add(f"--{name}-scale", type=float, metavar="X", help=f"the share of the {kind} limits")
    add("--timeout", type=float, metavar="S", help=f"for each move (default: {_TIMEOUT:g})")
    add("--rate", type=float, default=100.0, metavar="HZ", help="of the rows; 0 writes the knots")
    add("--plot", metavar="FILE", help="draw the motion against its limits, as PNG, SVG or PDF")


def run(arguments: argparse.Namespace) -> int:
    """Write the motion and return 0. If any part cannot be planned, write nothing and return 1."""
    for name, kind in _OPTIONS.items():
        if (value := getattr(arguments, name)) is not None:
            kind.read(f"--{name.replace('_', '-')}", value)
    if arguments.plot:
        from mink_warp_ros.cli import plot  # Importing matplotlib takes half a second.

        plot.check_format(arguments.plot)
    given = problem.read(arguments)
    try:
        plan = _plan_sequence if sequence.is_yaml(given.input) else _plan_poses
        planned = plan(given, arguments)
    except NotPlanned as failure:
        print(f"not planned: {failure}", file=sys.stderr)
        return 1
    if arguments.plot:
        plot.draw(planned.planner, planned.motion, arguments.plot)
    _write(planned, arguments)
    print(f"{planned.summary} in {planned.motion.duration:.3f} s", file=sys.stderr)
    return 0


def _planner(given: Problem, arguments: argparse.Namespace, is_oriented: bool) -> MotionPlanner:
    """Returns a planner with the node's parameters, and the options in place of those."""
    values, settings, timeout = given.values, given.settings, arguments.timeout
    caps = {f"max_{kind}": getattr(arguments, f"max_{kind}") for kind in RATE_LIMITS}
    planner = MotionPlanner(
        given.model,
        given.frames,
        **given.tools(is_oriented),
        **{name: values[name] if cap is None else cap for name, cap in caps.items()},
        collisions=problem.make_scene(arguments, given, moves=True) or False,
        joints=robot.commanded_joints(given.model, given.frames, values),
        joint_limits=given.limits,
        position_tolerance=min(0.5 * settings.position_tolerance, _TOLERANCES[0]),
        orientation_tolerance=min(0.5 * settings.orientation_tolerance, _TOLERANCES[1]),
        timeout=max(settings.planning_timeout, _TIMEOUT) if timeout is None else timeout,
        seed=arguments.seed,
    )
    robot.check_units(planner.group, values)
    robot.check_speed_cap("--max-velocity", planner.group, arguments.max_velocity or ())
    return planner


def _start(planner: MotionPlanner, given: Problem, text: str | None) -> np.ndarray:
    """Returns q for --start: by default the first keyframe, or else `qpos0` within range."""
    model, group = planner.model, planner.group
    keys = [model.key(i).name for i in range(model.nkey)]
    states = robot.read_srdf(model, given.values).states
    if text in keys:
        return model.key(text).qpos
    q = model.key(0).qpos.tolist() if keys else group.clip(model.qpos0.tolist())
    if text in states:
        for name, value in states[text].items():
            q[group.tree.named(name).qpos] = value
        q = group.tree.couple(q)
    elif text is not None:
        try:
            values = parse_numbers(text)
        except argparse.ArgumentTypeError:
            values = []
        if len(values) not in (len(group), model.nq):
            raise InvalidArgument(
                f"--start must have a number for each of {choices(planner.joints)}"
                + (f", or be one of {choices([*keys, *states])}" if any(keys) or states else "")
            )
        q = group.configuration(values, q) if len(values) == len(group) else values
    for joint in group.joints:
        units.check_position("--start", joint, q[joint.qpos])
    return np.array(q)


def _options(given: Problem, arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords of every move. joint_limits.yaml's scales need a parameter file."""
    up = rotate(given.world, (0.0, 0.0, 1.0))
    options: dict[str, Any] = {"keep_level": arguments.keep_level, "up": up}
    for name in ("speed_scale", "acceleration_scale"):
        default = getattr(given.settings, f"move_{name}") if arguments.obstacles else 1.0
        options[name] = getattr(arguments, name) or given.values[name] or default
        if options[name] < 1:
            print(f"{name} is {options[name]:g}", file=sys.stderr)
    return options


def _plan_sequence(given: Problem, arguments: argparse.Namespace) -> _Planned:
    if arguments.speed is not None:
        raise InvalidArgument("--speed is for poses in CSV; in a sequence, give each line its own")
    planner = _planner(given, arguments, not arguments.position_only)
    segments = sequence.read(given, planner.joints)
    q = _start(planner, given, arguments.start)
    result = planner.through(q, segments, **_options(given, arguments))
    motion = _trajectory(result)
    for index, each in enumerate(segments):
        poses = each.poses if isinstance(each, ToPose) else ()
        if len(next(iter(poses.values())) if isinstance(poses, dict) else poses) > 1:
            print(f"segment {index} takes pose {result.choices[index]}", file=sys.stderr)
    grippers = [name for each in segments if isinstance(each, Grip) for name in each.positions]
    return _Planned(planner, motion, f"{len(segments)} segments", grippers, result.times)


def _plan_poses(given: Problem, arguments: argparse.Namespace) -> _Planned:
    """Plans one tool path through all poses if --speed is given, or else a move to each."""
    read = problem.read_poses(arguments, given)
    for fault in read.faults.values():
        raise InvalidTarget(f"{arguments.poses}: {fault}")
    planner, poses = _planner(given, arguments, read.oriented), read.targets
    q, options = _start(planner, given, arguments.start), _options(given, arguments)
    if arguments.speed is not None:
        motion = _trajectory(planner.along(q, poses, arguments.speed, **options))
        return _Planned(planner, motion, f"{len(poses)} poses")
    motions, upright = [], q
    for index, pose in enumerate(poses):
        result = planner.to_pose(q, pose[None], upright=upright, **options)
        motions.append(_trajectory(result, f"at pose {index}, "))
        q = motions[-1].knots[-1, 0]
    return _Planned(planner, joined(motions), f"{len(poses)} poses")


def _trajectory(result: MotionResult, where: str = "") -> Trajectory:
    if result.trajectory is None:
        raise NotPlanned(result.status, where + result.message)
    if result.message != FOUND:
        print(where + result.message, file=sys.stderr)
    return result.trajectory


def _write(planned: _Planned, arguments: argparse.Namespace) -> None:
    """Write the CSV. Its last row is at rest, at the end or at the first sample after it."""
    planner, motion, _, grippers, ends = planned
    times, rate = motion.times, arguments.rate
    if rate:
        times = np.arange(math.ceil(motion.duration * rate) + 1) / rate
    columns = files.joint_columns(planner.group)
    columns |= {name: planner.group.tree.named(name).qpos for name in grippers}
    titles = [name + part for part in ("", ".velocity", ".acceleration") for name in columns]
    with files.output(arguments.output) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *titles, *["segment"] * bool(ends)])
        for first in range(0, len(times), _ROWS_AT_ONCE):
            some = times[first : first + _ROWS_AT_ONCE]
            parts = [part[:, list(columns.values())] for part in motion.at(some)]
            rows = np.column_stack([some.round(9), *parts]).tolist()
            if ends:
                under_way = np.searchsorted(ends[:-1], some + SAME_TIME).tolist()
                rows = [[*row, index] for row, index in zip(rows, under_way)]
            writer.writerows(rows)
